"""Root gets past permissions that stop everybody else, so a run as root repeats these tests as nobody."""

import os
import pwd
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REPEATED = (
    "test_files.py or test_access.py or test_port_forwarder.py or private_state or cancelling or installs"
    " or odd_entries or passes_a_limit"
)


@pytest.mark.long
@pytest.mark.skipif(os.getuid() != 0, reason="the suite is already running without root")
def test_both_back_ends_work_for_an_ordinary_user():
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, nobody.pw_uid, nobody.pw_gid)
        packages = os.pathsep.join((str(HERE.parents[2]), sysconfig.get_path("purelib")))
        environment = {"PATH": f"/usr/local/bin:{os.defpath}", "HOME": directory, "PYTHONPATH": packages}

        def run(*argv):
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": ()}
            return subprocess.run(
                argv, cwd=directory, env=environment, capture_output=True, text=True, **user
            )

        # The interpreter of this run is often in root's home.
        same_version = f"python{sys.version_info.major}.{sys.version_info.minor}"
        usable = (
            python
            for python in (sys.executable, same_version)
            if run("env", python, "-c", "import pytest, lanes.workspace").returncode == 0
        )
        if (python := next(usable, None)) is None:
            pytest.skip("only root can run this Python and read this checkout")
        options = ("-qx", "-pno:cacheprovider", f"--basetemp={directory}/t", "-k", REPEATED)
        done = run(python, "-B", "-m", "pytest", *options, HERE)
    assert done.returncode == 0, done.stdout
