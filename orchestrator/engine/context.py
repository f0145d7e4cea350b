"""Putting together the services that a running job's lanes share."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from lanes.agent.calls import ToolRunner
from lanes.agent.client import ModelClient
from lanes.agent.loop import Agent
from lanes.files import SecretFiles
from lanes.git.ignored import IgnoredFiles
from lanes.tools import CommandRunner, FileAccess, Tool
from oplog import Settings
from orchestrator.config.providers import stored_keys
from orchestrator.engine.budgeted_model import BudgetedModel
from orchestrator.engine.checks import Checks
from orchestrator.engine.compaction import Compactor
from orchestrator.engine.hooks import JobHooks
from orchestrator.engine.pausing import Pauser
from orchestrator.engine.permissions import JobPolicy, Permissions
from orchestrator.extensions.loading import LoadedExtensions
from orchestrator.merging.rungs import Merger
from orchestrator.session import Lane
from orchestrator.session.writer import Session


@dataclass(frozen=True)
class JobContext:
    session: Session
    pauser: Pauser
    models: BudgetedModel
    agent: Agent
    commands: CommandRunner
    compactor: Compactor
    checks: Checks
    merger: Merger

    def add_tools(self, tools: Iterable[Tool[Any]]) -> None:
        """Make tools callable, but only those in the logged preamble, whatever this version would offer."""
        offered = {spec.name for spec in self.session.state.preamble.tools}
        self.agent.tools.tools.update(
            (each.signature.name, each) for each in tools if each.signature.name in offered
        )


@asynccontextmanager
async def open_context(
    session: Session,
    policy: JobPolicy,
    extensions: LoadedExtensions,
    reruns: Callable[[Lane], bool],
    providers: Settings | None,
) -> AsyncIterator[JobContext]:
    """If `providers` is given, requests go to its servers, and not to those in the job's logged settings."""
    job, repository, contents = session.state.job, session.project.repository, session.contents
    settings, permissions, pauser = job.settings, Permissions(session, policy), Pauser()
    async with (
        session.world.open_models(providers or settings, keys=stored_keys()) as remote,
        session.world.open_workspace(repository, contents, job.started.base, job.base, settings) as workspace,
    ):
        ignored = IgnoredFiles(repository, SecretFiles(settings.sandbox.expose))
        files = FileAccess(contents, ignored, session.redact, permissions.objection)
        # Many lanes run into the same problem, and the cache tells the user of it only once.
        commands = CommandRunner(
            workspace, files, session, permissions.permit, cache(session.observer.on_notice)
        )
        tools = ToolRunner(JobHooks(session, extensions, policy.interactive), commands, settings)
        models = BudgetedModel(session, remote, pauser)
        client = ModelClient(session, models, session.state.preamble)
        yield JobContext(
            session,
            pauser,
            models,
            Agent(client, tools, settings, session.observer.on_text),
            commands,
            Compactor(client, settings),
            Checks(session, commands, enabled=policy.runs_check),
            Merger(contents, commands, settings, extensions.strategies, reruns),
        )
