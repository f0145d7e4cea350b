"""How long `pi replay` takes to finish a large session that was cut off at its end, and with how much memory.

    python scenarios/bench_resume.py [OPS...]

Each session is written by the real engine, with an in-process model that makes 48 edits in every lane.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import trio

from lanes.models import Request, Response
from oplog import LaneSpec, Plan, Reply, Settings, ToolCall, Usage
from orchestrator import Observer
from orchestrator.engine.kind import JobRequest
from orchestrator.jobs.fanout import WrittenPlan
from orchestrator.jobs.start import start_job
from orchestrator.session.record import Project
from orchestrator.session.world import World

OPS_A_LANE = 100
EDITS = 48


class Editor:
    async def reply(self, request: Request) -> Response:
        first, *rest = request.history.messages()
        path, turn = first.text.rpartition(" ")[2], len(rest) // 2
        edit = json.dumps({"path": path, "edits": [{"oldText": f"old {turn}\n", "newText": f"new {turn}\n"}]})
        calls = (ToolCall(id=f"call_{turn}", name="edit", arguments=edit),) * (turn < EDITS)
        return Response(
            Reply(model=request.model, text="" if calls else "Done.", calls=calls),
            Usage(input=900, output=40),
        )

    async def release(self, lane: str) -> None:
        pass


async def write_session(root: Path, lanes: int) -> Path:
    for n in range(lanes):
        (root / f"{n}.txt").write_text("".join(f"file {n} old {line}\n" for line in range(EDITS)))
    subprocess.run(
        "git init -q && git add -A && git -c user.name=b -c user.email=b@example.com commit -qm b",
        shell=True,
        cwd=root,
        check=True,
    )
    plan = Plan(lanes=tuple(LaneSpec(name=f"lane-{n}", task=f"Edit {n}.txt") for n in range(lanes)))
    settings = Settings(model="openai-chat/scripted", jobs=256, apply=False, budget_tokens=10**10)
    request = JobRequest(
        project=Project(root), goal="Edit.", settings=settings, options=WrittenPlan(plan, root / "PLAN.md")
    )
    world = World(open_models=lambda *_, **__: nullcontext(Editor()))
    async with start_job("fanout", request, Observer(), world) as runner:
        await runner.run()
    return runner.session.record.reader.path


def main() -> None:
    os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:9/never-called"
    for size in map(int, sys.argv[1:] or ["10000", "100000"]):
        with tempfile.TemporaryDirectory() as root:
            log = trio.run(write_session, Path(root), size // OPS_A_LANE)
            lines, times = log.read_bytes().splitlines(keepends=True), []
            for _ in range(5):
                log.write_bytes(b"".join(lines[:-4]))
                began = time.perf_counter()
                # Through a shell, whose child does not begin with this process's memory on its account.
                replay = f"/usr/bin/time -f %M {sys.executable} -m orchestrator replay --json"
                done = subprocess.run(replay, shell=True, cwd=root, check=True, capture_output=True)
                times.append(time.perf_counter() - began)
            peak_mb, median_s, log_mb = (
                int(done.stderr.split()[-1]) / 1024,
                sorted(times)[2],
                log.stat().st_size / 1e6,
            )
            print(f"{len(lines):>8,} ops  {log_mb:5.1f} MB of log  {median_s:5.2f} s  {peak_mb:4.0f} MB")


if __name__ == "__main__":
    main()
