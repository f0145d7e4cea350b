"""A project's sessions, read from their logs."""

import gc
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from lanes.files.contents import Contents
from lanes.files.tree import Base
from lanes.git.repository import Repository
from lanes.git.snapshot import load_base
from oplog import Change, Op, PiError, Snapshot, Store, UserError, ops
from oplog.store import only
from orchestrator.state import Lane, LaneStatus, SessionState

FOLLOW_S = 0.1

SessionStatus = Literal["running", "done", "incomplete", "paused", "crashed"]


def changes_in(op: Op) -> tuple[Change, ...]:
    """Every change that an op holds, in any of its fields."""
    match op:
        case ops.Replied():
            return ()
        case ops.Forked():
            return op.inherited + op.changes
        case ops.Applying():
            return op.changes + op.writes
        case _:
            return op.__dict__.get("changes") or ()


@contextmanager
def without_collecting() -> Iterator[None]:
    """A log is millions of objects that all stay. Searching them for cycles would triple the time to read it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > 100_000 and not gc.get_freeze_count():
            # Together, these move them to the oldest generation without a look at any.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


class Project:
    """The repository that holds `directory`, and its sessions."""

    def __init__(self, directory: Path | str = ".") -> None:
        self.directory = Path(directory).resolve()
        self.repository = Repository.discover(self.directory)
        self.store = Store(self.repository.sessions_dir)

    def locate(self, path: Path | str) -> Path:
        """A path that the user typed. Its last part may be a link, and stays one."""
        place = Path(os.path.normpath(self.directory / path))
        return place.parent.resolve() / place.name

    def name_of(self, path: Path) -> str:
        if os.path.isabs(name := self.logged_name(path)):
            raise UserError(
                f"{path} is outside the repository.", hint=f"Name a path in {self.repository.root}."
            )
        return name

    def logged_name(self, path: Path | str) -> str:
        """Relative to the root where it can be, so that a log does not depend on where the repository is."""
        place = self.locate(path)
        return str(
            place.relative_to(self.repository.root) if place.is_relative_to(self.repository.root) else place
        )

    def shown(self, logged_name: str) -> str:
        """As the user would type it."""
        return (
            logged_name
            if os.path.isabs(logged_name)
            else os.path.relpath(self.repository.root / logged_name, self.directory)
        )

    def read(self, session: str | None = None) -> "Record":
        """The session whose ID begins with `session`, or the newest, as it stands now."""
        record = Record(self, self.store.find_session(session))
        record.catch_up()
        return record

    def read_all(self, kind: "type[Record] | None" = None) -> Iterator["Record"]:
        """Newest first. A session that cannot be read whole comes as far as it can, with its `damage`."""
        for session in self.store.sessions():
            record = (kind or Record)(self, session)
            try:
                record.catch_up()
            except PiError as damage:
                record.damage = damage
            yield record


class Record:
    """One session: the fold of its log so far, and the contents that it refers to."""

    def __init__(self, project: Project, session: str) -> None:
        self.project = project
        self.reader = project.store.read(session)
        self.contents = Contents(project.repository.objects_dir, project.store.blobs)
        self.state = SessionState(session, self._base)
        self.bases: dict[str, Base] = {}
        self.running = False
        self.damage: PiError | None = None

    def catch_up(self) -> list[Op]:
        # Asked first: a session that ends between the two looks must not seem to have crashed.
        self.running = self.project.store.is_running(self.state.id)
        with without_collecting():
            return [self.fold(op) for op in self.project.store.with_origins(self.reader)]

    def follow(self, until: Callable[[], bool] = lambda: False) -> Iterator[Op]:
        """The ops as they are logged, for as long as the session runs."""
        yield from self.catch_up()
        while self.running and not until():
            time.sleep(FOLLOW_S)
            yield from self.catch_up()

    def fold(self, op: Op) -> Op:
        self.contents.learn(changes_in(op))
        self.state.fold(op)
        return op

    def _base(self, snapshot: Snapshot) -> Base:
        return self.bases.setdefault(
            snapshot.id, load_base(self.project.repository, self.project.store.blobs, snapshot)
        )

    def final_check(self) -> ops.Checked | None:
        """The job's check, if it has run on the tree as it now is."""
        job, parent = self.state.job, self.state.parent
        return parent.checks.get((job.check, parent.tree.id)) if job.check and parent.checks else None

    def succeeded(self) -> bool:
        """By the evidence: every lane's work is in, the parent has answered, and the check passed."""
        job, ending = self.state.job, self.state.parent.ending
        if ending is None or ending.reason not in ("answered", "planned"):
            return False
        return all(lane.succeeded for lane in job.lanes.values())

    @property
    def status(self) -> SessionStatus:
        job = self.state.job
        if job.finished and not self.state.applying:
            return "done" if self.succeeded() and not job.problem else "incomplete"
        return "running" if self.running else "paused" if job.paused else "crashed"

    def status_of(self, lane: Lane) -> LaneStatus:
        if lane is self.state.parent and lane.status == "waiting" and self.state.job.finished:
            # The parent has no turn in a fold to wait for: its tree is the result.
            return "merged" if self.state.job.work.changes() else "unchanged"
        if lane.status != "running" or (self.running and lane.id in self.state.job.lanes):
            return lane.status
        return "crashed" if self.status == "crashed" else "waiting"

    def find_lane(self, asked: str) -> Lane:
        """By name, the latest job's lanes first, or by a prefix of its ID."""
        current, everyone = self.state.job.lanes.values(), self.state.lanes.values()
        found = (
            [lane for lane in current if lane.name == asked]
            or [lane for lane in everyone if lane.name == asked]
            or [lane for lane in everyone if asked and lane.id.startswith(asked)]
        )
        if not found and not current:
            raise UserError(f"There is no lane {asked!r}.", hint="This session has only the `parent`.")
        labelled = {f"{lane.id} ({lane.name})": lane for lane in found}
        return labelled[only(list(labelled), "lane", asked, [lane.name for lane in current])]
