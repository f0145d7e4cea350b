"""This module has git convert and ignore files by rules that are not in the user's working tree.

Git runs with the user's config, but on a temporary work tree, index and object store. Each work tree holds only
the files in question and the rule files above them.
"""

import os
import shlex
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, join, splitext
from typing import TYPE_CHECKING, NamedTuple

from lanes.files import Contents, Listing, parents
from lanes.git import GitError, Repository
from lanes.git.repository import git
from oplog import Entry, Mode, content_id, listed
from orchestrator.delivery.destination import ApplyRefused

if TYPE_CHECKING:
    from pygit2 import Odb

ATTRIBUTES, IGNORES = ".gitattributes", ".gitignore"
Rules = frozenset[tuple[str, str]]
"""These are the paths and content IDs of a tree's `.gitattributes` files, or of its `.gitignore` files."""

_ATTRIBUTE_NAMES = ("filter", "working-tree-encoding", "ident", "text", "crlf", "eol")
_OFF = ("", "unset")
_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
# A split index would be written into the user's git directory, and a sparse checkout would skip files.
_SETTINGS = ("core.splitIndex=false", "core.sparseCheckout=false", "core.looseCompression=0")


class Attributes(NamedTuple):
    """These attributes decide how git converts a file. One that is unspecified is empty."""

    filter: str
    encoding: str
    ident: str
    text: str
    crlf: str
    eol: str

    @property
    def is_filtered(self) -> bool:
        return self.filter not in _OFF

    @property
    def is_encoded(self) -> bool:
        """True if adding the committed form of the file would convert it again."""
        return self.is_filtered or self.encoding not in _OFF

    @property
    def rewrites(self) -> bool:
        """True if git may change more than the line endings."""
        return self.is_encoded or self.ident not in _OFF


class Addition(NamedTuple):
    """This is the input of one `git add`."""

    rules: Rules
    path: str
    entry: Entry
    staged: Entry | None
    """The index has this version already. If it has CRLF line endings, `text=auto` converts nothing."""


def rules_in(files: Listing, name: str) -> Rules:
    """Collect the files called `name`. Git does not follow a rule file that is a link."""
    named = (path for path in files if path.endswith(name) and basename(path) == name)
    return frozenset((path, files[path].oid) for path in named if files[path].mode != "link")


class StagingArea:
    def __init__(self, repository: Repository, contents: Contents, directory: Path) -> None:
        self._repository = repository
        self._contents = contents
        self._directory = directory
        self._made: dict[str, bytes] = {}
        self._attributes = defaultdict[Rules, dict[str, Attributes]](dict)
        (directory / "objects/info").mkdir(parents=True)
        (directory / "objects/info/alternates").write_bytes(os.fsencode(repository.objects_dir))

    def read(self, oid: str) -> bytes:
        return self._made[oid] if oid in self._made else self._contents.read(oid)

    def remember(self, content: bytes) -> str:
        """Make `content` readable here, and return its ID."""
        self._made[oid := content_id(content)] = content
        return oid

    def attributes(self, rules: Rules, paths: Iterable[str]) -> Mapping[str, Attributes]:
        """Return the attributes of at least these paths."""
        known = self._attributes[rules]
        if asked := list({path for path in paths if path not in known}):
            with self._work_tree(rules, asked) as root:
                output = self._git(root, "check-attr", "-z", "--stdin", *_ATTRIBUTE_NAMES, records=asked)
            values = ["" if value == "unspecified" else value for value in output[2::3]]
            for n, path in enumerate(asked):
                known[path] = Attributes(*values[n * len(_ATTRIBUTE_NAMES) : (n + 1) * len(_ATTRIBUTE_NAMES)])
        return known

    def ignored(self, rules: Rules, paths: Collection[str]) -> set[str]:
        if not paths:
            return set()
        with self._work_tree(rules, paths) as root:
            asked = (f"./{path}" for path in paths)
            found = self._git(root, "check-ignore", "-z", "--stdin", "--no-index", records=asked, check=False)
        return {path.removeprefix("./") for path in found}

    def add(self, additions: Sequence[Addition]) -> dict[Addition, Entry]:
        """Return the entry that `git add` would stage for each addition."""
        staged = {each: Entry(self._staged_mode(each), each.entry.oid) for each in additions}
        converted = [
            each
            for each, attributes in self._attributes_of(staged).items()
            if staged[each].mode != "link" and (attributes.rewrites or b"\r\n" in self.read(each.entry.oid))
        ]
        placed = self._side_by_side(converted)
        oids = {each: oid for batch in _batches(placed) for each, oid in self._clean(batch).items()}
        for each, place in zip(converted, placed, strict=True):
            staged[each] = Entry(staged[each].mode, oids[place])
        return staged

    def converted_on_checkout(self, rules: Rules, files: Listing) -> list[str]:
        """List the files whose bytes a checkout may change."""
        attributes = self.attributes(rules, files)
        autocrlf, eol = self._core.get("core.autocrlf"), self._core.get("core.eol", "").lower()

        def is_converted(found: Attributes) -> bool:
            is_text = autocrlf == "true" or (eol == "crlf" and (found.text or found.crlf))
            return (
                found.rewrites
                or found.eol == "crlf"
                or bool(is_text and found.eol != "lf" and found.text != "unset")
            )

        return [path for path in files if files[path].mode != "link" and is_converted(attributes[path])]

    def check_out(self, rules: Rules, files: Listing) -> Listing:
        """Return committed files as a checkout would write them."""
        result = dict(files)
        if paths := self.converted_on_checkout(rules, files):
            from pygit2.enums import ObjectType

            for oid in {files[path].oid for path in paths}:
                if not self._objects.exists(oid):
                    self._objects.write(ObjectType.BLOB, self.read(oid))
            with self._work_tree(rules, paths) as root, _refusing("check out", paths):
                self._fill_index(root, {path: files[path] for path in paths})
                self._git(root, *self._filters(strict=False), "checkout-index", "--all", "--force")
                for path in paths:
                    result[path] = Entry(files[path].mode, self.remember((root / path).read_bytes()))
        if self._core.get("core.symlinks") == "false":
            result.update(
                {path: Entry("file", each.oid) for path, each in files.items() if each.mode == "link"}
            )
        return result

    def unfiltered(self) -> list[str]:
        """Return the options that keep git from running any filter."""
        names = {key.rpartition(".")[0] for key in self._filter_commands}
        settings = ("clean=", "process=", "required=false")
        return _options(f"{name}.{setting}" for name in names for setting in settings)

    def _staged_mode(self, addition: Addition) -> Mode:
        mode, old = addition.entry.mode, addition.staged and addition.staged.mode
        if mode == "link" or (old == "link" and self._core.get("core.symlinks") == "false"):
            return "link"
        if self._core.get("core.filemode") == "false":
            return "exec" if old == "exec" else "file"
        return mode

    def _attributes_of(self, additions: Collection[Addition]) -> dict[Addition, Attributes]:
        paths = defaultdict[Rules, list[str]](list)
        for each in additions:
            paths[each.rules].append(each.path)
        found = {rules: self.attributes(rules, paths[rules]) for rules in paths}
        return {each: found[each.rules][each.path] for each in additions}

    def _side_by_side(self, additions: Sequence[Addition]) -> list[Addition]:
        """Rename the earlier versions of each file, so that one run of git can add them all.

        A version keeps its path if the new one has other attributes, or if a filter would be told the path.
        """
        last = {each.path: each for each in additions}
        renamed = {
            each: each._replace(path=join(dirname(each.path), f"{n}{splitext(each.path)[1]}"))
            for n, each in enumerate(additions)
            if each is not last[each.path]
        }
        found = self._attributes_of([*renamed, *renamed.values()])
        alike = {
            old: new
            for old, new in renamed.items()
            if found[old] == found[new] and not found[old].is_filtered
        }
        return [alike.get(each, each) for each in additions]

    def _clean(self, batch: Sequence[Addition]) -> dict[Addition, str]:
        paths = [each.path for each in batch]
        with self._work_tree(batch[0].rules, paths) as root, _refusing("add", paths):
            _write(root, {each.path: self.read(each.entry.oid) for each in batch})
            self._fill_index(root, {each.path: each.staged for each in batch if each.staged})
            self._git(
                root, *self._filters(strict=True), "update-index", "--add", "-z", "--stdin", records=paths
            )
            records = (record.partition("\t") for record in self._git(root, "ls-files", "-z", "--stage"))
        oids = {path: details.split()[1] for details, _, path in records}
        return {each: self.remember(self._objects.read(oids[each.path])[1]) for each in batch}

    def _fill_index(self, root: Path, files: Listing) -> None:
        if files:
            records = (f"100644 {entry.oid}\t{path}" for path, entry in files.items())
            self._git(root, "update-index", "-z", "--index-info", records=records)

    @contextmanager
    def _work_tree(self, rules: Rules, paths: Iterable[str]) -> Iterator[Path]:
        directories = {"", *(directory for path in paths for directory in parents(path))}
        with tempfile.TemporaryDirectory(dir=self._directory) as place:
            (root := Path(place, "files")).mkdir()
            _write(
                root, {path: self.read(oid) for path, oid in rules if path.rpartition("/")[0] in directories}
            )
            yield root

    def _git(self, root: Path, *arguments: str, records: Iterable[str] = (), check: bool = True) -> list[str]:
        places = (self._repository.git_dir, root, root.parent / "index", self._directory / "objects")
        variables = dict(zip(_VARIABLES, map(str, places), strict=True))
        stdin = os.fsencode("".join(f"{record}\0" for record in records))
        output = git(root, *self._settings, *arguments, stdin=stdin, check=check, variables=variables)
        return os.fsdecode(output).split("\0")[:-1]

    def _filters(self, *, strict: bool) -> list[str]:
        """Return the options that run each filter in the user's directory, where its scripts and keys are.

        Git commits the plain text if a filter fails and is not `required`. With `strict`, it fails instead.
        """
        enter = f"unset {' '.join(_VARIABLES)}; cd {shlex.quote(str(self._repository.root))} || exit; "
        settings = []
        for key, command in self._filter_commands.items():
            name, _, kind = key.rpartition(".")
            if command and kind in ("clean", "smudge", "process"):
                # Git expands `%` in the commands that it runs once for each file.
                settings.append(f"{key}={enter if kind == 'process' else enter.replace('%', '%%')}{command}")
                if strict and kind != "smudge":
                    settings.append(f"{name}.required=true")
        return _options(settings)

    @cached_property
    def _filter_commands(self) -> dict[str, str]:
        return self._config(r"^filter\..*\.")

    @cached_property
    def _settings(self) -> list[str]:
        # These two paths may be relative to the user's working tree.
        files = self._config(r"^core\.(attributes|excludes)file$", "--type=path")
        root = str(self._repository.root)
        return _options([*_SETTINGS, *(f"{key}={join(root, path)}" for key, path in files.items() if path)])

    @cached_property
    def _core(self) -> dict[str, str]:
        return self._config(r"^core\.(autocrlf|eol|filemode|symlinks)$", "--type=bool-or-str")

    def _config(self, pattern: str, *options: str) -> dict[str, str]:
        records = self._repository.records("config", "-z", *options, "--get-regexp", pattern, check=False)
        return {key: value for key, _, value in (record.partition("\n") for record in records)}

    @cached_property
    def _objects(self) -> "Odb":
        from pygit2 import Odb  # Importing here saves about 40 ms for every other command.

        return Odb(str(self._directory / "objects"))


def _batches(additions: Sequence[Addition]) -> Iterable[list[Addition]]:
    """Group the additions that can be in one work tree together."""
    directories = {directory for each in additions for directory in parents(each.path)}
    batches, seen = defaultdict[object, list[Addition]](list), Counter[tuple[Rules, str]]()
    for each in additions:
        seen[each.rules, each.path] += 1
        # A rule file may differ from the one in force, and a file may have the name of another's directory.
        alone = basename(each.path) == ATTRIBUTES or each.path in directories
        batches[each.rules, seen[each.rules, each.path], alone and each.path].append(each)
    return batches.values()


def _write(root: Path, files: Mapping[str, bytes]) -> None:
    for directory in {path.rpartition("/")[0] for path in files}:
        (root / directory).mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (root / path).write_bytes(content)


def _options(settings: Iterable[str]) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


@contextmanager
def _refusing(verb: str, paths: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        reason = error.message.removeprefix("git failed: ").rstrip(".")
        raise ApplyRefused(
            f"No branch was made, because git cannot {verb} {listed(paths)}: {reason}.",
            hint="Install or unlock the filter that .gitattributes names, or fix the file, and try again.",
        ) from None
