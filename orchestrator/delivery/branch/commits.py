"""This module works out a branch's commits, and the tree that checking it out would give. It writes nothing to git.

The lanes' changes are merged into HEAD in working-tree form, since encrypted files cannot be merged. Then git
stages each version of each file.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from posixpath import basename, join

from lanes.files import Base, File, Listing, Tree, parents
from lanes.git.snapshot import uncommitted
from lanes.merge.trees import merge_into
from oplog import Change, Entry, NetChanges, content_id, listed
from orchestrator.delivery.branch.head import Head
from orchestrator.delivery.branch.origins import trace_origins
from orchestrator.delivery.branch.private import PrivateFiles
from orchestrator.delivery.branch.staging import ATTRIBUTES, IGNORES, Addition, Rules, StagingArea, rules_in
from orchestrator.delivery.destination import ApplyRefused
from orchestrator.session import Lane, SessionRecord


@dataclass(frozen=True)
class BranchDraft:
    commits: list[tuple[Lane, dict[str, File | None]]]
    """Each commit has its lane and the files that it changes, where `None` means deleted."""
    left_out: list[str]
    tree: Tree
    """A checkout of the branch would give this tree. It has the job's base."""


async def draft_branch(record: SessionRecord, head: str | None) -> BranchDraft:
    with tempfile.TemporaryDirectory(prefix="pi-branch-") as directory:
        staging = StagingArea(record.project.repository, record.contents, Path(directory))
        return await _Drafter(record, head, staging).draft()


@dataclass
class _Step:
    """This is one lane's work, on its way to becoming a commit."""

    lane: Lane
    changes: tuple[Change, ...]
    origins: dict[str, str]
    """This maps each path that the step changes to the path that the file had first."""
    files: dict[str, Entry | None] = field(default_factory=dict)
    """These are the changed files after the merge with HEAD, in working-tree form."""
    conflicts: set[str] = field(default_factory=set)
    rules: Rules = frozenset()
    """These are the `.gitattributes` files of the step's commit."""


class _Drafter:
    def __init__(self, record: SessionRecord, head: str | None, staging: StagingArea) -> None:
        self._job, self._contents, self._staging = record.state.job, record.contents, staging
        self._result, self._base = record.state.parent.tree, record.state.job.base.files
        repository = record.project.repository
        self._head = Head(repository, head, self._job, staging)
        self._dirty = {each.path: each for each in uncommitted(self._contents.blobs, self._job.started.base)}
        self._private = PrivateFiles(repository, self._head, self._base)
        work = [
            (lane, NetChanges(change for _, changes in parts for change in changes).changes())
            for lane, parts in groupby(self._job.contributions, key=lambda part: part[0])
        ]
        origins = trace_origins([changes for _, changes in work], self._contents, self._private)
        self._steps = [_Step(*each, found) for each, found in zip(work, origins, strict=True)]

    async def draft(self) -> BranchDraft:
        merged = await self._merge()
        left_out, ignored = self._leave_out(merged)
        rules = self._assign_rules()
        self._refuse_uncommitted_work(rules)
        files, commits = dict(self._head.files), []
        for lane, staged in self._stage(rules):
            if changed := {path: entry for path, entry in staged.items() if entry != files.get(path)}:
                _update(files, changed)
                read = self._staging.read
                commits.append(
                    (lane, {path: new and File(new.mode, read(new.oid)) for path, new in changed.items()})
                )
        # Ignored files are on the user's disk whichever branch they are on, so the check may see them.
        tree = await self._checkout(files, rules, {path: merged[path] for path in ignored if path in merged})
        return BranchDraft(commits, sorted(left_out), tree)

    async def _merge(self) -> Listing:
        """Merge each step into HEAD, and return the files that result."""
        ours, converted = self._common_form()
        await self._keep([*ours.values(), *converted.values()])
        # The tree starts from the base, so that it knows the files that HEAD lacks to be missing, not ignored.
        tree = self._on_base(ours)
        for step in self._steps:
            changes = [_converted(change, converted) for change in step.changes]
            merged = await merge_into(tree, changes, self._contents)
            self._contents.learn(merged.changes)
            step.files = {change.path: change.after for change in merged.changes}
            step.conflicts = {conflict.path for conflict in merged.conflicts}
            tree = tree.apply(merged.changes)
        return tree.listing()

    def _common_form(self) -> tuple[Listing, dict[tuple[str, Entry], Entry]]:
        """Return HEAD's files, and replacements for the lanes' versions, such that the two can be merged.

        A file that git calls clean can still differ from its checkout, say in its line endings.
        """
        head, ours = self._head, dict(self._head.checkout)
        changes = [change for step in self._steps for change in step.changes]
        paths = {each.path for each in changes if each.path in ours and each.path in self._base}
        paths = {path for path in paths if ours[path] != self._base[path]}
        staged = self._as_added((path, self._base[path]) for path in paths)
        clean = {path for path in paths if staged[path, self._base[path]] == head.files[path]}
        ours.update({path: self._base[path] for path in clean})
        # The rest merge as they are committed, unless adding the result would convert it a second time.
        attributes = self._staging.attributes(head.rules, paths)
        plain = {path for path in paths - clean if not attributes[path].is_encoded}
        ours.update({path: head.files[path] for path in plain})
        versions = ((each.path, entry) for each in changes for entry in (each.before, each.after) if entry)
        return ours, self._as_added(version for version in versions if version[0] in plain)

    def _leave_out(self, merged: Listing) -> tuple[set[str], set[str]]:
        """Take out of the steps what `git add` would pass over. Return those paths, and the ignored ones."""
        head = self._head
        new = {path for step in self._steps for path in step.origins if path not in head.files}
        ignored = self._staging.ignored(self._rules_on_disk(IGNORES, merged, new), new)
        above_submodules = {directory for path in head.submodules for directory in parents(path)}
        own = {each.path for each in self._job.work.changes() if each.before and each.path not in self._base}
        left_out, in_submodules = set[str](), set[str]()
        for step in self._steps:
            for path, origin in step.origins.items():
                if path in head.files:
                    continue
                if path in above_submodules or self._in_submodule(path) or self._in_submodule(origin):
                    in_submodules.add(path)
                # A tracked file stays tracked wherever it moves, and an ignored one stays out.
                was_ignored = origin in own or (path != origin and self._private.get(origin))
                if path in in_submodules or (origin not in head.files and (path in ignored or was_ignored)):
                    left_out.add(path)
                    step.files.pop(path, None)
                    step.conflicts.discard(path)
                else:
                    left_out.discard(path)
        left_out.intersection_update(self._job.work.paths())
        return left_out, (left_out & ignored) - in_submodules

    def _in_submodule(self, path: str) -> bool:
        return bool(self._head.submodules) and not self._head.submodules.isdisjoint((path, *parents(path)))

    def _rules_on_disk(self, name: str, merged: Listing, paths: Iterable[str]) -> Rules:
        """Return the rule files that `git add` would read after an apply, which include the user's uncommitted ones."""
        files = {path: merged[path] for path, _ in rules_in(merged, name)}
        for directory in {"", *(directory for path in paths for directory in parents(path))}:
            path = join(directory, name)
            committed = self._head.files.get(path)
            if path in self._dirty and self._dirty[path].before == committed:
                if entry := self._result.get(path):
                    files[path] = entry
            elif not self._result.knows(path) and (file := self._private.get(path)):
                files[path] = Entry(file.mode, self._staging.remember(file.content))
        return rules_in(files, name)

    def _assign_rules(self) -> Rules:
        """Give each step the `.gitattributes` files of its commit, and return those of the last."""
        rules = self._head.rules
        for step in self._steps:
            if changed := {path: new for path, new in step.files.items() if basename(path) == ATTRIBUTES}:
                files = {path: Entry("file", oid) for path, oid in rules}
                _update(files, changed)
                rules = rules_in(files, ATTRIBUTES)
            step.rules = rules
        return rules

    def _refuse_uncommitted_work(self, rules: Rules) -> None:
        written = [(path, entry) for step in self._steps for path, entry in step.files.items() if entry]
        private = self._private_content({entry.oid for _, entry in written})
        # A file that only an uncommitted rule filters would be committed as plain text.
        paths = {path for path, _ in written}
        on_disk = self._rules_on_disk(ATTRIBUTES, {path: Entry("file", oid) for path, oid in rules}, paths)
        wanted, found = (self._staging.attributes(each, paths) for each in (on_disk, rules))
        exposed = {path for path in paths if wanted[path].is_filtered and not found[path].is_filtered}
        for step in self._steps:
            needing = {
                *step.conflicts,
                *(path for path, new in step.files.items() if new and new.oid in private),
            }
            # Whatever a lane made of an untracked file that it deleted would publish that file.
            gone = (each.path for each in step.changes if not each.after and each.path in self._dirty)
            needing.update(
                path for path in gone if not (self._dirty[path].before or path in self._head.files)
            )
            if not exposed.isdisjoint(step.files):
                needing.update(path for path, _ in on_disk - rules)
            if needing:
                where = listed(sorted(needing))
                raise ApplyRefused(
                    f"Lane {step.lane.name} builds on uncommitted work, or conflicts with HEAD, in {where}.",
                    hint="Commit your work there first, or take the result with plain `pi apply`.",
                )

    def _private_content(self, oids: set[str]) -> set[str]:
        """Pick the contents that are the user's uncommitted work, which committing a copy would publish."""
        public = self._head.content_ids
        oids = oids - public - {content_id(b"")}
        staged = self._as_added(
            (path, each.after) for path, each in self._dirty.items() if each.after and each.after.oid in oids
        )
        return {
            entry.oid
            for (path, entry), new in staged.items()
            if new.oid not in public and new != self._dirty[path].before
        }

    def _stage(self, final_rules: Rules) -> Iterator[tuple[Lane, dict[str, Entry | None]]]:
        """Yield each step's files as they are to be committed."""
        self._restage_under_last_rules()
        last = {path: entry for step in self._steps for path, entry in step.files.items()}
        paths = defaultdict[Rules, set[str]](set, {self._head.rules: set(last), final_rules: set(last)})
        for step in self._steps:
            paths[step.rules].update(step.files)
        filtered = {
            rules: {
                path
                for path, found in self._staging.attributes(rules, asked).items()
                if found.is_filtered and path in last
            }
            for rules, asked in paths.items()
        }
        ever = set[str]().union(*filtered.values())
        protected = {origin for step in self._steps for path, origin in step.origins.items() if path in ever}
        # A file that neither HEAD nor the last commit has may be a copy of any filtered file.
        temporary = {path for path in last if not last[path] and path not in self._head.files}
        if temporary and not ever:
            committed = self._staging.attributes(self._head.rules, self._head.files)
            temporary = temporary if any(each.is_filtered for each in committed.values()) else set()

        def addition(step: _Step, path: str, entry: Entry) -> Addition | None:
            staged = self._head.files.get(path) or self._head.files.get(step.origins[path])
            # One lane may move a file and a later one its rule.
            for rules in step.rules, final_rules:
                if path in filtered[rules]:
                    return Addition(rules, path, entry, staged)
            # No rule filters this version. Unless it is the last, it waits if it may be a filtered file's text.
            if entry != last[path] and (path in temporary or step.origins[path] in protected):
                return None
            return Addition(step.rules, path, entry, staged)

        additions = [
            [each for path, entry in step.files.items() if entry and (each := addition(step, path, entry))]
            for step in self._steps
        ]
        staged = self._staging.add([each for some in additions for each in some])
        for step, some in zip(self._steps, additions, strict=True):
            deleted = dict.fromkeys(path for path, entry in step.files.items() if not entry)
            yield step.lane, {**deleted, **{each.path: staged[each] for each in some}}

    def _restage_under_last_rules(self) -> None:
        """Have the last step that changes the rules add again the files that earlier steps wrote."""
        steps = self._steps
        last = max((n for n in range(1, len(steps)) if steps[n].rules is not steps[n - 1].rules), default=0)
        for earlier in reversed(steps[:last]):
            for path in earlier.files.keys() - steps[last].files.keys():
                steps[last].files[path] = earlier.files[path]
                steps[last].origins[path] = earlier.origins[path]

    async def _checkout(self, files: Listing, rules: Rules, ignored: Listing) -> Tree:
        """Return the committed `files` as a checkout would write them, with the `ignored` files beside them."""
        head = self._head
        stale = {path for step in self._steps for path in step.files}
        if len(every_rules := {rules, head.rules, rules_in(self._base, ATTRIBUTES)}) > 1:
            attributes = [self._staging.attributes(each, files) for each in every_rules]
            stale.update(path for path in files if len({each[path] for each in attributes}) > 1)
        visible = files.keys() - head.hidden
        checkout = {path: head.checkout[path] for path in visible - stale}
        checkout.update(self._staging.check_out(rules, {path: files[path] for path in visible & stale}))
        await self._keep(entry for path, entry in checkout.items() if entry != self._result.get(path))
        return self._on_base({**ignored, **checkout})

    def _as_added(self, versions: Iterable[tuple[str, Entry]]) -> dict[tuple[str, Entry], Entry]:
        """Return what `git add` would make of each version on HEAD."""
        head = self._head
        additions = [Addition(head.rules, path, entry, head.files.get(path)) for path, entry in versions]
        return {(each.path, each.entry): new for each, new in self._staging.add(additions).items()}

    def _on_base(self, files: Listing) -> Tree:
        base = Tree(self._job.base)
        return base.apply(Tree(Base(lambda: files)).changes_since(base))

    async def _keep(self, entries: Iterable[Entry]) -> None:
        """Store the contents that neither git nor the base has, so that the session can read them."""
        stored = {entry.oid for files in (self._base, self._head.files) for entry in files.values()}
        await self._contents.keep(*map(self._staging.read, {entry.oid for entry in entries} - stored))


def _converted(change: Change, versions: dict[tuple[str, Entry], Entry]) -> Change:
    before, after = (
        each and versions.get((change.path, each), each) for each in (change.before, change.after)
    )
    return Change(path=change.path, before=before, after=after) if versions else change


def _update(files: Listing, changed: dict[str, Entry | None]) -> None:
    for path, entry in changed.items():
        if entry:
            files[path] = entry
        else:
            files.pop(path, None)
