"""One agent and its tools, through the real engine."""

import os
import re
import time

import pytest

from orchestrator import Pi
from tests.script import bash, edit, read, write


async def results_of(repo, model, *calls, **settings):
    model.set(parent=[list(calls)])
    await Pi(repo.root, **settings).run("Do it.")
    return model.results()


async def test_calls_in_one_turn_run_in_order(repo, model):
    repo.commit({"a": "one\ntwo\n"})
    said = await results_of(
        repo, model, edit("a", "one", "1"), edit("a", "two", "2"), read("a"), bash("cat a")
    )
    assert said == ["Edited a.", "Edited a.", "1\n2\n", "1\n2\n[Exit status 0.]"]
    assert repo.read("a") == "1\n2\n"


async def test_a_failed_edit_changes_nothing_and_says_why(repo, model):
    repo.commit({"a": "x = 1\nx = 1\nyy\n", "b.bin": b"\0\1"})
    said = await results_of(
        repo,
        model,
        edit("a", "x = 1", "z"),
        edit("a", "yy", "z", "x = 2", "z"),
        edit("a", "yy", "z", "yy\n", "z"),
        edit("a", "", "z"),
        edit("b.bin", "a", "b"),
        edit("nothing", "a", "b"),
        {"tool": "edit", "path": "a"},
        {"tool": "fanout"},
    )
    expected = [
        "2 times",
        "nearest text is at line 1",
        "overlap",
        "empty",
        "binary",
        "no file",
        "edits: Field required",
        "no tool",
    ]
    assert [want for want, text in zip(expected, said, strict=True) if want not in text] == []
    assert repo.git("status", "--short") == ""


async def test_no_path_leads_out_of_the_lane_or_into_git(repo, model, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("private")
    for name, target in {"up": "../outside", "absolute": outside, "git": ".git", "loop": "loop"}.items():
        (repo.root / name).symlink_to(target)
    repo.commit({"a": "1", ".env": "KEY=private"})
    paths = [
        "../outside/file",
        f"{outside}/file",
        "up/file",
        "absolute/file",
        "git/config",
        ".git/config",
        "x/.GIT/config",
        "loop",
        ".env",
        "a\0",
    ]
    said = await results_of(
        repo, model, *(call for path in paths for call in (read(path), write(path, "changed")))
    )
    assert [
        text for text in said if not re.search("outside the repo|inside .git|a loop|hidden|usable", text)
    ] == []
    assert (outside / "file").read_text() == "private"
    assert repo.git("status", "--short") == ""


async def test_the_repositorys_own_path_and_links_within_it_mean_the_lane(repo, model):
    (repo.root / "link").symlink_to("d")
    repo.commit({"d/a": "1"})
    said = await results_of(
        repo, model, edit(f"{repo.root}/link/a", "1", "2"), read("d/../d/a"), read("."), apply=False
    )
    assert said == ["Edited d/a.", "2", "d/\nlink"]
    assert repo.read("d/a") == "1"


async def test_a_file_and_a_directory_cannot_share_a_name(repo, model):
    repo.commit({"d/a": "1"})
    said = await results_of(repo, model, write("d", ""), write("d/a/b", ""), write("e/f", ""), write("e", ""))
    assert said == [
        "d is a directory.",
        "d/a is a file, so d/a/b cannot be below it.",
        "Wrote e/f.",
        "e is a directory.",
    ]


async def test_ignored_files_are_delivered_from_file_tools_and_not_from_commands(repo, model):
    repo.commit({".gitignore": "build/\n"})
    repo.write({"build/old": "one\n"})
    await results_of(
        repo, model, edit("build/old", "one", "two"), write("build/new", "x"), bash("echo > build/scratch")
    )
    assert repo.files() == {".gitignore": "build/\n", "build/old": "two\n", "build/new": "x"}


async def test_modes_links_binaries_and_odd_names_survive_the_trip(repo, model):
    repo.write(
        {"tool": "#!/bin/sh\n", "private": "1", "gone/a": "1", "plain": "1", "swap": "1", "dir/a": "1"}
    )
    (repo.root / "tool").chmod(0o755)
    (repo.root / "private").chmod(0o600)
    repo.commit()
    script = r"""
        chmod +x plain; rm -r gone swap dir; ln -s tool link; printf '\0\377' > é.bin
        echo > $'\xff'; mkdir swap; echo > swap/in; echo > dir
    """
    *_, said = await results_of(repo, model, edit("tool", "sh", "bash"), write("private", "2"), bash(script))
    assert "gone/a (deleted)" in said and "é.bin (added)" in said
    assert repo.files() == {
        "tool": "#!/bin/bash\n",
        "private": "2",
        "plain": "1",
        "link": "-> tool",
        "swap/in": "\n",
        "dir": "\n",
        "é.bin": os.fsdecode(b"\0\xff"),
        os.fsdecode(b"\xff"): "\n",
    }
    assert [(repo.root / name).stat().st_mode & 0o777 for name in ("tool", "private", "plain")] == [
        0o755,
        0o600,
        0o755,
    ]
    assert not (repo.root / "gone").exists()


async def test_commands_cannot_hang_the_agent(repo, model):
    said = await results_of(
        repo, model, bash("cat; sleep 600 & exit 3"), bash("echo hi; sleep 600", timeout=0.5)
    )
    assert said[0].endswith("[Exit status 3.]")
    assert said[1] == "hi\n[Timed out after 0.5 s.]"


async def test_long_output_is_cut_and_can_be_paged(repo, model):
    model.set(
        parent=[
            bash("seq 100000"),
            lambda asked: read(re.search(r"output:\w+", asked.last)[0], offset=50000, limit=1),
        ]
    )
    await Pi(repo.root).run("Count.")
    cut, paged = model.results()
    assert len(cut) < 17_000 and cut.endswith("100000\n[Exit status 0.]")
    assert paged.startswith("50000\n")


async def test_an_edit_is_logged_as_an_edit(repo, model):
    repo.commit({"big": "".join(f"line {n}\n" for n in range(50_000))})
    model.set(parent=[edit("big", f"line {n}\n", f"LINE {n}\n") for n in range(20)])
    pi = Pi(repo.root, apply=False)
    await pi.run("Shout.")
    assert (
        sum(path.stat().st_size for path in pi.project.store.directory.rglob("*") if path.is_file()) < 50_000
    )
    await pi.apply()
    assert repo.read("big").count("LINE") == 20


@pytest.mark.parametrize(
    ("turns", "settings", "said"),
    [
        ([write("a", str(n)) for n in range(9)], {"turns_max": 3}, "turn limit of 3"),
        ([read("a")] * 20, {}, "no progress"),
        ([""] * 20, {}, "no progress"),
        ([lambda _: time.sleep(2) or "Late."], {"deadline_s": 0.2}, "deadline of 0.2 s"),
        ([bash("sleep 600")], {"deadline_s": 0.5}, "deadline of 0.5 s"),
        ([400], {}, "A scripted fault"),
    ],
)
async def test_an_agent_that_stops_short_says_why_and_applies_nothing(repo, model, turns, settings, said):
    repo.commit({"a": "original"})
    model.set(parent=turns)
    result = await Pi(repo.root, **settings).run("Do it.")
    assert (result.status, result.applied, repo.read("a")) == ("incomplete", False, "original")
    assert said in result.detail
