"""This module summarizes the repository in a map that fits in a planner's first message."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from lanes.files import Tree, parents
from oplog import counted
from orchestrator.plan.markdown import in_quotes

MAP_CHARACTERS_MAX = 4000
EXTENSIONS_MAX = 3
NAMES_SHOWN_MAX = 40
CHILDREN_SHOWN = (60, 12)
"""These limits on how many subdirectories to show, largest first, are tried in turn until one fits."""


@dataclass(slots=True)
class _Directory:
    names: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    extensions: Counter[str] = field(default_factory=Counter)
    """This counts the file extensions in the directory and in all the directories below it."""


def repo_map(tree: Tree) -> str:
    """Return a line for each directory, with its files' names if they fit, or else their count and types."""
    directories = _directories(tree.listing())
    total = directories[""].extensions.total()
    if not total:
        return "The repository is empty."
    heading = f"The repository has {counted(total, 'file')}:"
    lines = {path: _names_line(path, directory) for path, directory in directories.items() if directory.names}
    if len(heading) + _length(lines.values()) > MAP_CHARACTERS_MAX:
        lines = _outline(directories, MAP_CHARACTERS_MAX - len(heading))
    return "\n".join([heading, *(lines[path] for path in sorted(lines, key=lambda path: path.split("/")))])


def _directories(paths: Iterable[str]) -> dict[str, _Directory]:
    directories = {"": _Directory()}
    for path in sorted(paths):
        folder, _, name = path.rpartition("/")
        if folder not in directories:
            for missing in reversed([parent for parent in parents(path) if parent not in directories]):
                directories[missing] = _Directory()
                directories[missing.rpartition("/")[0]].children.append(missing)
        directories[folder].names.append(name)
    # Children were added after their parents, so the reverse order totals the children first.
    for directory in reversed(directories.values()):
        directory.extensions.update(map(_extension, directory.names))
        for child in directory.children:
            directory.extensions.update(directories[child].extensions)
    return directories


def _outline(directories: dict[str, _Directory], budget: int) -> dict[str, str]:
    """Start with one line for the whole tree, then expand the largest directories while the budget lasts."""
    lines = {"": _summary("", directories[""].extensions, deep=True)}
    budget -= _length(lines.values())
    collapsed = [(0.0, "")]
    while collapsed:
        _, path = heapq.heappop(collapsed)
        for expanded in _expansions(path, directories):
            if (cost := _length(expanded.values()) - _length([lines[path]])) <= budget:
                budget -= cost
                del lines[path]
                lines |= expanded
                for child in expanded.keys() - {path}:
                    # Depth lowers the priority, or one vendored tree would take up the whole map.
                    priority = directories[child].extensions.total() / 4.0 ** min(child.count("/"), 32)
                    heapq.heappush(collapsed, (-priority, child))
                break
    return lines


def _expansions(path: str, directories: dict[str, _Directory]) -> Iterator[dict[str, str]]:
    """Yield each set of lines that could replace a directory's summary line, most detailed first."""
    directory = directories[path]
    children = sorted(directory.children, key=lambda child: -directories[child].extensions.total())
    own = [_summary(path, Counter(map(_extension, directory.names)), deep=False)] if children else []
    if 0 < len(directory.names) <= NAMES_SHOWN_MAX:
        own.insert(0, _names_line(path, directory))
    for count in CHILDREN_SHOWN:
        below = {sub: _summary(sub, directories[sub].extensions, deep=True) for sub in children[:count]}
        more = f" and {len(children) - count:,} more directories" if len(children) > count else ""
        if directory.names or more:
            yield from (below | {path: line + more} for line in own)
        else:
            yield below


def _names_line(path: str, directory: _Directory) -> str:
    return f"{_printable(path or '.')}/: {' '.join(map(_printable, directory.names))}"


def _summary(path: str, extensions: Counter[str], *, deep: bool) -> str:
    commonest = " ".join(_printable(name) for name, _ in extensions.most_common(EXTENSIONS_MAX) if name)
    label, count = _printable(path or ".") + ("/**" if deep else "/"), counted(extensions.total(), "file")
    return f"{label} ({count}: {commonest})" if commonest else f"{label} ({count})"


def _extension(name: str) -> str:
    dot = name.rfind(".")
    return name[dot:] if dot > 0 else ""


def _printable(name: str) -> str:
    return name if name.isprintable() and " " not in name else in_quotes(name)


def _length(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)
