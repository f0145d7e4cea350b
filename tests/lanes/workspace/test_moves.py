"""A move never delivers only its deletion, and never turns the user's ignored files into work."""

from tests.lanes.workspace.driver import text
from tests.repos import Repo

IGNORED = "*.gz\n*.tgz\n*.bak\n*.o\n*.log\nout/\n"


def added(result):
    return {path for path, file in result.files.items() if file}


async def test_what_a_deleted_file_became_is_delivered_even_if_ignored(repo, opened):
    names = [
        "zipped.sql",
        "moved",
        "renamed",
        "edited",
        "copied",
        "parked",
        "over",
        "packed",
        "data/a",
        "dir/d/b",
    ]
    repo.commit({".gitignore": IGNORED, "dir/empty": "", "pkg": "pkg", **{name: name for name in names}})
    repo.write({"out/over": "user", "out/untouched": "moved", "node_modules/deep/er/x": "user"})
    async with opened() as lanes:
        assert (await lanes.run("cp copied copied.bak; echo built > out/product")).files == {}
        result = await lanes.run(
            """gzip zipped.sql; mv moved over dir out; mv renamed other.log; mv edited out; echo >> out/edited
            rm copied; tar czf data.tar.gz data; tar czf all.tgz packed; rm -r data packed; mv parked $TMPDIR
            mkdir out/node_modules; mv pkg out/node_modules/renamed"""
        )
        assert added(result) == {
            *("zipped.sql.gz", "out/moved", "other.log", "out/edited", "copied.bak", "out/over", "all.tgz"),
            *("data.tar.gz", "out/dir/d/b", "out/dir/empty", "out/node_modules/renamed"),
        }
        assert (result.originals, result.dropped) == ({"out/over": text("user")}, {})
        assert (await lanes.run("mv $TMPDIR/parked out/later")).files == {"out/later": text("parked")}


async def test_build_products_stay_scratch_when_their_source_goes(repo, opened):
    sources = {
        "foo.c": "c",
        "m.py": "py",
        "p/__init__.py": "",
        "index.js": "js",
        "a.js": "a",
        "early": "early",
    }
    repo.commit({".gitignore": IGNORED, **sources})
    async with opened(setup="mkdir out; cp early out") as lanes:
        await lanes.output_of(
            """mkdir -p __pycache__ .venv/p node_modules/x; cp index.js node_modules/x; cp a.js out
            echo 1 | tee foo.o out/foo.c.o out/foo.c.d __pycache__/m.cpython-311.pyc m.pyc; touch .venv/p/__init__.py"""
        )
        result = await lanes.run(
            "rm -r foo.c m.py p index.js early; mv a.js a.ts; echo >> a.ts; touch out/x foo.o"
        )
        assert (added(result), result.dropped) == ({"a.ts"}, {})


async def test_a_renamed_directory_leaves_what_git_does_not_track_and_says_so(repo, opened, tmp_path):
    library = Repo(tmp_path / "library", {"s.py": "1"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "config/sub")
    rules = "/config/local.py\n/config/data/\n/lib/own\n/dumps\n*.o\n*.log\n.env\nnode_modules\n*.pyc\n"
    repo.commit({".gitignore": rules, "config/app.py": "1", "lib/code": "2"})
    users = ["local.py", "data/rows", "app.o", "run.log", ".env", "node_modules/x", "__pycache__/app.pyc"]
    repo.write({"lib/own": "user", "dumps/a/1": "user", **{f"config/{path}": "user" for path in users}})
    async with opened() as lanes:
        result = await lanes.run("mv config settings; echo edit >> settings/local.py; mv dumps old")
        assert result.files == {"config/app.py": None, "settings/app.py": text("1")}
        left = [f"config/{name}" for name in (".env", "data", "local.py", "run.log", "sub")]
        assert list(result.dropped) == [*left, "dumps"]
        assert result.dropped["dumps"] == "Git ignores it, so it is not moved to old. Move it yourself."
        result = await lanes.run("echo >> settings/data/rows; printf 3 > settings/data/new; cp -r lib copy")
        assert (added(result), result.dropped) == ({"settings/data/new", "copy/code", "copy/own"}, {})
        result = await lanes.run("mv settings conf; rm -r lib")
        assert added(result) == {"conf/app.py", "conf/data/new"}
        assert result.files["copy/own"] is None and "lib/own" in result.dropped
