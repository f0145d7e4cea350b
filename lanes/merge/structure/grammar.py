"""A `Grammar` describes a language to the merge and the name check, in tree-sitter's kinds and fields."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import tree_sitter

Node: TypeAlias = "tree_sitter.Node"
"""The alias is a string, so that a module can use it in annotations without loading tree-sitter."""
Selectors = Mapping[str, str]
"""A selector picks children for each node kind. It is a field's name, `*` for all, `first` or `last`."""


class ListOrder(Enum):
    """A list's order says what position means for those of its members that have no key."""

    STATEMENTS = auto()
    """Position decides when the member runs."""
    SET = auto()
    """Position has no meaning."""
    SEQUENCE = auto()
    """Position is the member's rank, so both sides may add members only at the end."""
    POSITIONAL = auto()
    """Position decides what the member stands for, as in arguments, parameters and tuples."""


class Import(NamedTuple):
    module: str
    name: str | None = None
    """The name is `None` when the module itself is imported, and `*` for a wildcard import."""
    local: str | None = None
    """The importing file knows the import by this name."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Grammar:
    name: str
    """The parser is in the package `tree_sitter_<name>`."""
    language_function: str = "language"
    validate: Callable[[bytes], object] | None = None
    """This parser is stricter than tree-sitter, and raises `SyntaxError` or `ValueError`."""
    indentation_matters: bool = False

    lists: Mapping[str, ListOrder] = field(default_factory=dict)
    """These nodes are lists: a side may add or remove children, which are called members."""
    comma_lists: Mapping[str, ListOrder] = field(default_factory=dict)
    table_lists: frozenset[str] = frozenset()
    """In these lists the brackets enclose a heading, as in a TOML `[table]`, and not the members."""
    flattened: frozenset[str] = frozenset()
    """The children of these nodes are treated as children of the node's parent."""
    nested_lists: frozenset[str] = frozenset()
    """The parser nests these lists in themselves, one member at each level, as it does `A | B | C`."""
    attributes: frozenset[str] = frozenset()
    """These nodes belong to the member that follows them, as a decorator does."""
    decorated: Selectors = field(default_factory=dict)
    leading_kinds: tuple[frozenset[str], ...] = ()
    """These kinds must come before all others in a list, in this order."""

    binds: Selectors = field(default_factory=dict)
    """These children are names that the node binds in a scope."""
    patterns: Selectors = field(default_factory=dict)
    """When one of these nodes is bound, as in `a, b = …`, the selected children are the bound names."""
    keys: Selectors = field(default_factory=dict)
    """These children name a member without binding anything in a scope: a key, a field or a case."""
    overloads: Selectors = field(default_factory=dict)
    """These children distinguish members that have the same name."""
    wrappers: frozenset[str] = frozenset()
    """These nodes declare whatever their children declare."""
    repeatable: frozenset[str] = frozenset()
    """These names and node kinds may be declared any number of times."""
    variables: frozenset[str] = frozenset()
    """Inside a function, these declarations are ordinary statements whose order matters."""
    calls: frozenset[str] = frozenset()
    list_builders: frozenset[str] = frozenset()
    """The arguments of these functions are the items of a list, as in `List.of(…)`."""

    functions: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()
    """These nodes open a scope, as the nodes in `functions` also do."""
    private_scopes: frozenset[str] = frozenset()
    """Names in these scopes are not visible to the functions inside them, as in a Python class."""
    top_level_bodies: frozenset[str] = frozenset()
    """In a file's outermost class, these bodies count as the file's top level."""
    member_accesses: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each node of the form `owner.name`, these are the fields that hold the owner and the name."""
    non_references: Selectors = field(default_factory=dict)
    """These children are identifiers that refer to nothing in scope, such as a keyword argument's name."""
    imports: Mapping[str, Callable[[Node], Iterable[Import]]] = field(default_factory=dict)


def kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


def select_in(names: str, value: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), value)


def orders(**kinds_by_order: str) -> dict[str, ListOrder]:
    return {kind: ListOrder[key.upper()] for key, names in kinds_by_order.items() for kind in names.split()}


def select(node: Node, selectors: Selectors) -> list[Node]:
    selector = selectors.get(node.type)
    if selector is None:
        return []
    if selector in ("*", "first", "last"):
        children = [child for child in node.named_children if not child.is_extra]
        return children if selector == "*" else children[:1] if selector == "first" else children[-1:]
    return [child for child in node.children_by_field_name(selector) if child.is_named]


def node_text(node: "Node | None") -> str:
    """Return a node's text, without the quotes if it is a string."""
    return (node.text or b"").decode(errors="replace").strip("\"'`") if node else ""
