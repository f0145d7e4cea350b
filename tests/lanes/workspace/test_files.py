import os
import sys

import pytest

from lanes.files.disk import FILE_BYTES_MAX
from lanes.files.tree import File
from oplog import Entry, content_id
from tests.lanes.workspace.driver import text

LIST = "find . -name .git -prune -o -print | LC_ALL=C sort | xargs"


async def test_every_kind_of_change_is_reported(repo, opened):
    repo.commit({"edit": "1", "gone": "1", "tool": "1", "same": "1", "file": "1", "dir/deep/x": "1"})
    async with opened() as lanes:
        result = await lanes.run(
            r"""printf 2 > edit; rm gone; chmod +x tool; touch same; ln -s /nowhere link; mkfifo pipe
            printf '\0\377\r\n' > 'é :*'; printf 1 > :colon; rm file; mkdir file; printf 3 > file/x
            rm -r dir; printf 4 > dir"""
        )
        assert result.files == {
            "edit": text("2"),
            "gone": None,
            "tool": File("exec", b"1"),
            ":colon": text("1"),
            "link": File("link", b"/nowhere"),
            "é :*": File("file", b"\0\xff\r\n"),
            "file": None,
            "file/x": text("3"),
            "dir/deep/x": None,
            "dir": text("4"),
        }
        assert (await lanes.run("true")).files == {}
        lanes.trees["b"] = lanes.trees["a"]
        assert (
            await lanes.output_of("cat edit file/x dir; test -x tool -a -L link -a ! -e gone", "b") == "234"
        )


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8 names")
async def test_names_need_not_be_utf8(repo, opened):
    repo.commit({os.fsdecode(b"old\xff"): "1"})
    async with opened() as lanes:
        result = await lanes.run(r"mv $'old\xff' $'new\xfe'")
    assert result.files == {os.fsdecode(b"old\xff"): None, os.fsdecode(b"new\xfe"): text("1")}


@pytest.mark.parametrize(
    "script",
    [
        "echo 2 > d/e/x; mkdir -p new/deep; echo > new/deep/z",
        "rm -r d",
        "rm -r d; mkdir -p d/e; echo 2 > d/e/z",
        "rm -r d; echo > d; rm f; mkdir f; echo > f/x",
        "mv d moved; ln -s moved d",
        "echo 2 > d/e/x; chmod 000 d/e/x d/e d .",
    ],
)
async def test_changes_that_are_left_out_are_rolled_back(repo, opened, script):
    repo.commit({"d/e/x": "x", "d/y": "y", "f": "f"})
    async with opened() as lanes:
        assert (await lanes.run(script, keep=False)).files
        result = await lanes.run(f"{LIST}; cat d/e/x d/y f")
    assert (result.output, result.files) == (b". ./d ./d/e ./d/e/x ./d/y ./f\nxyf", {})


async def test_a_directory_is_removed_with_its_last_file(repo, opened):
    repo.commit({"d/e/x": "x", "d/e/y": "y", "f": "f"})
    async with opened() as lanes:
        await lanes.write({"d/e/x": None, "d/e/y": None})
        assert await lanes.output_of(LIST) == ". ./f\n"
        await lanes.write({"d/e/y": "back"})
        assert await lanes.output_of(LIST) == ". ./d ./d/e ./d/e/y ./f\n"


async def test_an_edit_that_keeps_size_and_time_is_seen(repo, opened):
    repo.commit({"x": "1"})
    async with opened() as lanes:
        for digit in "234":
            result = await lanes.run(f'touch -r x "$TMPDIR/t"; printf {digit} > x; touch -r "$TMPDIR/t" x')
            assert result.files == {"x": text(digit)}


async def test_a_write_does_not_follow_a_symlink_that_a_command_left(repo, opened, tmp_path):
    outside = tmp_path / "outside"
    (outside / "__pycache__").mkdir(parents=True)
    (outside / "__pycache__/x.cpython.pyc").touch()
    repo.commit({".gitignore": "out\n"})
    async with opened() as lanes:
        await lanes.output_of(f"ln -s {outside} out")
        await lanes.write({"out/x.py": "mine"})
        assert await lanes.output_of("cat out/x.py") == "mine"
    assert sorted(path.name for path in outside.rglob("*")) == ["__pycache__", "x.cpython.pyc"]


async def test_scratch_is_not_reported_but_lasts_for_its_lane(repo, opened, home):
    repo.commit({".gitignore": "*.log\nbuild/\nlogs/*\n!logs/keep\n", "sub/.gitignore": "!wanted.log\n"})
    repo.write({"build/tracked": "1", ".git/info/exclude": "excluded\n"})
    repo.git("add", "-f", "build/tracked")
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("global\n")
    async with opened() as lanes:
        result = await lanes.run(
            """mkdir -p __pycache__ own logs env sub/.git; echo '*' > own/.gitignore; echo 2 > build/tracked
            touch a.log build/out excluded global __pycache__/x own/x .env env/pyvenv.cfg sub/.git/HEAD
            touch sub/wanted.log logs/keep logs/drop"""
        )
        assert set(result.files) == {"build/tracked", "sub/wanted.log", "logs/keep", ".env"}
        assert list(result.dropped) == ["sub/.git"]
        await lanes.output_of("test -e a.log -a -e build/out")
        await lanes.workspace.release("a")
        assert await lanes.output_of("cat build/*; test ! -e a.log -a ! -e sub/wanted.log", "b") == "1"


async def test_what_cannot_be_delivered_is_reported_once_and_deletes_nothing(repo, opened):
    repo.commit({"old": "small", "piped": "1", "settings": "mine", "dump": "rows", ".gitignore": "*.gz\n"})
    repo.write({".env": "made-up"})
    grow = f"dd if=/dev/null bs=1 seek={FILE_BYTES_MAX + 1} 2>/dev/null"
    async with opened() as lanes:
        result = await lanes.run(
            f"""{grow} of=new; {grow} of=old; rm piped; mkfifo piped; mv settings .env
            {grow} of=dump.gz; rm dump"""
        )
        assert result.files == {}
        assert list(result.dropped) == [".env", "dump", "dump.gz", "new", "old", "piped", "settings"]
        assert result.dropped["new"] == "It is over 128 MB."
        result = await lanes.run("cat old piped settings dump")
        assert (result.output, result.files, result.dropped) == (b"small1minerows", {}, {})


async def test_python_never_runs_the_bytecode_of_an_earlier_edit(opened):
    async with opened() as lanes:
        for digit in "123":
            await lanes.write({"m.py": f"print({digit})"})
            assert await lanes.output_of("touch -t 202001010000 m.py; python3 -Sc 'import m'") == f"{digit}\n"


async def test_files_that_look_like_scratch_stay_in_the_tree_when_moved(repo, opened):
    fixtures = ["node_modules/a/index.js", "test.pem", "expected.log", "env/pyvenv.cfg"]
    repo.commit({f"old/{path}": "1" for path in fixtures})
    repo.commit({".gitignore": "*.log\n"})
    async with opened() as lanes:
        await lanes.output_of("git mv old new; echo 2 > new/test.pem; touch new/other.log")
        assert set(lanes.trees["a"].listing()) == {".gitignore", *(f"new/{path}" for path in fixtures)}
        assert (await lanes.run("true")).files == {}


async def test_an_ignored_file_that_the_lane_edited_is_part_of_its_tree(repo, opened):
    repo.commit({".gitignore": "deps/\n"})
    repo.write({"deps/a/edited": "user", "deps/a/other": "user"})
    async with opened() as lanes:
        before = Entry("file", content_id(b"user"))
        await lanes.contents.keep(b"user")
        changes = await lanes.contents.store({"deps/a/edited": (before, text("lane"))})
        lanes.trees["a"] = lanes.base.apply(changes)
        result = await lanes.run("cat deps/a/*")
        assert (result.output, result.files) == (b"laneuser", {})
        result = await lanes.run("printf 2 | tee deps/a/*")
        assert result.files == {"deps/a/edited": text("2")}
        assert (await lanes.run("rm deps/a/edited; echo >> deps/a/other")).files == {"deps/a/edited": None}
        lanes.trees["b"], lanes.trees["a"] = lanes.trees["a"], lanes.base
        assert await lanes.output_of("ls deps/a", "b") == "other\n"
        assert await lanes.output_of("cat deps/a/edited") == "user"
