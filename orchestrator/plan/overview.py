"""A map of the repository that fits in a planner's first message."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from lanes.files.tree import Tree, parents
from orchestrator.plan.markdown import in_quotes

MAP_CHARACTERS_MAX = 4000
KINDS_SHOWN_MAX = 3
NAMES_SHOWN_MAX = 40
CHILDREN_SHOWN = (60, 12)
"""How many of a directory's largest children to show, tried in turn."""


@dataclass(slots=True)
class _Directory:
    names: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    kinds: Counter[str] = field(default_factory=Counter)
    """Of every file below it, at any depth."""


def repo_map(tree: Tree) -> str:
    """One line a directory: its files' names where there is room, and otherwise their number and kinds."""
    directories = _directories(tree.listing())
    total = directories[""].kinds.total()
    if not total:
        return "The repository is empty."
    heading = f"The repository has {_files(total)}:"
    lines = {path: _named(path, directory) for path, directory in directories.items() if directory.names}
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
    # Children were added after their parents, so this order finishes them first.
    for directory in reversed(directories.values()):
        directory.kinds.update(map(_kind, directory.names))
        for child in directory.children:
            directory.kinds.update(directories[child].kinds)
    return directories


def _outline(directories: dict[str, _Directory], room: int) -> dict[str, str]:
    """Start from one line for everything, and spend the room on opening the fullest directories."""
    lines = {"": _summed("", directories[""].kinds, deep=True)}
    room -= _length(lines.values())
    closed = [(0.0, "")]
    while closed:
        _, path = heapq.heappop(closed)
        for opened in _openings(path, directories):
            if (cost := _length(opened.values()) - _length([lines[path]])) <= room:
                room -= cost
                del lines[path]
                lines |= opened
                for child in opened.keys() - {path}:
                    # Depth counts against a directory, or one vendored tree would take the whole map.
                    worth = directories[child].kinds.total() / 4.0 ** min(child.count("/"), 32)
                    heapq.heappush(closed, (-worth, child))
                break
    return lines


def _openings(path: str, directories: dict[str, _Directory]) -> Iterator[dict[str, str]]:
    """The lines that could replace a directory's one, most detailed first."""
    directory = directories[path]
    children = sorted(directory.children, key=lambda child: -directories[child].kinds.total())
    own = [_summed(path, Counter(map(_kind, directory.names)), deep=False)] if children else []
    if 0 < len(directory.names) <= NAMES_SHOWN_MAX:
        own.insert(0, _named(path, directory))
    for count in CHILDREN_SHOWN:
        below = {child: _summed(child, directories[child].kinds, deep=True) for child in children[:count]}
        more = f" and {len(children) - count:,} more directories" if len(children) > count else ""
        if directory.names or more:
            yield from (below | {path: line + more} for line in own)
        else:
            yield below


def _named(path: str, directory: _Directory) -> str:
    return f"{_shown(path or '.')}/: {' '.join(map(_shown, directory.names))}"


def _summed(path: str, kinds: Counter[str], *, deep: bool) -> str:
    main = " ".join(_shown(kind) for kind, _ in kinds.most_common(KINDS_SHOWN_MAX) if kind)
    return f"{_shown(path or '.')}/{'**' * deep} ({_files(kinds.total())}{main and ': '}{main})"


def _kind(name: str) -> str:
    dot = name.rfind(".")
    return name[dot:] if dot > 0 else ""


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def _shown(name: str) -> str:
    return name if name.isprintable() and " " not in name else in_quotes(name)


def _length(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)
