"""Each guard is tried only on files, made-up secrets and loopback servers that the test creates."""

import os
import socket
import sys
import tempfile
from contextlib import asynccontextmanager
from functools import partial

import pytest
import trio

from lanes.workspace import describe
from oplog import Sandbox, UserError
from tests.lanes.workspace.driver import open_lanes

SECRET = "made-up-secret"


@asynccontextmanager
async def hello_server():
    async def greet(stream):
        await stream.send_all(b"hello\n")

    async with trio.open_nursery() as nursery:
        listeners = await nursery.start(partial(trio.serve_tcp, greet, 0, host="127.0.0.1"))
        yield listeners[0].socket.getsockname()[1]
        nursery.cancel_scope.cancel()


def connect(family, address):
    return f'python3 -ISc "from socket import *; socket({family}).connect({address!r})"'


async def test_credentials_logs_and_the_checkout_cannot_be_read(repo, opened, home):
    repo.commit({".gitignore": ".env\n"})
    repo.write({".env": SECRET, "untracked.key": SECRET, ".git/pi/log": SECRET})
    (home / ".ssh").mkdir()
    for name in (".ssh/key", "diary"):
        (home / name).write_text(SECRET)
    paths = [home / ".ssh/key", home / "diary", repo.root / ".git/pi/log", repo.root / ".env"]
    async with opened() as lanes:
        await lanes.output_of(f"echo {SECRET} > ~/mine", "other")
        paths += home.glob(".cache/pi-lanes/run-*/*/home/mine")
        assert len(paths) == 5
        for path in (*paths, ".env", "untracked.key", "~/.ssh/key"):
            result = await lanes.run(f"cat {path}")
            assert result.status == 1 and SECRET.encode() not in result.output
        assert "--expose .env" in (await lanes.run("cat .env")).notes[0]
        assert f"--allow-read {home}/diary" in (await lanes.run(f"cat {home}/diary")).notes[0]


async def test_allowing_a_directory_does_not_expose_private_files_in_it(repo, opened, home, tmp_path):
    repo.write({".env": SECRET, ".git/pi/log": SECRET})
    (home / ".ssh").mkdir()
    (home / ".ssh/key").write_text(SECRET)
    (home / ".netrc").write_text(SECRET)
    (home / "shortcut").symlink_to(".ssh")
    (home / "notes").write_text("open")
    async with opened(allow_read=[str(tmp_path)]) as lanes:
        closed = f"{home}/.ssh/key {home}/shortcut/key {home}/.netrc {repo.root}/.env {repo.root}/.git/pi/log"
        assert (await lanes.run(f"cat {home}/notes {closed} 2>/dev/null")).output == b"open"
        result = await lanes.run(f"echo > {home}/notes")
        assert result.status == 1 and f"--allow-write {home}/notes" in result.notes[0]


async def test_nothing_outside_the_lane_can_be_written(repo, opened, home):
    repo.commit({"x": "user"})
    (home / "file").write_text("user")
    head = repo.git("rev-parse", "HEAD").strip()
    async with opened() as lanes:
        await lanes.run(
            f"""echo lane | tee {home}/file {home}/new {repo.root}/x {repo.root}/.git/HEAD; rm {home}/file
            rm -rf "$(cat .git/objects/info/alternates)"/{head[:2]}"""
        )
    assert (repo.files(), (home / "file").read_text()) == ({"x": "user"}, "user")
    assert not (home / "new").exists() and repo.git("log", "--format=%H").strip() == head


async def test_modes_and_times_change_only_inside_the_lane(repo, backend, opened, home):
    if "Any command" in str(describe(repo.snapshot()[0], Sandbox(backend=backend)).gaps):
        pytest.skip("seccomp notifications are taken on this system")
    repo.commit({"x": "user"})
    (home / "file").write_text("user")
    paths = (repo.root / "x", home / "file")
    before = [(path.stat().st_mode, path.stat().st_mtime_ns) for path in paths]
    async with opened(allow_read=["~/file"]) as lanes:
        await lanes.output_of(
            f"ln -s {home}/file link; touch -h link; chmod +x x; cp -p x $TMPDIR; tar c x link | tar xC ~"
        )
        await lanes.run(
            f"""chmod 700 {repo.root}/x link; touch link; cd {home}; chmod 700 file; touch file
            python3 -ISc 'import os; os.fchmod(os.open("file", 0), 0)'"""
        )
    assert [(path.stat().st_mode, path.stat().st_mtime_ns) for path in paths] == before


async def test_paths_variables_and_secret_files_can_be_allowed(repo, opened, home, tmp_path, monkeypatch):
    repo.commit({".gitignore": ".env\n"})
    repo.write({".env": "1"})
    (home / "data").write_text("2")
    (out := tmp_path / "out $(x)").mkdir()
    monkeypatch.setenv("WANTED", "3 '$(x)'")
    async with opened(
        expose=[".env"], allow_read=["~/data"], allow_write=[str(out)], env=["WANTED"]
    ) as lanes:
        await lanes.output_of(f"""{{ cat .env ~/data; echo "$WANTED"; }} > '{out}/x'""")
    assert (out / "x").read_text() == "123 '$(x)'\n"


async def test_the_environment_is_scrubbed(opened, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", SECRET)
    async with opened() as lanes:
        result = await lanes.run("env; echo $SOME_API_KEY; cat /proc/$PPID/environ")
    assert SECRET.encode() not in result.output and b"PI_SLOT=0" in result.output
    assert "--env SOME_API_KEY" in result.notes[0]


async def test_only_the_allowed_port_can_be_reached(opened):
    async with hello_server() as allowed, hello_server() as other:
        async with opened() as lanes:
            for script in (f"cat < /dev/tcp/127.0.0.1/{allowed}", connect("AF_INET", ("127.0.0.1", allowed))):
                result = await lanes.run(script)
                assert result.status == 1 and "--allow-host HOST:PORT" in result.notes[0]
        async with opened(allow_hosts=[f"localhost:{allowed}"]) as lanes:
            assert await lanes.output_of(f"cat < /dev/tcp/localhost/{allowed}") == "hello\n"
            assert (await lanes.run(f"cat < /dev/tcp/127.0.0.1/{other}")).status == 1
        async with opened(allow_network=True) as lanes:
            assert await lanes.output_of(f"cat < /dev/tcp/127.0.0.1/{other}") == "hello\n"


async def test_no_datagram_gets_out(opened):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        async with opened() as lanes:
            await lanes.run(f"echo > /dev/udp/127.0.0.1/{server.getsockname()[1]}")
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)


async def test_a_socket_of_the_host_must_be_allowed(opened):
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{short}/socket")
        server.listen()
        for allowed, status in (([], 1), ([path], 0)):
            async with opened(allow_hosts=allowed) as lanes:
                assert (await lanes.run(connect("AF_UNIX", path))).status == status


async def test_a_process_outside_the_lane_cannot_be_signalled(repo, backend, opened):
    if "signal" not in str(describe(repo.snapshot()[0], Sandbox(backend=backend)).enforces):
        pytest.skip("this kernel's Landlock does not govern signals")
    async with opened() as lanes:
        assert (await lanes.run(f"kill -0 {os.getpid()}")).status == 1


async def test_the_overlay_is_at_the_repositorys_path_with_its_own_loopback(repo, backend, opened):
    if backend != "overlay":
        pytest.skip("the checkout back end has its own path and no loopback")
    async with hello_server() as taken, opened() as lanes:
        address = ("127.0.0.1", taken)
        program = f"from socket import *; s = create_server({address}); create_connection({address})"
        assert await lanes.output_of(f'python3 -ISc "{program}"; pwd') == f"{repo.root}\n"


async def test_without_a_sandbox_a_command_reaches_outside_but_gets_no_keys(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", SECRET)
    async with open_lanes(repo, "auto", confined=False) as lanes:
        await lanes.output_of(f'echo "[$SOME_API_KEY]" > {tmp_path}/outside')
    assert (tmp_path / "outside").read_text() == "[]\n"


@pytest.mark.parametrize(
    ("sandbox", "message"),
    [
        ({"allow_hosts": ["localhost"]}, "--allow-host localhost: that is not HOST:PORT."),
        ({"allow_read": ["~/absent"]}, "--allow-read ~/absent: there is no such path."),
        ({"allow_write": [".git"]}, "--allow-write .git: that is inside the repository."),
    ],
)
async def test_a_faulty_option_is_refused(repo, sandbox, message):
    async with open_lanes(repo, "auto", **sandbox) as lanes:
        with pytest.raises(UserError) as caught:
            await lanes.run("true")
    assert caught.value.message == message


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
async def test_a_broken_bubblewrap_falls_back_to_checkout_or_is_refused(repo, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: Unknown option --overlay-src' >&2; exit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    found = describe(repo.snapshot()[0], Sandbox())
    assert found.backend == "checkout" and "Upgrade bubblewrap" in found.advice
    async with open_lanes(repo, "overlay") as lanes:
        with pytest.raises(UserError, match="overlay back end cannot run here"):
            await lanes.run("true")
