import os
import subprocess
import sys

import pytest
import trio

from lanes.workspace import run_unconfined
from lanes.workspace.process.output import OUTPUT_BYTES_MAX
from oplog import UserError
from tests.lanes.workspace.driver import HOLD_LOCK, is_locked

PATH = {"PATH": os.environ["PATH"]}
# The child stays in the command's process group here, where it holds a lock and the output pipe.
LEAVE_CHILD = HOLD_LOCK.replace("os.setsid()", "pass") + " lock; touch ready"


async def wait_until(condition):
    with trio.fail_after(20):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.01)


async def test_a_command_gets_its_directory_and_environment_but_no_input(tmp_path, monkeypatch):
    monkeypatch.setenv("NOT_PASSED", "1")
    script = 'echo "$PASSED[$NOT_PASSED]"; echo error >&2; cat; echo > made; exit 3'
    result = await run_unconfined(tmp_path, script, {**PATH, "PASSED": "yes"}, 30)
    assert (result.output, result.status, result.files) == (b"yes[]\nerror\n", 3, {})
    assert (tmp_path / "made").exists()


async def test_a_command_has_its_own_session(tmp_path):
    result = await run_unconfined(
        tmp_path, "python3 -ISc 'import os; print(os.getsid(0))'; echo $$", PATH, 30
    )
    session, shell = result.output.split()
    assert session == shell


@pytest.mark.parametrize(("ending", "timeout_s", "status"), [("true", 30, 0), ("sleep 600", 2, None)])
async def test_the_process_group_is_killed_at_exit_and_on_timeout(tmp_path, ending, timeout_s, status):
    (tmp_path / "lock").touch()
    result = await run_unconfined(tmp_path, f"{LEAVE_CHILD}; echo done; {ending}", PATH, timeout_s)
    assert (result.output, result.status) == (b"done\n", status)
    await wait_until(lambda: not is_locked(tmp_path / "lock"))


async def test_cancelling_kills_the_process_group(tmp_path):
    (tmp_path / "lock").touch()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_unconfined, tmp_path, f"{LEAVE_CHILD}; sleep 600", PATH, 600)
        await wait_until((tmp_path / "ready").exists)
        assert is_locked(tmp_path / "lock")
        nursery.cancel_scope.cancel()
    await wait_until(lambda: not is_locked(tmp_path / "lock"))


async def test_a_detached_child_that_holds_the_output_does_not_delay_the_result(tmp_path):
    # With job control on, the child gets a process group of its own and so survives the command.
    result = await run_unconfined(tmp_path, "set -m; sleep 600 & echo $!", PATH, 30)
    os.kill(int(result.output), 9)
    assert result.status == 0


async def test_long_output_keeps_its_head_and_tail(tmp_path):
    script = f"echo first; head -c {2 * OUTPUT_BYTES_MAX} /dev/zero; echo last"
    output = (await run_unconfined(tmp_path, script, PATH, 60)).output
    assert len(output) <= OUTPUT_BYTES_MAX and output.startswith(b"first\n") and output.endswith(b"last\n")


async def test_a_command_that_cannot_start_is_reported(tmp_path):
    assert (await run_unconfined(tmp_path, "echo \0", PATH, 30)).status == 126
    with pytest.raises(UserError, match="Cannot run a command"):
        await run_unconfined(tmp_path / "absent", "true", PATH, 30)


def test_the_runner_is_not_imported_until_it_is_used():
    program = "import sys, lanes.workspace; assert 'lanes.workspace.process' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
