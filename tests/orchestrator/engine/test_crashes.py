"""Real processes, real signals."""

import json
import random
import resource
import signal
import subprocess
import threading
import time

import pytest

from orchestrator import Pi
from tests.repos import Repo
from tests.script import PI, bash, cli, cli_json, fanout, write

PARTS = 2


def start(repo, *arguments, **more):
    return subprocess.Popen(
        [*PI, *arguments],
        cwd=repo.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **more,
    )


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(command):
    return (
        command
        in subprocess.run(["ps", "-A", "-o", "args="], capture_output=True, text=True).stdout.splitlines()
    )


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGINT,
        pytest.param(signal.SIGTERM, marks=pytest.mark.long),
        pytest.param(signal.SIGHUP, marks=pytest.mark.long),
        signal.SIGKILL,
    ],
)
def test_a_signal_leaves_no_process_and_a_session_that_can_go_on(repo, model, number):
    sleep = f"sleep {60 + random.random():.6f}"
    model.set(parent=[fanout("a")], a=[write("a", ""), bash(f"test $(ls *.tmp) || {{ {sleep} & wait; }}")])
    repo.commit({".gitignore": "*.tmp"})
    process = start(repo, "plan", "--fanout", "Go.")
    wait_until(lambda: is_alive(sleep))
    assert f"in process {process.pid}" in cli(repo.root, "replay", status=2).stderr
    assert cli_json(repo.root, "lanes", "list")[0]["status"] == "running"
    process.send_signal(number)
    _, said = process.communicate(timeout=30)
    wait_until(lambda: not is_alive(sleep))
    [session] = cli_json(repo.root, "sessions")
    if number == signal.SIGKILL:
        assert (session["status"], session["lanes"][0]["status"]) == ("crashed", "crashed")
        said = cli(repo.root, "lanes", "list").stdout
    else:
        assert (process.returncode, session["status"]) == (130, "paused")
    assert f"replay {session['op']}`" in said
    repo.write({"go-on.tmp": ""})
    assert cli_json(repo.root, "replay", session["op"])["applied"]


def test_a_full_disk_stops_the_run_resumably(repo, model):
    model.set(parent=[write(f"file-{n}", "x" * 1000) for n in range(9)])
    process = start(
        repo, "run", "Go.", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    )
    _, said = process.communicate(timeout=30)
    assert (process.returncode, "Cannot write to" in said, "Traceback" in said) == (3, True, False)
    assert cli_json(repo.root, "replay")["applied"]
    assert len(repo.files()) == 9


@pytest.mark.parametrize("part", range(PARTS))
def test_every_line_appears_once_however_often_the_run_is_killed(tmp_path, model, long, part):
    chance, kills, names = random.Random(part), 0, [f"lane{n}" for n in range(16)]
    model.set(
        parent=[fanout(*names)],
        **{name: [bash(f"echo {n} >> {name}; echo {n}. >> {name}") for n in range(2)] for name in names},
    )
    while kills < (500 // PARTS if long else 3):
        repo = Repo(tmp_path / f"run-{kills}-{chance.random()}", {"README": ""})
        store = Pi(repo.root).project.store
        while True:
            size = sum(log.stat().st_size for log in store.directory.glob("*/log.jsonl"))
            process = start(
                repo, *(["replay"] if store.sessions() else ["plan", "--fanout", "Go."]), "--json"
            )
            # Counted from its first write, so that kills land in the work and not in Python's start.
            while process.poll() is None and size == sum(
                log.stat().st_size for log in store.directory.glob("*/log.jsonl")
            ):
                time.sleep(0.005)
            killer = threading.Timer(chance.uniform(0, 0.6) if long or kills < 3 else 99, process.kill)
            killer.start()
            printed, said = process.communicate()
            killer.cancel()
            if process.returncode != -signal.SIGKILL:
                break
            kills += 1
        assert (process.returncode, json.loads(printed)["applied"]) == (0, True), said
        assert repo.files() == {"README": "", **dict.fromkeys(names, "0\n0.\n1\n1.\n")}
