"""The rungs between git's merge and a model: the user's rules, the lane's edits, and structure."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lanes.agent.state import LaneState
from lanes.files.globs import Globs
from lanes.files.tree import File, Tree
from lanes.merge import edits
from lanes.merge.file import has_grammar, merge_by_structure
from lanes.merge.lines import Favour, merge_lines
from lanes.merge.trees import FileConflict, merge_into
from lanes.runtime import Runtime
from lanes.tools.commands import run_command
from lanes.workspace import Command
from oplog import Change, ops
from oplog.settings import MergeRule, Regenerate
from orchestrator.state import Lane

Settlement = Mapping[str, File | None]


@dataclass
class Climb:
    """A lane's work against a tree, as far as it has been settled."""

    onto: Tree
    changes: tuple[Change, ...]
    open: list[FileConflict]
    rungs: dict[str, ops.Rung] = field(default_factory=dict)

    async def put(self, files: Settlement, runtime: Runtime) -> None:
        made = await runtime.contents.store(
            {path: (self.onto.get(path), file) for path, file in files.items()}
        )
        runtime.contents.learn(made)
        self.changes = (*(change for change in self.changes if change.path not in files), *made)

    async def settle(
        self, clash: FileConflict, rung: ops.Rung | None, files: Settlement, runtime: Runtime
    ) -> None:
        await self.put(files, runtime)
        self.open.remove(clash)
        if rung:
            self.rungs[clash.path] = rung


async def climb(runtime: Runtime, lane: Lane, onto: Tree) -> Climb:
    """For each file that both sides changed, the first rung that holds."""
    merged = await merge_into(onto, lane.work.changes(), runtime.contents, since=lane.start)
    runtime.contents.learn(merged.changes)
    reached = Climb(onto, merged.changes, list(merged.file_conflicts))
    for clash in merged.file_conflicts:
        rule = rule_for(runtime, clash.path)
        if isinstance(rule, str) and rule != "manual" and (files := take(clash, rule)):
            await reached.settle(clash, "rule", files, runtime)
        elif rule is None and (content := _by_strategy(runtime, clash)) is not None:
            await reached.settle(clash, "rule", {clash.path: File(clash.mode, content)}, runtime)
        elif rule is None and not lane.spec.run and clash.is_text and clash.ours and clash.theirs:
            if (content := _replayed(runtime, lane, clash)) is not None:
                await reached.settle(clash, "replay", {clash.path: File(clash.mode, content)}, runtime)
            elif (content := merge_by_structure(clash.path, *clash.versions())) is not None:
                await reached.settle(clash, "structure", {clash.path: File(clash.mode, content)}, runtime)
    await _regenerate(runtime, lane, reached)
    return reached


def rule_for(runtime: Runtime, path: str) -> MergeRule | None:
    return next((rule for glob, rule in runtime.settings.merge.items() if Globs([glob]).matches(path)), None)


def take(clash: FileConflict, side: Favour) -> Settlement | None:
    """That side's lines where they conflict, or its whole file where there are no lines to compare."""
    if clash.is_text and clash.ours and clash.theirs:
        return {clash.path: File(clash.mode, merge_lines(clash.path, *clash.versions(), favour=side).content)}
    if side == "union":
        return None
    return (
        {clash.path: clash.ours}
        if side == "ours"
        else {clash.path: clash.theirs, **dict.fromkeys(clash.displaces)}
    )


def _by_strategy(runtime: Runtime, clash: FileConflict) -> bytes | None:
    for glob, strategy in runtime.strategies if clash.ours and clash.theirs else ():
        try:
            merged = strategy(clash.path, *clash.versions()) if Globs([glob]).matches(clash.path) else None
            if merged is not None:
                return bytes(merged)
        except Exception as error:
            runtime.on_notice(f"The merge strategy {strategy.__name__} failed on {clash.path}: {error!r}")
    return None


def _replayed(runtime: Runtime, lane: Lane, clash: FileConflict) -> bytes | None:
    base, ours, theirs = clash.versions()
    rewrites = (
        edits.logged_edits(lane.log, clash.their_path, base, theirs, runtime.contents) if clash.base else None
    )
    if not rewrites:
        return None
    marked = clash.marked().content
    # Where the language is known, structure is the better judge of two additions.
    if edits.both_sides_add_same_key(marked) or (edits.both_sides_insert(marked) and has_grammar(clash.path)):
        return None
    return edits.replay(rewrites, ours)


async def _regenerate(runtime: Runtime, lane: Lane, reached: Climb) -> None:
    """Run each rule's command on the merged tree, which holds our version of the files that it is to make."""
    rules = {
        clash: rule for clash in reached.open if isinstance(rule := rule_for(runtime, clash.path), Regenerate)
    }
    if len(rules) < len(reached.open):
        return  # What they are made from may be among the open files.
    for rule in dict.fromkeys(rules.values()):
        place = LaneState(id=f"{lane.id}-merge", tree=reached.onto.apply(reached.changes))
        done = await run_command(
            runtime, place, Command(rule.run, runtime.settings.command_timeout_s), repeatable=True
        )
        await runtime.workspace.release(place.id)
        if done.status != 0 or done.objection:
            runtime.on_notice(f"The merge rule `{rule.run}` failed:\n{done.output}")
            continue
        runtime.contents.learn(done.changes)
        made = place.tree.apply(done.changes)
        for clash in (clash for clash in rules if rules[clash] == rule):
            entry = made.get(clash.path)
            await reached.settle(
                clash, "rule", {clash.path: runtime.contents.file(entry) if entry else None}, runtime
            )
