"""Putting together what a job's lanes work with."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from lanes.files.secrets import SecretFiles
from lanes.git.ignored import IgnoredFiles
from lanes.models import Model
from lanes.runtime import Runtime
from lanes.tools import BASIC_TOOLS, Tool
from lanes.workspace import Workspace
from orchestrator.permissions import Permissions
from orchestrator.session import Session
from orchestrator.supervisor import Supervisor


def equip(
    session: Session, model: Model, workspace: Workspace, more_tools: Iterable[Tool[Any]] = ()
) -> Runtime:
    """The prompt, the tools and the permissions are the logged ones, whatever this version would choose."""
    state, permissions = session.state, Permissions(session)
    offered = {spec.name for spec in state.preamble.tools}
    return Runtime(
        journal=session,
        supervisor=Supervisor(session),
        settings=state.job.settings,
        preamble=state.preamble,
        model=model,
        tools={
            tool.signature.name: tool
            for tool in (*BASIC_TOOLS, *more_tools, *session.addons.tools)
            if tool.signature.name in offered
        },
        strategies=session.addons.strategies,
        contents=session.contents,
        ignored=IgnoredFiles(session.project.repository, SecretFiles(state.job.settings.sandbox.expose)),
        workspace=workspace,
        redact=session.redact,
        objection=permissions.objection,
        permit=permissions.for_command,
        on_notice=cache(session.observer.on_notice),
        on_text=session.observer.on_text,
    )
