"""Everything outside the process that a running job depends on."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lanes.models import Model, open_models
from lanes.workspace import Workspace, open_workspace
from oplog import Reader
from oplog.disk import sync_files
from oplog.writer import LogSink, open_log_file, utc_now
from orchestrator.session import steering


@dataclass(frozen=True)
class World:
    """A simulation replaces these fields and nothing else. Durations come from trio's own clock."""

    now: Callable[[], datetime] = utc_now
    open_log: Callable[[Reader], AbstractContextManager[LogSink]] = open_log_file
    sync_files: Callable[[Collection[Path]], None] = sync_files
    open_models: Callable[..., AbstractAsyncContextManager[Model]] = open_models
    open_workspace: Callable[..., AbstractAsyncContextManager[Workspace]] = open_workspace
    listen: Callable[[Path, steering.Accept], Awaitable[None]] = steering.listen


REAL_WORLD = World()
