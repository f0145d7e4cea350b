"""Blame finds the op that wrote each line of a file, through commands, renames and merges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from lanes.files import is_binary, read_file
from lanes.files.diff import traced_back
from lanes.merge.renames import Renames
from oplog import Change, Op, UserError, listed, ops
from orchestrator.session import Project, SessionRecord, changes_in
from orchestrator.views.text import Styled

RENAME_CANDIDATES_MAX = 20


@dataclass(eq=False)
class Version:
    oid: str
    op: Op | None = None
    """This op made the version. It is `None` if the session began with the version."""
    sources: Sequence["Version"] = ()


class VersionGraph:
    """The graph holds every version of every file that a session made, and the versions that each came from."""

    def __init__(self, record: SessionRecord, log: Sequence[Op]) -> None:
        self.record = record
        self._latest: dict[tuple[str, str], Version] = {}
        self._own = defaultdict[str, dict[str, Version]](dict)
        """Each lane has its own version of a path, since two lanes may reach equal content by different ops."""
        self._deletions = defaultdict[str, dict[str, Change]](dict)
        self.merged: dict[str, Version] = {}
        """This maps each path to its last version in the parent's tree."""
        for op in log:
            if not isinstance(op, ops.Applying) and (changes := changes_in(op)):
                self._add(op, changes, in_parent_tree=op.lane == log[0].lane or isinstance(op, ops.Merged))

    def is_applied(self, path: str) -> bool:
        return all(change.path != path for change in self.record.state.job.undelivered())

    def authors(self, path: str, content: bytes) -> dict[int, Op]:
        """Map line numbers to the ops that wrote them. `content` is the path's merged version, or a later edit of it."""
        read, version = self.record.contents.read, self.merged[path]
        count = len(content.removesuffix(b"\n").split(b"\n")) if content else 0
        authors: dict[int, Op] = {}
        # Each item is a version and, for each of its lines, that line's number in `content` if it still lacks an author.
        pending = [(version, traced_back([*range(1, count + 1)], content, read(version.oid))[0])]
        while pending:
            version, sought = pending.pop()
            for source in version.sources if any(sought) else ():
                passed, sought = traced_back(sought, read(version.oid), read(source.oid))
                pending.append((source, passed))
            if version.op:
                authors.update(dict.fromkeys(filter(None, sought), version.op))
        return authors

    def _add(self, op: Op, changes: Sequence[Change], *, in_parent_tree: bool) -> None:
        self._deletions[op.lane].update((change.path, change) for change in changes if change.after is None)
        # Forks and merges carry content that other ops wrote, so they make a version only if the content is new.
        merging = not isinstance(op, ops.Performed | ops.Ran)
        for change in changes:
            if change.after:
                known = self._find(op.lane, change.path, change.after.oid) if merging else None
                version = known or Version(change.after.oid, op, self._sources(op.lane, change, merging))
                self._own[op.lane][change.path] = self._latest[change.path, version.oid] = version
                if in_parent_tree:
                    self.merged[change.path] = version

    def _sources(self, lane: str, change: Change, merging: bool) -> list[Version]:
        sources, own = [], self._own[lane]
        origin = change if change.before else self._renamed_from(lane, change)
        if origin and origin.before:
            sources.append(self._find(lane, origin.path, origin.before.oid) or Version(origin.before.oid))
        if merging:
            # A merged file also comes from the lane's own version. If the lane has none at this path,
            # another lane renamed the file, so try some of the files that this lane changed.
            sources += (
                [own[change.path]] if change.path in own else list(own.values())[:RENAME_CANDIDATES_MAX]
            )
        return sources

    def _renamed_from(self, lane: str, addition: Change) -> Change | None:
        """Find the deletion, by the same op or an earlier one, that makes a rename together with `addition`."""
        deletions = [each for each in self._deletions[lane].values() if each.before]
        renames = Renames(lambda: [*deletions, addition], self.record.contents)
        return next((each for each in reversed(deletions[-200:]) if renames.target(each.path)), None)

    def _find(self, lane: str, path: str, oid: str) -> Version | None:
        own = self._own[lane].get(path)
        return own if own and own.oid == oid else self._latest.get((path, oid))


def reasoning_before(record: SessionRecord, op: Op) -> str:
    """Return what the lane last thought or said before `op`."""
    log = record.state.lanes[op.lane].log
    place = next(index for index, each in enumerate(log) if each is op)
    for each in reversed(log[:place]):
        if isinstance(each, ops.Replied) and (each.reply.reasoning or each.reply.text):
            return "\n\n".join(filter(None, (each.reply.reasoning, each.reply.text)))
        if isinstance(each, ops.Started) or (isinstance(each, ops.Forked) and not each.moved):
            break
    return ""


@dataclass(frozen=True)
class BlameLine:
    line: int
    text: str
    op: str | None = None
    lane: str | None = None
    name: str | None = None
    """This is the lane's name."""
    session: str | None = None
    reasoning: str | None = None


@dataclass(frozen=True)
class Blame:
    session: str
    applied: bool
    lines: list[BlameLine]


def blame_file(project: Project, path: str, session: str | None, only_line: int | None) -> Blame:
    """Blame the user's own file if the result was applied, so that line numbers match their editor's."""
    graphs = _sessions_that_wrote(project, path, session)
    if (newest := next(graphs, None)) is None:
        who = f"Session {session} has not" if session else "No session has"
        raise UserError(f"{who} written {path}.", hint="`pi lanes diff LANE` shows work that has not merged.")
    on_disk = read_file(project.repository.root, path) if newest.is_applied(path) else None
    content = on_disk.content if on_disk else newest.record.contents.read(newest.merged[path].oid)
    if is_binary(content):
        hint = f"`pi log --file {path}` shows what changed it."
        raise UserError(f"{path} is a binary file, and has no lines.", hint=hint)
    texts = content.decode(errors="replace").removesuffix("\n").split("\n") if content else []
    lines = {
        number: BlameLine(number, text.removesuffix("\r"))
        for number, text in enumerate(texts, 1)
        if only_line in (None, number)
    }
    if only_line and not lines:
        raise UserError(f"{path} has no line {only_line}.", hint="Drop --line to see them all.")
    for graph in chain([newest], (each for each in graphs if each.is_applied(path))):
        state = graph.record.state
        for number, op in graph.authors(path, content).items():
            if (line := lines.get(number)) and not line.op:
                why = reasoning_before(graph.record, op) if only_line else None
                name = state.lanes[op.lane].name
                lines[number] = BlameLine(number, line.text, op.id, op.lane, name, state.id, why)
        if all(line.op for line in lines.values()):
            break
    return Blame(newest.record.state.id, on_disk is not None, list(lines.values()))


def format_blame(blame: Blame) -> Iterator[str]:
    earlier = sorted({line.session for line in blame.lines if line.session} - {blame.session})
    elsewhere = "" if blame.applied else ", whose version is not in your files"
    after = f", after {listed(earlier)}" if earlier else ""
    yield Styled(f"Session {blame.session}{elsewhere}{after}", "bold")
    width = max((len(line.name or "") for line in blame.lines), default=0)
    for line in blame.lines:
        row = f"{line.op or '':12}  {line.name or '':{width}}  {line.line:>4}  {line.text}"
        yield row if line.op else Styled(row, "dim")
        if line.reasoning is not None:
            yield f"\n{line.reasoning or 'The lane said nothing before this op.'}"


def _sessions_that_wrote(project: Project, path: str, session: str | None) -> Iterator[VersionGraph]:
    """Yield the graph of each session that wrote `path`, newest first."""
    for name in [project.store.find_session(session)] if session else project.store.sessions():
        record = SessionRecord(project, name)
        log = record.catch_up()
        if any(path in job.work.paths() for job in record.state.jobs):
            graph = VersionGraph(record, log)
            if path in graph.merged:
                yield graph
