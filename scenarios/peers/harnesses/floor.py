"""The least that a durable harness on trio and httpx could do."""

import sys
from importlib.metadata import version

from .. import workload
from ..script import Call
from ..workload import Workload
from .base import DRIVERS, Harness, Launch, Site


class Floor(Harness):
    name = "floor"

    def install(self) -> str:
        return f"trio {version('trio')}, httpx {version('httpx')}"

    def configure(self, site: Site, work: Workload, url: str) -> Launch:
        log = site.home / "log.jsonl"
        return Launch([sys.executable, DRIVERS / "bare_loop.py", url, log, str(work.jobs), work.prompt])

    def delegate(self, work: Workload) -> list[Call]:
        return [Call("fanout", {"tasks": [workload.task(worker) for worker in work.workers]})]
