"""A project's own environment works in a lane, and on the lane's code."""

import os
import shutil
import venv

import pytest


def install_editable(environment, source):
    """Create what `pip install -e` leaves: a path file, and a console script that names its interpreter."""
    venv.create(environment, symlinks=True)
    (next(environment.glob("lib/*/site-packages")) / "app.pth").write_text(f"{source}\n")
    (environment / "bin/app").write_text(f"#!{environment}/bin/python\nimport app\n")
    (environment / "bin/app").chmod(0o755)


@pytest.mark.parametrize("location", ["repo/.venv", "elsewhere"])
async def test_an_editable_install_runs_the_code_of_the_lane(repo, opened, tmp_path, monkeypatch, location):
    repo.commit({".gitignore": ".venv\n", "src/app.py": "print('base')"})
    install_editable(tmp_path / location, repo.root / "src")
    monkeypatch.setenv("PATH", f"{tmp_path / location}/bin:{os.environ['PATH']}")
    async with opened() as lanes:
        await lanes.write({"src/app.py": "print('lane')"})
        assert await lanes.output_of("app; python -c 'import app'") == "lane\nlane\n"
        assert await lanes.output_of("app", "b") == "base\n"


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
async def test_a_workspace_link_leads_to_the_code_of_the_lane(repo, opened):
    repo.commit({".gitignore": "node_modules\n", "packages/a/index.js": "console.log('base')"})
    (repo.root / "node_modules").mkdir()
    (repo.root / "node_modules/relative").symlink_to("../packages/a")
    (repo.root / "node_modules/absolute").symlink_to(repo.root / "packages/a")
    async with opened() as lanes:
        await lanes.write({"packages/a/index.js": "console.log('lane')"})
        assert await lanes.output_of("node -r relative -e ''; node -r absolute -e ''") == "lane\nlane\n"


async def test_what_a_lane_installs_stays_in_that_lane(repo, opened):
    repo.commit({".gitignore": "deps/\n"})
    repo.write({"deps/changed": "user", "deps/removed": "user", "deps/.env": "made-up"})
    before = repo.files()
    async with opened() as lanes:
        await lanes.output_of(
            "echo lane >> deps/changed; rm deps/removed; echo 1 | tee deps/new ~/x $TMPDIR/x"
        )
        assert await lanes.output_of("cat deps/* ~/x $TMPDIR/x") == "userlane\n1\n1\n1\n"
        await lanes.workspace.release("a")
        assert (
            await lanes.output_of("ls -A deps; cat deps/*; ls ~ | grep x || :", "b")
            == "changed\nremoved\nuseruser"
        )
    assert repo.files() == before


async def test_ignored_files_do_not_become_work_when_gitignore_is_deleted(repo, opened):
    repo.commit({".gitignore": "deps/\n"})
    repo.write({"deps/x": "user"})
    async with opened() as lanes:
        assert (await lanes.run("rm .gitignore")).files == {".gitignore": None}


async def test_lanes_do_not_see_later_edits_and_the_next_job_does(repo, opened):
    repo.commit({"x": "1", "gone/y": "1", "same": "1"})
    async with opened() as lanes:
        repo.write({"x": "2", "gone/y": None, "new": "2"})
        assert await lanes.output_of("cat x gone/y; ls | xargs") == "11gone same x\n"
    async with opened() as lanes:
        assert await lanes.output_of("cat x; ls | xargs") == "2new same x\n"


async def test_build_products_are_as_fresh_or_stale_as_the_users(repo, opened):
    repo.commit({".gitignore": "*.o\n", "fresh.c": "", "stale.c": ""})
    repo.write({"fresh.o": "", "stale.o": ""})
    for seconds, name in enumerate(["stale.o", "stale.c", "fresh.c", "fresh.o"]):
        os.utime(repo.root / name, (10**9 + seconds, 10**9 + seconds))
    outdated = "for name in fresh stale; do if [ $name.c -nt $name.o ]; then echo $name; fi; done"
    async with opened() as lanes:
        assert await lanes.output_of(outdated) == "stale\n"
        await lanes.write({"fresh.c": "edited"})
        assert await lanes.output_of(outdated) == "fresh\nstale\n"


async def test_ignored_files_are_not_shared_between_the_user_and_a_lane(repo, opened):
    repo.commit({".gitignore": "local.cfg\nnode_modules\n"})
    repo.write({"local.cfg": "old", "node_modules/linked": "user"})
    linked = repo.root / "node_modules/linked"
    before = linked.stat()
    async with opened() as lanes:
        await lanes.output_of(
            "cd node_modules; ln linked x; echo >> x; chmod 700 linked; touch -t 200001010000 linked"
        )
        repo.write({"local.cfg": "new"})
        assert await lanes.output_of("cat local.cfg node_modules/*", "b") == "olduser"
    after = linked.stat()
    assert (linked.read_text(), after.st_mode, after.st_mtime_ns) == (
        "user",
        before.st_mode,
        before.st_mtime_ns,
    )
