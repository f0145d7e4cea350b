"""`pi run --task-file`: steps that a person wrote take the place of the model."""

from pathlib import Path

from lanes.tools import BASIC_TOOLS
from orchestrator.engine import JobKind, JobPolicy, JobRequest, JobSetup, LaneDriver, StartFields, prompts
from orchestrator.engine.drivers.steps import StepsDriver
from orchestrator.extensions.task_files import read_task_file
from orchestrator.session import Job


class TaskFileJob(JobKind[Path]):
    """`request.options` is the path of the task file."""

    policy = JobPolicy(user_wrote_commands=True)

    def validate(self, request: JobRequest[Path]) -> None:
        """A task file needs no model."""

    def orientation(self, request: JobRequest[Path], setup: JobSetup) -> list[str]:
        return prompts.orientation(None, request.project.repository.prefix)

    def start(self, request: JobRequest[Path], setup: JobSetup) -> StartFields:
        tools = {tool.signature.name: tool for tool in (*BASIC_TOOLS, *setup.extensions.tools)}
        steps = read_task_file(request.options, tools).steps
        return {**super().start(request, setup), "job": "run", "steps": steps}

    def parent_driver(self, job: Job) -> LaneDriver:
        return StepsDriver()
