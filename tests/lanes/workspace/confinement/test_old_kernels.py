"""Seccomp rules replace the Landlock rights that older kernels lack."""

import subprocess
import sys

import pytest

from lanes.workspace.backend_choice import describe_landlock
from lanes.workspace.checkout import supervisor
from lanes.workspace.confinement.policy import AccessPolicy, AllowedHost

landlockpy = pytest.importorskip("landlockpy")

DENY_ALL = AccessPolicy(paths={}, links={}, home_links=(), hosts=(), network=False)


@pytest.mark.parametrize(
    ("call", "allowed"),
    [
        ("socket(AF_UNIX)", False),
        ("socket(AF_INET6, SOCK_DGRAM)", False),
        ("socketpair(AF_UNIX, SOCK_DGRAM)", False),
        ("socketpair()", True),
        ("os.truncate('x', 0)", False),
        ("os.open('x', os.O_RDONLY | os.O_TRUNC)", False),
        ("os.open('x', os.O_WRONLY | os.O_TRUNC)", True),
    ],
)
def test_seccomp_alone_blocks_sockets_and_truncation(tmp_path, refusal, call, allowed):
    from lanes.workspace.confinement.landlock import system_call_filter

    if reason := refusal("checkout"):
        pytest.skip(reason)
    (tmp_path / "x").touch()
    with (
        landlockpy.Ruleset(handled_fs=landlockpy.AccessFS.MAKE_BLOCK, handled_net=0) as permissive,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as exit_pipe,
    ):
        descriptors = (exit_pipe.stdout.fileno(), permissive.fileno())
        confined = [supervisor.__file__, *map(str, descriptors), system_call_filter(DENY_ALL, abi=2).hex()]
        program = [sys.executable, "-ISc", f"import os; from _socket import *; {call}"]
        argv = [sys.executable, "-IS", *confined, "0", "--", *program]
        done = subprocess.run(argv, pass_fds=descriptors, cwd=tmp_path, capture_output=True)
    assert (done.returncode == 0, b"PermissionError" in done.stderr) == (allowed, not allowed)


def test_what_a_kernel_cannot_enforce_is_listed_or_refused(monkeypatch):
    monkeypatch.setattr("lanes.workspace.checkout.namespaces.namespaces_work", lambda: False)
    assert "--no-sandbox" in describe_landlock(DENY_ALL, 0, "").advice
    assert describe_landlock(DENY_ALL, 0, "").refusal.startswith("This system cannot confine commands")
    assert any("signal" in gap for gap in describe_landlock(DENY_ALL, 5, "").gaps)
    one_host = AccessPolicy(
        paths={}, links={}, home_links=(), hosts=(AllowedHost("localhost", 1),), network=False
    )
    assert describe_landlock(one_host, 3, "").refusal
    assert not describe_landlock(one_host, 4, "").refusal
