import random
import re

import pytest

from oplog import LaneSpec, Plan, storable
from orchestrator.plan import PlanError, PlanFile, parse_plan, render_plan
from orchestrator.plan.graph import is_outside_repository

TEXT = """\
# Rename fetch_user to load_user

- check: pytest -q

The brief: what every lane must know.

## core
- files: src/users/**

Rename the function and its uses inside the package.

## callers
- files: src/api/**, src/cli.py
- after: core

Update the callers.
"""
FILE = PlanFile(
    "Rename fetch_user to load_user",
    Plan(
        check="pytest -q",
        brief="The brief: what every lane must know.",
        lanes=(
            LaneSpec(
                name="core",
                files=("src/users/**",),
                task="Rename the function and its uses inside the package.",
            ),
            LaneSpec(
                name="callers",
                files=("src/api/**", "src/cli.py"),
                after=("core",),
                task="Update the callers.",
            ),
        ),
    ),
)
LIST = " src/api/**, src/cli.py"
STYLES = {
    "as written": TEXT,
    "Windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "no blank lines": TEXT.replace("\n\n", "\n").rstrip(),
    "blank lines everywhere": "\n" + TEXT.replace("\n", "  \n \n"),
    "other bullets": TEXT.replace("- f", "* F").replace("- a", "  +\ta").replace("- c", "1. c"),
    "no bullets": TEXT.replace("- f", "F").replace("- a", "A").replace("- c", "C"),
    "tight": TEXT.replace("- ", "-").replace("files: ", "files:").replace("# ", "#"),
    "bold": TEXT.replace("files:", "**Files:**").replace("after:", "**after** :"),
    "backticks": re.sub(r"(src/[^,\n]+|core|pytest -q)", r"`\1`", TEXT),
    "quotes": TEXT.replace(LIST, " \"src/api/**\", 'src/cli.py',"),
    "nested list": TEXT.replace(LIST, "\n  - src/api/**\n\n  * `src/cli.py`"),
    "flat list": TEXT.replace(LIST, "\n- src/api/**\n- src/cli.py"),
    "wrapped list": TEXT.replace(LIST, " src/api/**,\n  src/cli.py"),
    "repeated list": TEXT.replace(LIST, " src/api/**\n- files: src/cli.py"),
    "fenced command": TEXT.replace(" pytest -q", "\n  ```sh\n  pytest -q\n  ```"),
    "comments": TEXT.replace("## callers", "<!--\n## old\nGone.\n-->\n## callers ##\n<!-- why -->"),
    "task as a setting": TEXT.replace("\nUpdate", "- task: Update"),
    "settings last": re.sub(r"(?m)((?:^- .*\n)+)\n(.*\n)", r"\2\n\1", TEXT),
}


def parse(text):
    return parse_plan(text.encode(), "PLAN.md")


def test_an_ordinary_plan_is_written_plainly():
    assert render_plan(FILE) == TEXT


@pytest.mark.parametrize("style", STYLES)
def test_every_markdown_style_parses_to_the_same_plan(style):
    assert parse(STYLES[style]) == FILE


@pytest.mark.parametrize(
    "task",
    [
        "Do this:\n\n- check: that it builds\n- after: lunch",
        "- Rename it\n- run: it",
        "- Note: be careful",
        "Context: we are moving.\nRun: the tests.",
        "```md\n## not a lane\n- files: x\n```\n### Steps\n# Why",
        "~~~\n```\n## x\n~~~",
    ],
)
@pytest.mark.parametrize("files", [(), ("a",)])
def test_prose_that_resembles_settings_stays_in_the_task(task, files):
    text = f"## a\n{'- files: a' * len(files)}\n\n{task}\n"
    assert parse(text).plan.lanes == (LaneSpec(name="a", task=task, files=files),)


def test_commas_in_braces_and_quotes_do_not_split_a_value():
    plan = parse("## a\n- files: src/{a,b}/*.{c,h}, `x, y.md` `z`, My Notes.md\nGo.").plan
    assert plan.lanes[0].files == ("src/{a,b}/*.{c,h}", "x, y.md", "z", "My Notes.md")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "1: The plan has no lanes. Begin each lane with a heading such as `## core`."),
        (TEXT.replace("- after", "- aftr"), "14: There is no setting `aftr` here. Did you mean `after`?"),
        (TEXT.replace("- after", "- Depends on"), "14: There is no setting `Depends on` here. Did you mean"),
        (
            TEXT.replace("- after", "- owner"),
            "14: There is no setting `owner` here. Use one of: files, after",
        ),
        (
            TEXT.replace("- check", "- files"),
            "3: There is no setting `files` here. `files` belongs to a lane",
        ),
        (TEXT.replace(": core", ": cor"), "14: Lane 'callers' comes after 'cor', but there is no such lane."),
        (TEXT.replace("## callers", "## core"), "12: Two lanes are named 'core'. Rename one of them."),
        (
            TEXT.replace("**\n", "**\n- after: callers\n"),
            "9: Lanes wait for each other in a cycle: core after",
        ),
        (TEXT.replace("Update the callers.", ""), "12: Lane 'callers' has nothing to do."),
        (TEXT.replace("src/users", "/src"), "8: Lane 'core' claims '/src/**', which is not a path within"),
        (TEXT.replace("**, ", "** "), "13: 'src/api/** src/cli.py' does not look like one name or glob."),
        (TEXT.replace("after: core", "context: new"), "14: `context` cannot be 'new'. Use `fork`"),
        (TEXT.replace("-q\n", "-q\n- check: mypy\n"), "4: `check` is set twice. Keep one"),
        (
            TEXT.replace("-q\n", "-q\n  -x\n"),
            "4: This line is indented as if it continued the setting above.",
        ),
        (
            TEXT.replace("Rename the", "```\n"),
            "10: This code fence is never closed. End it with a line of ```.",
        ),
        (TEXT.replace("Rename the", "<!--"), "10: This comment is never closed. End it with -->."),
        (TEXT.replace("Update", "\udce9"), "16: This is not UTF-8 text. Save the file as UTF-8."),
    ],
)
def test_an_error_gives_its_line_number(text, error):
    with pytest.raises(PlanError) as caught:
        parse_plan(text.encode(errors="surrogateescape"), "PLAN.md")
    assert f"{caught.value.message} {caught.value.hint}".startswith(f"PLAN.md:{error}")


FRAGMENTS = [
    *"ab,`\"'{}#*-:\\/\n\n\n\t\r é\u2028\ufeff\udce9",
    *("## x", "# ", "- files: a", "- run:", "Check: ", "```", "~~~", "```verbatim", "  ", "a.py b"),
    *("<!--", "-->", "<!-- pi session: 1 -->", "- fiels: x", "1. "),
]


def awkward_plan(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(FRAGMENTS, k=rng.choice([0, 1, 2, 3, 5, 9])))

    def maybe(value):
        return rng.choice([None, value])

    lanes = []
    for number in range(3):
        name = "".join(filter(str.isprintable, f"{text()}{number}{text()}"))[:100].lstrip("- ").rstrip()
        task = storable(text())
        lane = LaneSpec(
            name=name if name not in [other.name for other in lanes] else f"lane {number}",
            task=task,
            files=tuple(glob for glob in (text(), text(), text()) if not is_outside_repository(glob)),
            after=tuple(other.name for other in lanes if rng.random() < 0.5),
            run=maybe(text()) if task.strip() else f"{text()}x",
            check=maybe(text()),
            context=rng.choice(["fork", "fresh"]),
            model=maybe(storable(text())),
        )
        lanes.append(lane)
    plan = Plan(lanes=tuple(lanes), brief=storable(text()), check=maybe(storable(text())))
    return PlanFile(storable(text()), plan, maybe("0123456789ab"))


def test_whatever_is_written_is_read_back():
    for seed in range(300):
        file = awkward_plan(seed)
        assert parse(render_plan(file)) == file, seed


def test_awkward_values_stay_legible():
    lane = LaneSpec(name="a", task="## Steps\nGo.", files=("x, y",), run="cd x\nmake")
    assert render_plan(PlanFile("T", Plan(lanes=(lane,)), "abc")) == (
        "# T\n\n<!-- pi session: abc -->\n\n## a\n- files: `x, y`\n- run:\n  ```sh\n  cd x\n  make\n  ```\n\n"
        "```verbatim\n## Steps\nGo.\n```\n"
    )
