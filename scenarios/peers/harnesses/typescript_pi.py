"""The TypeScript Pi: alone, and with the pi-subagents extension."""

import json
import subprocess
from pathlib import Path
from typing import ClassVar

from .. import workload
from ..completions import MODEL
from ..install import Pins, describe, from_npm, node_version, path_with
from ..script import Call
from ..workload import RunError, Workload
from .base import DRIVERS, Harness, Launch, Site


class Pi(Harness):
    name = "pi"
    pins: ClassVar[Pins] = {"@earendil-works/pi-coding-agent": "1.11.0"}
    extensions: ClassVar[tuple[str, ...]] = ()

    @property
    def _prefix(self) -> Path:
        return self.setup.work / self.name

    def install(self) -> str:
        node = node_version(self.setup.node)
        from_npm(self._prefix, self.pins, self.setup.node)
        return describe({**self.pins, "Node": node})

    def configure(self, site: Site, work: Workload, url: str) -> Launch:
        modules = self._prefix / "node_modules"
        provider = {
            "baseUrl": url,
            "api": "openai-completions",
            "apiKey": "unused",
            "models": [{"id": MODEL}],
        }
        settings = {"packages": [str(modules / name) for name in self.extensions]}
        directory = site.home / ".pi/agent"
        directory.mkdir(parents=True)
        (directory / "models.json").write_text(json.dumps({"providers": {"loopback": provider}}))
        (directory / "settings.json").write_text(json.dumps(settings))
        return Launch(
            [self.setup.node, modules / ".bin/pi", "--model", f"loopback/{MODEL}", "--print", work.prompt],
            {
                "PATH": path_with(self.setup.node),
                "PI_OFFLINE": "1",
                "NODE_COMPILE_CACHE": str(self.setup.cache / "node"),
            },
        )

    def delegate(self, work: Workload) -> list[Call]:
        raise NotImplementedError("Pi alone has no subagents.")


class PiSubagents(Pi):
    name = "pi-subagents"
    pins: ClassVar[Pins] = {**Pi.pins, "pi-subagents": "0.88.1"}
    extensions = ("pi-subagents",)

    def delegate(self, work: Workload) -> list[Call]:
        arguments = {
            "workflow": str(DRIVERS / "fan_out.js"),
            "args": {"tasks": [workload.task(worker) for worker in work.workers]},
            "async": False,
            "options": {"globalConcurrencyLimit": work.jobs},
        }
        return [Call("subagent", arguments)]

    def collect(self, site: Site, env: dict[str, str]) -> None:
        """Each child leaves a patch, and nothing merges them."""
        for patch in site.home.rglob("*.patch"):
            if subprocess.run(["git", "apply", patch], cwd=site.repository, env=env).returncode:
                raise RunError(f"{patch.name} does not apply")
