"""Audit a large repository with a scripted model that finds nothing, and then repeat it after one change.

    python scenarios/bench_audit.py REPOSITORY

The repository is cloned first, and is not changed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from orchestrator.demo.server import ScriptRequest, serving


def audit(root: Path, label: str) -> None:
    requests: list[tuple[float, int]] = []

    def script(asked: ScriptRequest) -> str:
        requests.append((time.perf_counter(), len(asked.last)))
        return "Nothing."

    with serving(script) as url:
        command = [
            sys.executable,
            "-m",
            "orchestrator",
            "audit",
            "Any faults?",
            "--model",
            "openai-chat/scripted",
        ]
        began = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--token-budget", str(10**10)],
            cwd=root,
            env={**os.environ, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, resources = os.wait4(process.pid, 0)
    assert status == 0
    log = max(root.glob(".git/pi/*/log.jsonl"), key=os.path.getmtime)
    first = f"{requests[0][0] - began:.1f} s" if requests else "none"
    print(
        f"{label}: first request {first}, all {time.perf_counter() - began:.1f} s, {len(requests):,} requests, "
        f"{sum(size for _, size in requests) / 1e6:,.2f} MB sent, {resources.ru_maxrss / 1024:.0f} MB peak, "
        f"{log.stat().st_size / 1e6:.1f} MB of log"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "clone")
        subprocess.run(["git", "clone", "-q", sys.argv[1], root], check=True)
        audit(root, "first")
        audit(root, "unchanged")
        with min(root.rglob("*.c"), default=root / "README.md").open("a") as leaf:
            leaf.write("One more line.\n")
        audit(root, "one leaf changed")


if __name__ == "__main__":
    main()
