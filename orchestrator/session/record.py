"""A project's sessions, read from their logs."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from lanes.agent.instructions import read_through_link
from lanes.files import Base, Contents, Tree
from lanes.git import Repository
from lanes.git.snapshot import list_commit, load_base
from oplog import Change, Op, PiError, Snapshot, Store, UserError, ops
from oplog.store import single_match
from orchestrator.session.lane import Lane
from orchestrator.session.state import SessionState
from orchestrator.session.status import LaneStatus

FOLLOW_S = 0.1

SessionStatus = Literal["running", "done", "incomplete", "paused", "crashed"]
_RecordType = Callable[["Project", str], "SessionRecord"]


def changes_in(op: Op) -> tuple[Change, ...]:
    """Return every change that an op holds, in any of its fields."""
    match op:
        case ops.Replied() | ops.Reserved():
            return ()
        case ops.Forked():
            return op.inherited + op.changes
        case ops.Applying():
            return op.changes + op.writes
        case _:
            return op.__dict__.get("changes") or ()


class Project:
    """The repository that holds `directory`, and its sessions."""

    def __init__(self, directory: Path | str = ".") -> None:
        self.directory = Path(directory).resolve()
        self.repository = Repository.discover(self.directory)
        self.store = Store(self.repository.sessions_dir)

    def open_contents(self) -> Contents:
        """Return a new reader of file contents. One reader must not be shared between threads."""
        return Contents(self.repository.objects_dir, self.store.blobs)

    def reader_at(self, revision: str) -> Callable[[str], bytes | None]:
        """Return a function that reads the project's files as they are in `revision`."""
        tree = Tree(Base(partial(list_commit, self.repository, self.repository.resolve(revision))))
        return partial(read_through_link, tree, self.open_contents())

    def locate(self, path: Path | str) -> Path:
        """Make absolute a path that the user typed. If its last part is a link, that link is not followed."""
        place = Path(os.path.normpath(self.directory / path))
        return place.parent.resolve() / place.name

    def name_of(self, path: Path) -> str:
        if os.path.isabs(name := self.logged_name(path)):
            raise UserError(
                f"{path} is outside the repository.", hint=f"Name a path in {self.repository.root}."
            )
        return name

    def logged_name(self, path: Path | str) -> str:
        """Name a path relative to the root if possible, so that a log does not depend on where the repository is."""
        place = self.locate(path)
        return str(
            place.relative_to(self.repository.root) if place.is_relative_to(self.repository.root) else place
        )

    def shown(self, logged_name: str) -> str:
        """Return a logged path as the user would type it, relative to their directory."""
        if os.path.isabs(logged_name):
            return logged_name
        return os.path.relpath(self.repository.root / logged_name, self.directory)

    def read(self, session: str | None = None, kind: "_RecordType | None" = None) -> "SessionRecord":
        """Read the session whose ID begins with `session` or, without one, the newest."""
        record = (kind or SessionRecord)(self, self.store.find_session(session))
        record.catch_up()
        return record

    def read_all(self, kind: "_RecordType | None" = None) -> Iterator["SessionRecord"]:
        """Read every session, newest first. A damaged one is read as far as possible, and has its `damage` set."""
        for session in self.store.sessions():
            record = (kind or SessionRecord)(self, session)
            try:
                record.catch_up()
            except PiError as damage:
                record.damage = damage
            yield record


class SessionRecord:
    """One session: the fold of its log so far, and the contents that it refers to."""

    def __init__(self, project: Project, session: str) -> None:
        self.project = project
        self.reader = project.store.read(session)
        self.directory = self.reader.path.parent
        self.contents = project.open_contents()
        self.state = SessionState(session, self._base)
        self.bases: dict[str, Base] = {}
        self.running = False
        self.damage: PiError | None = None

    def catch_up(self) -> list[Op]:
        # The lock is tested before the log is read, or a session that ends in between would seem to have crashed.
        self.running = self.project.store.is_running(self.state.id)
        return [self.fold(op) for op in self.project.store.with_origins(self.read_new_ops())]

    def read_new_ops(self) -> Iterator[Op]:
        return iter(self.reader)

    def follow(self, until: Callable[[], bool] = lambda: False) -> Iterator[Op]:
        """Yield the ops as they are logged, for as long as the session runs."""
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
        """Return the job's check on the result as merged with the user's files or, failing that, on its own."""
        job, parent = self.state.job, self.state.parent
        if not (job.check and (results := parent.checks.results)):
            return None
        return results.get((job.check, job.final_tree or "")) or results.get((job.check, parent.tree.id))

    def succeeded(self) -> bool:
        """True if all the work is in the parent's tree and the parent has answered, which a failed check prevents."""
        job, ending = self.state.job, self.state.parent.ending
        if ending is None or ending.reason not in ("answered", "planned"):
            return False
        return not job.dropped and all(lane.succeeded for lane in job.lanes.values())

    @property
    def status(self) -> SessionStatus:
        job = self.state.job
        if job.finished and not self.state.applying:
            fails_as_merged = job.final_tree and (checked := self.final_check()) and checked.status != 0
            return "done" if self.succeeded() and not (job.problem or fails_as_merged) else "incomplete"
        return "running" if self.running else "paused" if job.paused else "crashed"

    def status_of(self, lane: Lane) -> LaneStatus:
        if lane is self.state.parent and lane.status == "waiting" and self.state.job.finished:
            # The parent has no merge to wait for, since its tree is the result.
            return "merged" if self.state.job.work.changes() else "unchanged"
        if lane.status != "running" or (self.running and lane.id in self.state.job.lanes):
            return lane.status
        return "crashed" if self.status == "crashed" else "waiting"

    def find_lane(self, asked: str) -> Lane:
        """Find a lane by its name, preferring the latest job's lanes, or by a prefix of its ID."""
        current, everyone = self.state.job.lanes.values(), self.state.lanes.values()
        if asked == self.state.parent.name:
            return self.state.parent
        found = (
            [lane for lane in current if lane.name == asked]
            or [lane for lane in everyone if lane.name == asked]
            or [lane for lane in everyone if asked and lane.id.startswith(asked)]
        )
        if not found and not current:
            raise UserError(f"There is no lane {asked!r}.", hint="This session has only the `parent`.")
        labelled = {f"{lane.id} ({lane.name})": lane for lane in found}
        return labelled[single_match(list(labelled), "lane", asked, [lane.name for lane in current])]
