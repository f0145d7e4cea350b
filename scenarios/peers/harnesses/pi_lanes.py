"""Ours, with its defaults: it logs, syncs, isolates, merges and applies."""

import shutil

from .. import workload
from ..completions import MODEL
from ..install import Unavailable, output
from ..script import Call
from ..workload import Workload
from .base import Harness, Launch, Site


class PiLanes(Harness):
    name = "pi-lanes"

    def install(self) -> str:
        if not shutil.which(self.setup.pi):
            raise Unavailable(f"{self.setup.pi} is not a program; name one with --pi")
        return output(self.setup.pi, "--version")

    def configure(self, site: Site, work: Workload, url: str) -> Launch:
        command = ["plan", "--fanout", "--jobs", str(work.jobs)] if work.lanes else ["run"]
        return Launch(
            [self.setup.pi, *command, "--token-budget", str(10**10), work.prompt],
            {"PI_MODEL": f"openai-chat/{MODEL}", "OPENAI_BASE_URL": url},
            open_files_max=1024,
        )

    def delegate(self, work: Workload) -> list[Call]:
        lanes = [
            {"name": f"part-{worker}", "task": workload.task(worker), "files": [workload.path(worker)]}
            for worker in work.workers
        ]
        return [Call("fanout", {"lanes": lanes})]
