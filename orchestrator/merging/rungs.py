"""The rungs that need no model: git's merge, the user's rules, the lane's logged edits, and structure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from lanes.files import Contents, File, Globs, Tree
from lanes.merge import edits
from lanes.merge.file import has_grammar, merge_by_structure
from lanes.merge.lines import Favour, merge_lines
from lanes.merge.trees import FileConflict, merge_into
from lanes.tools import CommandRunner
from lanes.workspace import Command
from oplog import Change, MergeRule, Regenerate, Settings, ops
from orchestrator.extensions.api import Strategy
from orchestrator.session import Lane

Resolution = Mapping[str, File | None]


@dataclass
class MergeAttempt:
    """A lane's work merged onto a tree, with the conflicts that are still open."""

    contents: Contents
    onto: Tree
    changes: tuple[Change, ...]
    open: list[FileConflict]
    rungs: dict[str, ops.Rung] = field(default_factory=dict)

    @property
    def tree(self) -> Tree:
        return self.onto.apply(self.changes)

    async def put(self, files: Resolution) -> None:
        made = await self.contents.store({path: (self.onto.get(path), file) for path, file in files.items()})
        self.contents.learn(made)
        self.changes = (*(change for change in self.changes if change.path not in files), *made)

    async def settle(self, conflict: FileConflict, rung: ops.Rung, files: Resolution) -> None:
        await self.put(files)
        self.open.remove(conflict)
        self.rungs[conflict.path] = rung

    async def write_markers(self) -> None:
        """Put both sides of each open conflict into its file, between markers, for a lane to resolve."""
        for conflict in self.open:
            if conflict.is_text:
                await self.put({conflict.path: conflict.marked()})


@dataclass(frozen=True)
class Merger:
    contents: Contents
    commands: CommandRunner
    settings: Settings
    strategies: Sequence[tuple[str, Strategy]]
    """Extensions registered these merge functions, each for a glob."""
    reruns: Callable[[Lane], bool]
    """This is true of a lane that resolves a conflict by doing its work again on the newer tree."""

    async def attempt(self, lane: Lane, onto: Tree) -> MergeAttempt:
        """Merge the lane's work onto a tree. Each file that both changed takes the first rung that holds."""
        merged = await merge_into(onto, lane.work.changes(), self.contents, since=lane.merging.start)
        self.contents.learn(merged.changes)
        attempt = MergeAttempt(self.contents, onto, merged.changes, list(merged.file_conflicts))
        for conflict in merged.file_conflicts:
            rule = self.rule_for(conflict.path)
            if isinstance(rule, str) and rule != "manual" and (files := take_side(conflict, rule)):
                await attempt.settle(conflict, "rule", files)
            elif rule is None and (settled := self._by_content(lane, conflict)):
                await attempt.settle(conflict, settled[0], {conflict.path: File(conflict.mode, settled[1])})
        await self._regenerate(lane, attempt)
        return attempt

    def rule_for(self, path: str) -> MergeRule | None:
        return next((rule for glob, rule in self.settings.merge.items() if Globs([glob]).matches(path)), None)

    def _by_content(self, lane: Lane, conflict: FileConflict) -> tuple[ops.Rung, bytes] | None:
        if not (conflict.ours and conflict.theirs):
            return None
        if (content := self._by_strategy(conflict)) is not None:
            return "rule", content
        if self.reruns(lane) or not conflict.is_text:
            return None
        if (content := self._by_replay(lane, conflict)) is not None:
            return "replay", content
        if (content := merge_by_structure(conflict.path, *conflict.versions())) is not None:
            return "structure", content
        return None

    def _by_strategy(self, conflict: FileConflict) -> bytes | None:
        path = conflict.path
        for glob, strategy in self.strategies:
            try:
                if (
                    Globs([glob]).matches(path)
                    and (merged := strategy(path, *conflict.versions())) is not None
                ):
                    return bytes(merged)
            except Exception as error:
                self.commands.notify(f"The merge strategy {strategy.__name__} failed on {path}: {error!r}")
        return None

    def _by_replay(self, lane: Lane, conflict: FileConflict) -> bytes | None:
        base, ours, theirs = conflict.versions()
        rewrites = conflict.base and edits.logged_edits(
            lane.log, conflict.their_path, base, theirs, self.contents
        )
        if not rewrites:
            return None
        marked = conflict.marked().content
        # Where the language is known, the structural merge is the better judge of two additions.
        if edits.both_sides_add_same_key(marked) or (
            edits.both_sides_insert(marked) and has_grammar(conflict.path)
        ):
            return None
        return edits.replay(rewrites, ours)

    async def _regenerate(self, lane: Lane, attempt: MergeAttempt) -> None:
        """Run each rule's command on the merged tree, which holds our version of the conflicting files."""
        rules = {
            each: rule for each in attempt.open if isinstance(rule := self.rule_for(each.path), Regenerate)
        }
        if len(rules) < len(attempt.open):
            return  # Another open conflict may be in a file that the commands read.
        for rule in dict.fromkeys(rules.values()):
            runner, tree = f"{lane.id}-merge", attempt.tree
            done = await self.commands.run(runner, tree, Command(rule.run, self.settings.command_timeout_s))
            await self.commands.workspace.release(runner)
            if done.status != 0 or done.objection:
                self.commands.notify(f"The merge rule `{rule.run}` failed:\n{done.output}")
                continue
            self.contents.learn(done.changes)
            made = tree.apply(done.changes)
            for conflict in (each for each in rules if rules[each] == rule):
                entry = made.get(conflict.path)
                await attempt.settle(
                    conflict, "rule", {conflict.path: self.contents.file(entry) if entry else None}
                )


def take_side(conflict: FileConflict, side: Favour) -> Resolution | None:
    """Take that side's lines where they conflict, or its whole file if there are no lines to compare."""
    if conflict.is_text and conflict.ours and conflict.theirs:
        merged = merge_lines(conflict.path, *conflict.versions(), favour=side)
        return {conflict.path: File(conflict.mode, merged.content)}
    if side == "union":
        return None
    if side == "ours":
        return {conflict.path: conflict.ours}
    return {conflict.path: conflict.theirs, **dict.fromkeys(conflict.displaces)}
