from tests.lanes.workspace.driver import open_lanes, text
from tests.repos import Repo


async def test_git_works_on_private_state_and_the_result_is_the_tree(repo, opened):
    repo.commit({"old/deep/x": "x", "old/y": "y", "z": "z"})
    repo.git("tag", "v1")
    async with opened() as lanes:
        before = repo.git("for-each-ref"), (repo.root / ".git/index").read_bytes()
        assert (
            await lanes.output_of("git status -s; git describe --tags; git log --format=%s") == "v1\nwork\n"
        )
        result = await lanes.run(
            """set -e; git mv old new; git commit -qm moved; printf 2 > z; git stash -q; git stash apply -q
            git branch extra; git config user.name other; git gc -q; git diff --name-only"""
        )
        assert (result.status, result.output) == (0, b"z\n")
        moved = {"old/deep/x": None, "old/y": None, "new/deep/x": text("x"), "new/y": text("y")}
        assert result.files == {**moved, "z": text("2")}
        await lanes.workspace.release("a")
        assert await lanes.output_of("git stash list; git status -s; git log --format=%s", "b") == "work\n"
    assert (repo.git("for-each-ref"), (repo.root / ".git/index").read_bytes()) == before


async def test_a_program_can_rename_a_directory(repo, opened):
    repo.commit({"a/b/c/x": "x", "a/y": "y"})
    async with opened() as lanes:
        program = "import os; os.chdir('a'); os.rename('b/', '../b'); os.chdir('..'); os.rename('a', 'b/a')"
        assert await lanes.output_of(f'python3 -ISc "{program}"; ls -A . b | xargs') == ".: .git b b: a c\n"
        assert set(lanes.trees["a"].listing()) == {"b/c/x", "b/a/y"}


async def test_filters_line_endings_and_sparseness_are_not_changes(repo, opened):
    repo.git("config", "filter.shout.clean", "tr a-z A-Z")
    attributes = "*.bat eol=crlf\n*.big filter=shout\n"
    repo.commit({".gitattributes": attributes, "a.bat": "a\r\n", "a.big": "raw", "far/x": "x"})
    repo.git("sparse-checkout", "set", "near")
    repo.write({"untracked": "new"})
    async with opened() as lanes:
        result = await lanes.run(
            "git status -s; touch a.*; git status -s; rm a.*; git stash -q; cat a.* unt*"
        )
    assert (result.output, result.files) == (b"a\r\nrawnew", {})


async def test_a_committed_secret_is_neither_there_nor_shown_by_git(repo, opened):
    repo.commit({".env": "made-up-secret", "x": "1"})
    async with opened() as lanes:
        output = await lanes.output_of(
            'test ! -e .env; test -z "$(git status -s)"; git log -p; git show HEAD:.env'
        )
    assert "made-up-secret" not in output and "--expose" in output


async def test_changes_in_a_submodule_are_work_unless_it_ignores_them(repo, opened, tmp_path):
    library = Repo(tmp_path / "library", {"code": "old", "gone": "1", "same": "1", ".gitignore": "*.out\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "lib/one")
    repo.commit({".gitignore": "*.txt\n"})
    repo.write({"lib/one/user.out": "1"})
    script = "git status -s; cd lib/one; cat code gone; rm gone; touch same; printf new | tee code a.txt *.out b.out"
    async with opened() as lanes:
        for keep in (False, True):
            result = await lanes.run(script, keep=keep)
            assert (result.output, result.dropped) == (b"old1new", {})
            assert result.files == {
                "lib/one/a.txt": text("new"),
                "lib/one/code": text("new"),
                "lib/one/gone": None,
            }
            assert result.originals == {"lib/one/code": text("old"), "lib/one/gone": text("1")}
        start = lanes.trees["b"] = lanes.trees["a"]
        result = await lanes.run("git status -s; ls lib/one | xargs", "b", start=start)
        assert (result.output, result.files) == (b"a.txt code same user.out\n", {})
        for script in (
            f"git update-index --cacheinfo 160000,{'1' * 40},lib/one",
            "rm -r lib/one; echo > lib/one",
        ):
            result = await lanes.run(script)
            assert (result.files, list(result.dropped)) == ({}, ["lib/one"])


async def test_git_starts_clean_at_the_tree_that_the_lane_was_given(repo, opened):
    repo.commit({"core": "base\n", "gone": "1", "own": "base\n", "dir/x": "1"})
    async with opened() as lanes:
        await lanes.write({"core": "first\n", "gone": None, 'new "é"': "1", "dir/x": None, "dir": "file"})
        start = lanes.trees["a"]
        await lanes.write({"own": "mine\n"})
        script = (
            "git diff-index --name-only HEAD; echo slip >> core; git checkout -q -- core; git rev-parse HEAD"
        )
        result = await lanes.run(script, start=start)
        assert (result.output.split()[:-1], result.files) == ([b"own"], {})
        # After a crash, the lane's own work is still uncommitted, on the same commit.
        await lanes.workspace.release("a")
        assert (await lanes.run(script, start=start)).output == result.output
        await lanes.output_of("git commit -qam mine")
        assert (await lanes.run("git status -s", start=start)).output == b""
        rebased = lanes.trees["a"]
        await lanes.write({"core": "again\n"})
        assert (
            await lanes.run("git status -s; git fsck --no-dangling", start=rebased)
        ).output == b" M core\n"
        # A check has no starting tree, and sees all the work as uncommitted.
        lanes.trees["check"] = rebased
        assert await lanes.output_of("git diff --name-only | xargs", "check") == "core dir/x gone own\n"


async def test_a_linked_worktree_of_a_shared_clone_has_its_history(repo, backend, tmp_path):
    repo.commit({"x": "1"})
    repo.git("clone", "-q", "--shared", ".", str(tmp_path / "clone"))
    Repo(tmp_path / "clone").git("worktree", "add", "-q", str(tmp_path / "linked"))
    async with open_lanes(Repo(tmp_path / "linked"), backend) as lanes:
        assert await lanes.output_of("git status -s; git show HEAD:x") == "1"
