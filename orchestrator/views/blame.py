"""Which op wrote each line of a file, through commands, renames and merges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from lanes.files import Contents, is_binary, read_file
from lanes.files.diff import traced_back
from lanes.merge.renames import Renames
from oplog import Change, Op, UserError, listed, ops
from orchestrator.session import Project, SessionRecord, changes_in
from orchestrator.views.text import Styled


@dataclass(eq=False)
class Version:
    oid: str
    op: Op | None = None
    """`None` for what the session began with."""
    sources: list["Version"] = field(default_factory=list)


class Lineage:
    """Every version of every file that a session made, and the versions that each came from."""

    def __init__(self, log: Sequence[Op], contents: Contents) -> None:
        self._contents = contents
        self._latest: dict[tuple[str, str], Version] = {}
        self._own: dict[tuple[str, str], Version] = {}
        """By lane and path: two lanes may come to equal content, each by its own ops."""
        self._deleted: dict[tuple[str, str], Change] = {}
        self.merged: dict[str, Version] = {}
        """The last version of each path in the parent's tree."""
        parent = log[0].lane
        for op in log:
            if not isinstance(op, ops.Applying):
                self._take(op, lands=op.lane == parent or isinstance(op, ops.Merged))

    def authors(self, version: Version, content: bytes) -> list[Op | None]:
        """For each line of `content`, which is `version` or a later edit of it."""
        count = len(content.split(b"\n")) - (content[-1:] in b"\n")
        authors: list[Op | None] = [None] * count
        # A version, and for each of its lines the number in `content` of the line whose author is sought there.
        pending = [(version, traced_back([*range(1, count + 1)], content, self._read(version))[0])]
        while pending:
            version, sought = pending.pop()
            for source in version.sources if any(sought) else ():
                passed, sought = traced_back(sought, self._read(version), self._read(source))
                pending.append((source, passed))
            for number in filter(None, sought):
                authors[number - 1] = version.op
        return authors

    def _take(self, op: Op, *, lands: bool) -> None:
        changes = changes_in(op)
        for change in changes:
            if change.after is None:
                self._deleted[op.lane, change.path] = change
        for change in changes:
            if change.after is None:
                continue
            own = self._own.get((op.lane, change.path))
            moved = not isinstance(op, ops.Performed | ops.Ran)
            known = (
                own
                if own and own.oid == change.after.oid
                else self._latest.get((change.path, change.after.oid))
            )
            version = (
                known if moved and known else Version(change.after.oid, op, self._sources(op, change, moved))
            )
            self._own[op.lane, change.path] = self._latest[change.path, version.oid] = version
            if lands:
                self.merged[change.path] = version

    def _sources(self, op: Op, change: Change, merging: bool) -> list[Version]:
        sources = [self._version(op.lane, change.path, change.before.oid)] if change.before else []
        if change.before is None:
            # A file that was renamed, by this op or by a deletion and a write.
            deletions = [each for (lane, _), each in self._deleted.items() if lane == op.lane and each.before]
            renames = Renames(lambda: [*deletions, change], self._contents)
            origin = next((each for each in reversed(deletions[-200:]) if renames.target(each.path)), None)
            sources += (
                [self._version(op.lane, origin.path, origin.before.oid)] if origin and origin.before else []
            )
        if merging:
            own = self._own.get((op.lane, change.path))
            # The other side may have renamed the file that the lane changed.
            sources += (
                [own] if own else [each for (lane, _), each in self._own.items() if lane == op.lane][:20]
            )
        return sources

    def _version(self, lane: str, path: str, oid: str) -> Version:
        own = self._own.get((lane, path))
        return own if own and own.oid == oid else self._latest.get((path, oid)) or Version(oid)

    def _read(self, version: Version) -> bytes:
        return self._contents.read(version.oid)


def reasoning_before(record: SessionRecord, op: Op) -> str:
    """What the lane last thought or said before `op`."""
    log = record.state.lanes[op.lane].log
    place = next(index for index, each in enumerate(log) if each is op)
    for each in reversed(log[:place]):
        if isinstance(each, ops.Replied) and (
            said := "\n\n".join(filter(None, (each.reply.reasoning, each.reply.text)))
        ):
            return said
        if isinstance(each, ops.Started) or (isinstance(each, ops.Forked) and not each.moved):
            break
    return ""


@dataclass(frozen=True)
class Line:
    line: int
    text: str
    op: str | None = None
    lane: str | None = None
    name: str | None = None
    """The lane's."""
    session: str | None = None
    reasoning: str | None = None


@dataclass(frozen=True)
class Writer:
    """A session that wrote the file."""

    record: SessionRecord
    lineage: Lineage
    version: Version
    applied: bool


@dataclass(frozen=True)
class Blamed:
    session: str
    applied: bool
    lines: list[Line]


def blame_file(project: Project, path: str, session: str | None, only_line: int | None) -> Blamed:
    """Of the user's file where the result was applied, so that line numbers are the editor's."""
    writers = _writers(project, path, session)
    if (newest := next(writers, None)) is None:
        who = f"Session {session} has not" if session else "No session has"
        raise UserError(f"{who} written {path}.", hint="`pi lanes diff LANE` shows work that has not merged.")
    on_disk = read_file(project.repository.root, path) if newest.applied else None
    content = on_disk.content if on_disk else newest.record.contents.read(newest.version.oid)
    if is_binary(content):
        hint = f"`pi log --file {path}` shows what changed it."
        raise UserError(f"{path} is a binary file, and has no lines.", hint=hint)
    texts = content.decode(errors="replace").removesuffix("\n").split("\n") if content else []
    lines = {
        number: Line(number, text.removesuffix("\r"))
        for number, text in enumerate(texts, 1)
        if only_line in (None, number)
    }
    if only_line and not lines:
        raise UserError(f"{path} has no line {only_line}.", hint="Drop --line to see them all.")
    for writer in chain([newest], (each for each in writers if each.applied)):
        state = writer.record.state
        for number, op in enumerate(writer.lineage.authors(writer.version, content), 1):
            if op and number in lines and not lines[number].op:
                why = reasoning_before(writer.record, op) if only_line else None
                lines[number] = Line(
                    number, lines[number].text, op.id, op.lane, state.lanes[op.lane].name, state.id, why
                )
        if all(line.op for line in lines.values()):
            break
    return Blamed(newest.record.state.id, on_disk is not None, list(lines.values()))


def lay_out(blamed: Blamed) -> Iterator[str]:
    earlier = sorted({line.session for line in blamed.lines if line.session} - {blamed.session})
    elsewhere = "" if blamed.applied else ", whose version is not in your files"
    yield Styled(
        f"Session {blamed.session}{elsewhere}{f', after {listed(earlier)}' if earlier else ''}", "bold"
    )
    width = max((len(line.name or "") for line in blamed.lines), default=0)
    for line in blamed.lines:
        row = f"{line.op or '':12}  {line.name or '':{width}}  {line.line:>4}  {line.text}"
        yield row if line.op else Styled(row, "dim")
        if line.reasoning is not None:
            yield f"\n{line.reasoning or 'The lane said nothing before this op.'}"


def _writers(project: Project, path: str, session: str | None) -> Iterator[Writer]:
    """The newest first."""
    for name in [project.store.find_session(session)] if session else project.store.sessions():
        record = SessionRecord(project, name)
        log = record.catch_up()
        if any(path in job.work.paths() for job in record.state.jobs):
            lineage = Lineage(log, record.contents)
            if version := lineage.merged.get(path):
                applied = path not in {change.path for change in record.state.job.undelivered()}
                yield Writer(record, lineage, version, applied)
