import os
import subprocess

import pytest

from orchestrator.plan import expand_files

NAMES = [
    "a b",
    "it's",
    '"q"',
    "new\nline",
    "$(touch oops)",
    "`touch oops`",
    "*",
    "\\",
    "caf\udce9",
    "{files}",
]
SHOW = "env printf '%s\\0'"


@pytest.fixture
def run(tmp_path):
    def run(template, paths):
        (tmp_path / "script").write_bytes(os.fsencode(expand_files(template, paths)))
        done = subprocess.run(["bash", "script"], cwd=tmp_path, capture_output=True)
        assert (done.stderr, (tmp_path / "oops").exists()) == (b"", False)
        return done.returncode, os.fsdecode(done.stdout).split("\0")[:-1]

    return run


@pytest.mark.parametrize(
    "template",
    [
        f"{SHOW} {{files}}",
        f'{SHOW} "{{files}}"',
        f"{SHOW} '{{files}}' # it's done",
        f'# don\'t\nfor name in {{files}}; do {SHOW} "$name"; done',
        f': "$({SHOW} {{files}} > out)"; cat out',
        """sh -c 'printf "%s\\0" {files}'""",
        """sh -c 'printf "%s\\0" "{files}"'""",
        f'sh -c "{SHOW} {{files}}"',
        f"sh -c \"{SHOW} '{{files}}'\"",
        f'sh -c "{SHOW} \\"{{files}}\\""',
    ],
)
def test_file_names_are_never_run_as_shell_code(run, template):
    assert run(template, [*NAMES, "-rf"]) == (0, [*NAMES, "./-rf"])


@pytest.mark.parametrize("template", [f"{SHOW} {{files}}", f'sh -c "{SHOW} {{files}}"'])
def test_more_names_than_fit_on_a_command_line_are_all_passed(run, template):
    paths = [f"{'long name ' * 20}/{number}" for number in range(11_000)]
    assert run(template, paths) == (0, paths)


def test_every_batch_runs_in_its_own_shell_and_the_first_failure_sets_the_status(run):
    paths = [digit * 60_000 for digit in "0340"]
    template = f"set -e -- {{files}}; test -f script; cd /; {SHOW} ${{1:0:1}}; (exit ${{1:0:1}}); {SHOW} ok"
    assert run(template, paths) == (3, ["0", "ok", "3", "4", "0", "ok"])


def test_with_no_files_nothing_runs(run):
    assert run("false {files}", []) == (0, [])


@pytest.mark.parametrize("template", ["make fix", "files=a; echo ${files}"])
def test_a_template_without_the_placeholder_is_left_alone(template):
    assert expand_files(template, ["a"]) == template
