import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from lanes.workspace import remove_unused_caches
from lanes.workspace.process.output import OUTPUT_BYTES_MAX
from tests.lanes.workspace.driver import HOLD_LOCK, is_locked, text


async def test_output_is_interleaved_and_input_is_closed(opened):
    chunks = []
    async with opened() as lanes:
        result = await lanes.run("echo a; echo b >&2; cat; yes | head -1; exit 3", on_output=chunks.append)
        assert (result.output, result.status, b"".join(chunks)) == (b"a\nb\ny\n", 3, result.output)
        assert (await lanes.run("kill -9 $$")).status == 137


async def test_a_command_that_times_out_keeps_its_output_and_changes(opened):
    async with opened() as lanes:
        result = await lanes.run("trap '' TERM; echo so far; echo > made; sleep 600", timeout_s=0.7)
    assert (result.output, result.status, set(result.files)) == (b"so far\n", None, {"made"})


async def test_endless_output_keeps_its_head_and_tail(opened):
    async with opened() as lanes:
        result = await lanes.run(f"echo first; head -c {2 * OUTPUT_BYTES_MAX} /dev/zero; echo last")
    assert len(result.output) <= OUTPUT_BYTES_MAX
    assert result.output.startswith(b"first\n") and result.output.endswith(b"last\n")
    assert b" bytes dropped]" in result.output


async def test_a_script_may_be_longer_than_an_argument(opened):
    async with opened() as lanes:
        assert await lanes.output_of(f"# {'x' * 2_200_000}\necho $# $0") == "0 bash\n"
        assert (await lanes.run("echo a\0; echo b")).status == 126


async def test_a_background_child_neither_hangs_a_command_nor_outlives_it(opened, tmp_path):
    (lock := tmp_path / "lock").touch()
    async with opened(allow_read=[str(lock)]) as lanes:
        assert await lanes.output_of(f"{HOLD_LOCK} {lock}; echo done") == "done\n"
        assert not is_locked(lock)


async def test_cancelling_ends_every_process_and_rolls_back(opened, tmp_path):
    (lock := tmp_path / "lock").touch()
    async with opened(allow_read=[str(lock)]) as lanes:
        with trio.CancelScope() as scope:
            script = f"echo > made; {HOLD_LOCK} {lock}; echo ready; sleep 600"
            await lanes.run(script, on_output=lambda _: scope.cancel())
        assert scope.cancelled_caught and not is_locked(lock)
        assert await lanes.output_of("ls") == ""


async def test_a_killed_process_leaves_no_command_and_its_files_are_removed(repo, backend, opened, tmp_path):
    (lock := tmp_path / "lock").touch()
    program = """if True:
        import os, pathlib, sys, trio
        from tests.lanes.workspace.driver import HOLD_LOCK, open_lanes
        from tests.repos import Repo
        async def main(root, backend, lock):
            async with open_lanes(Repo(pathlib.Path(root)), backend, allow_read=[lock]) as lanes:
                script = f"{HOLD_LOCK} {lock}; echo $PI_SLOT; sleep 600"
                await lanes.run(script, on_output=lambda chunk: os.write(1, chunk))
        trio.run(main, *sys.argv[1:])"""
    argv = [sys.executable, "-c", program, repo.root, backend, lock]
    other = await trio.lowlevel.open_process(argv, stdout=subprocess.PIPE, cwd=Path(__file__).parents[3])
    try:
        assert await other.stdout.receive_some() == b"0\n"
        async with opened() as lanes:
            assert await lanes.output_of("echo $PI_SLOT") == "1\n"
        assert is_locked(lock) and len(run_directories()) == 1
    finally:
        other.kill()
        await other.wait()
        await other.stdout.aclose()
    with trio.fail_after(30):
        while is_locked(lock):  # noqa: ASYNC110
            await trio.sleep(0.01)
        async with opened() as lanes:
            await lanes.output_of("true")
            while len(run_directories()) > 1:  # noqa: ASYNC110
                await trio.sleep(0.01)


async def test_commands_share_a_few_slots(opened):
    slots = []

    async def run(lane):
        slots.append(await lanes.run("echo $PI_SLOT $PI_LANE; sleep 0.2", lane, timeout_s=30))

    async with opened(command_jobs=2) as lanes, trio.open_nursery() as nursery:
        for lane in "abcd":
            nursery.start_soon(run, lane)
    assert {result.output.split()[0] for result in slots} <= {b"0", b"1"}
    assert sorted(result.output.split()[1] for result in slots) == [b"a", b"b", b"c", b"d"]


async def test_setup_runs_once_in_each_lane_and_its_changes_are_not_reported(repo, opened):
    repo.commit({"lockfile": "old"})
    async with opened(setup="echo run >> generated; echo new > lockfile") as lanes:
        for lane in "aab":
            result = await lanes.run("cat generated lockfile; printf 1 > mine-$PI_LANE", lane, keep=False)
            assert (result.output, result.files) == (b"run\nold", {f"mine-{lane}": text("1")})


async def test_a_failed_setup_is_shown_and_tried_again(opened):
    async with opened(setup="cat needed") as lanes:
        result = await lanes.run("echo > ran")
        assert (result.status, result.files) == (1, {}) and b"needed" in result.output
        assert result.setup_failed and "setup command failed" in result.notes[0]
        await lanes.write({"needed": ""})
        result = await lanes.run("echo ran; false")
        assert (result.output, result.setup_failed) == (b"ran\n", False)


async def test_only_live_lanes_that_ran_a_command_use_disk(repo, opened, home):
    repo.commit({"x": "1"})
    repository = repo.snapshot()[0]
    async with opened() as lanes:
        await lanes.workspace.release("idle")
        assert not (home / ".cache").exists()
        for lane in "abc":
            await lanes.output_of("mkdir -p ~/closed/deep; chmod 0 ~/closed", lane)
            await lanes.workspace.release(lane)
        assert len([*run_directories()[0].glob("*/home")]) <= 1
        assert remove_unused_caches(repository, dry_run=False) == 0
    with trio.fail_after(30):
        while run_directories() or not remove_unused_caches(repository, dry_run=True):  # noqa: ASYNC110
            await trio.sleep(0.01)
    assert (
        remove_unused_caches(repository, dry_run=True) == remove_unused_caches(repository, dry_run=False) > 0
    )
    assert os.listdir(home / ".cache/pi-lanes") == ["slots"]


def run_directories():
    return list(Path.home().glob(".cache/pi-lanes/run-*"))


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
async def test_a_process_killed_while_commands_start_leaves_no_command(repo, backend, tmp_path, monkeypatch):
    # This symlink puts the test's directory into the arguments of every process that runs a command.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    program = """if True:
        import os, pathlib, sys, trio
        from tests.lanes.workspace.driver import open_lanes
        from tests.repos import Repo
        async def main(root, backend):
            async with open_lanes(Repo(pathlib.Path(root)), backend, command_jobs=8) as lanes:
                await lanes.run("true")
                async with trio.open_nursery() as nursery:
                    for lane in "abcdefgh":
                        nursery.start_soon(lanes.run, "sleep 60", lane)
                    await trio.sleep(0.015)
                    os.kill(os.getpid(), 9)
        trio.run(main, *sys.argv[1:])"""
    argv = [sys.executable, "-c", program, repo.root, backend]
    assert (await trio.run_process(argv, cwd=Path(__file__).parents[3], check=False)).returncode == -9

    async def any_survives():
        listing = await trio.run_process(["ps", "axww"], capture_stdout=True)
        return os.fsencode(tmp_path / "bin/bash") in listing.stdout

    with trio.fail_after(20):
        while await any_survives():  # noqa: ASYNC110
            await trio.sleep(0.02)
