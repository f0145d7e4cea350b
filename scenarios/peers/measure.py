"""One run of one harness, timed as a whole process and then verified."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from .harnesses import Harness, Launch, Site
from .script import Script
from .server import serving
from .workload import RunError, Workload, create_repository, verify

TIMEOUT_S = 900
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    wall_s: float
    cpu_s: float
    memory_mb: float
    stored_mb: float
    server_cpu_s: float

    @classmethod
    def median(cls, runs: list["Measurement"]) -> "Measurement":
        return cls(*map(median, zip(*(vars(run).values() for run in runs), strict=True)))


def measure(harness: Harness, work: Workload) -> Measurement:
    """A run that fails leaves its directory behind, with the harness's output."""
    site = Site(Path(tempfile.mkdtemp(prefix=f"run-{harness.name}-", dir=harness.setup.work)))
    try:
        measurement = _run(harness, work, site)
    except RunError as error:
        raise RunError(f"{error}; see {site.root}") from None
    shutil.rmtree(site.root)
    return measurement


def _run(harness: Harness, work: Workload, site: Site) -> Measurement:
    env = _furnish(site) | {"XDG_CACHE_HOME": str(harness.setup.cache)}
    create_repository(site.repository, work, env)
    with serving(Script(harness, work)) as server:
        launch = harness.configure(site, work, server.url)
        before = _bytes_in(site)
        os.sync()  # Or the harness's first sync would pay for writing the repository.
        wall_s, usage = _time(launch, site, env)
        tally = server.stop()
    stored = _bytes_in(site) - before
    if tally.requests != work.requests:
        raise RunError(f"made {tally.requests} requests, not {work.requests}")
    harness.collect(site, env)
    verify(site.repository, work)
    memory = usage.ru_maxrss * _MAXRSS_BYTES
    return Measurement(wall_s, usage.ru_utime + usage.ru_stime, memory / 1e6, stored / 1e6, tally.cpu_s)


def _furnish(site: Site) -> dict[str, str]:
    """Returns the whole environment: none of the user's keys, proxies or tracing reach a harness."""
    for directory in site.directories:
        directory.mkdir()
    (site.home / ".gitconfig").write_text("[user]\nname = Benchmark\nemail = benchmark@example.invalid\n")
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(site.home),
        "TMPDIR": str(site.temporary),
        "LANG": "C.UTF-8",
    }


def _time(launch: Launch, site: Site, env: dict[str, str]) -> tuple[float, resource.struct_rusage]:
    limit = launch.open_files_max
    with (site.root / "output.txt").open("wb") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            launch.argv,
            cwd=site.repository,
            env=env | launch.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, (limit, limit)) if limit else None,
        )
    usage = _wait(process)
    wall_s = time.perf_counter() - started
    if process.returncode:
        raise RunError(f"exited with status {process.returncode} after {wall_s:.0f} s")
    return wall_s, usage


def _wait(process: subprocess.Popen[bytes]) -> resource.struct_rusage:
    """`Popen.wait` would throw the resource usage away."""
    kill = partial(os.killpg, process.pid, signal.SIGKILL)
    watchdog = threading.Timer(TIMEOUT_S, kill)
    watchdog.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except KeyboardInterrupt:
        kill()
        raise
    finally:
        watchdog.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage


def _bytes_in(site: Site) -> int:
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for directory in site.directories
        for parent, _, names in os.walk(directory)
        for name in names
    )
