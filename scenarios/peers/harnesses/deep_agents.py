"""LangChain's deepagents, checkpointed to SQLite. Its subagents share the working tree."""

from pathlib import Path

from .. import workload
from ..completions import MODEL
from ..install import describe, from_pypi
from ..script import Call
from ..workload import Workload
from .base import DRIVERS, Harness, Launch, Site

PINS = {
    "deepagents": "0.7.32",
    "langchain": "1.7.1",
    "langchain-core": "1.9.8",
    "langchain-openai": "1.8.11",
    "langgraph": "1.3.6",
    "langgraph-checkpoint-sqlite": "3.2.0",
    "openai": "3.77.0",
}


class DeepAgents(Harness):
    name = "deepagents"

    @property
    def _venv(self) -> Path:
        return self.setup.work / "deepagents"

    def install(self) -> str:
        from_pypi(self._venv, PINS)
        return describe(PINS)

    def configure(self, site: Site, work: Workload, url: str) -> Launch:
        database = site.home / "checkpoints.sqlite"
        return Launch(
            [self._venv / "bin/python", DRIVERS / "deep_agent.py", url, MODEL, database, work.prompt],
            {"LANGSMITH_TRACING": "false"},
        )

    def delegate(self, work: Workload) -> list[Call]:
        return [
            Call("task", {"description": workload.task(worker), "subagent_type": "general-purpose"})
            for worker in work.workers
        ]

    def read(self, path: str) -> Call:
        # Its default of 100 lines would read half of the file.
        return Call("read_file", {"file_path": f"/{path}", "limit": workload.LINES})

    def edit(self, path: str, old: str, new: str) -> Call:
        return Call("edit_file", {"file_path": f"/{path}", "old_string": old, "new_string": new})
