"""This module describes HEAD as a checkout would write it, reusing the job's base so as to check out few files."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from lanes.files import Listing, SecretFiles, TooLarge, read_file
from lanes.git import Repository
from lanes.git.snapshot import list_commit
from oplog import Entry, content_id
from orchestrator.delivery.branch.staging import ATTRIBUTES, StagingArea, rules_in
from orchestrator.session import Job


class Head:
    def __init__(self, repository: Repository, commit: str | None, job: Job, staging: StagingArea) -> None:
        self._repository = repository
        self._commit = commit
        self._job = job
        self.files = list_commit(repository, commit)
        """These are the files as they are committed."""
        self.rules = rules_in(self.files, ATTRIBUTES)
        self.submodules = set(self._gitlinks())
        base = job.base.files
        differing = {path: entry for path, entry in self.files.items() if entry != base.get(path)}
        self.hidden = self._kept_from_bases([path for path in differing if path not in base])
        """No base would have these files, so the tree to check lacks them too."""
        differing = {path: entry for path, entry in differing.items() if path not in self.hidden}
        converted = [path for path in staging.converted_on_checkout(self.rules, differing) if path in base]
        reused = {
            path: Entry(differing.pop(path).mode, base[path].oid) for path in self._clean(converted, staging)
        }
        self.checkout: Listing = {**self.files, **reused, **staging.check_out(self.rules, differing)}
        """These are the files in their working-tree form."""

    @cached_property
    def content_ids(self) -> set[str]:
        return {entry.oid for files in (self.files, self.checkout) for entry in files.values()}

    def _gitlinks(self) -> Iterator[str]:
        # With -d, git lists only directories and submodules.
        for record in (
            self._repository.records("ls-tree", "-r", "-d", "-z", self._commit) if self._commit else ()
        ):
            if record.startswith("160000 "):
                yield record.partition("\t")[2]

    def _kept_from_bases(self, paths: list[str]) -> set[str]:
        """Pick the files that are secret, outside a sparse checkout, unreadable or left out by the job."""
        if not paths:
            return set()
        secrets = SecretFiles(self._job.settings.sandbox.expose)
        skipped = {
            record[2:] for record in self._repository.records("ls-files", "-z", "-t") if record[0] == "S"
        }
        skipped.update(self._job.started.base.without)

        def is_hidden(path: str) -> bool:
            if path in skipped or secrets.hides(path, committed=True):
                return True
            with suppress(TooLarge, PermissionError):
                read_file(self._repository.root, path)
                return False
            return True

        return set(filter(is_hidden, paths))

    def _clean(self, paths: list[str], staging: StagingArea) -> Iterator[str]:
        """Yield the paths that git knows to be unchanged from HEAD, and that are on disk as the base has them."""
        if not paths or not self._commit:
            return
        diff = (
            "diff-index",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=all",
            self._commit,
            "--",
        )
        doubtful = set(self._repository.records(*staging.unfiltered(), *diff))
        # A tag other than H marks a file that git does not look at.
        doubtful.update(
            record[2:] for record in self._repository.records("ls-files", "-z", "-v") if record[0] != "H"
        )
        for path in paths:
            with suppress(TooLarge, PermissionError):
                file = None if path in doubtful else read_file(self._repository.root, path)
                if file and content_id(file.content) == self._job.base.files[path].oid:
                    yield path
