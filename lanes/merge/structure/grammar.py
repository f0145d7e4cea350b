"""What the merge and the name check need to know of a language. Kinds and fields are tree-sitter's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

Selectors = Mapping[str, str]
"""From a node's kind to some of its children: a field's name, `*` for all, `first` or `last`."""


class Order(Enum):
    """What its place in a list means to a member that has no key."""

    STEPS = auto()
    """When it runs. Statements."""
    SET = auto()
    """Nothing."""
    SEQUENCE = auto()
    """Its rank. Only the end is free."""
    POSITIONS = auto()
    """What it stands for. Arguments, parameters and tuples."""


class Import(NamedTuple):
    module: str
    name: str | None = None
    """`None` for the module itself, and `*` for all that it offers."""
    local: str | None = None
    """What the importing file calls it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Grammar:
    name: str
    """Its wheel is `tree_sitter_<name>`."""
    entry: str = "language"
    validate: Callable[[bytes], object] | None = None
    """A stricter parser than tree-sitter, which raises `SyntaxError` or `ValueError`."""
    indentation_matters: bool = False

    lists: Mapping[str, Order] = field(default_factory=dict)
    """Nodes whose children may come and go."""
    comma_lists: Mapping[str, Order] = field(default_factory=dict)
    headed: frozenset[str] = frozenset()
    """Lists whose brackets enclose a heading, not the members."""
    transparent: frozenset[str] = frozenset()
    """Nodes whose children count as their parent's."""
    chains: frozenset[str] = frozenset()
    """Lists that the grammar nests in themselves, one member at each level."""
    attributes: frozenset[str] = frozenset()
    """Siblings that belong to the member after them."""
    decorated: Selectors = field(default_factory=dict)
    opening: tuple[frozenset[str], ...] = ()
    """Kinds that must stand before all others, in this order."""

    binds: Selectors = field(default_factory=dict)
    """Where a name enters a scope."""
    patterns: Selectors = field(default_factory=dict)
    """Nodes that pass on being bound to their children."""
    keys: Selectors = field(default_factory=dict)
    """Where a member has a name that enters no scope: a key, a field, a case."""
    overloads: Selectors = field(default_factory=dict)
    """What tells apart the members of one name."""
    wrappers: frozenset[str] = frozenset()
    """Nodes that declare whatever their children do."""
    repeatable: frozenset[str] = frozenset()
    """Names and kinds that may be declared any number of times."""
    variables: frozenset[str] = frozenset()
    """Declarations that, inside a function, are steps like any other."""
    calls: frozenset[str] = frozenset()
    collectors: frozenset[str] = frozenset()
    """Functions whose arguments are the items of a list."""

    functions: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()
    """Besides functions."""
    private_scopes: frozenset[str] = frozenset()
    """Scopes that the functions inside them cannot see."""
    file_bodies: frozenset[str] = frozenset()
    """Bodies that, in a file's outermost class, count as its top level."""
    accesses: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The fields of `owner.name`."""
    labels: Selectors = field(default_factory=dict)
    """Where an identifier refers to nothing in scope."""
    imports: Mapping[str, Callable[[Node], Iterable[Import]]] = field(default_factory=dict)


def kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


def each(names: str, value: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), value)


def ordered(*, steps: str = "", sets: str = "", sequences: str = "", positions: str = "") -> dict[str, Order]:
    groups = zip(Order, (steps, sets, sequences, positions), strict=True)
    return {kind: order for order, names in groups for kind in names.split()}


def select(node: Node, selectors: Selectors) -> list[Node]:
    selector = selectors.get(node.type)
    if selector is None:
        return []
    if selector in ("*", "first", "last"):
        children = [child for child in node.named_children if not child.is_extra]
        return children if selector == "*" else children[:1] if selector == "first" else children[-1:]
    return [child for child in node.children_by_field_name(selector) if child.is_named]


def spelling(node: Node | None) -> str:
    """A node's text, without the quotes if it is a string."""
    return (node.text or b"").decode(errors="replace").strip("\"'`") if node else ""
