"""Python."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Import, each, kinds, ordered, spelling

if TYPE_CHECKING:
    from tree_sitter import Node


def _imports(statement: Node) -> Iterator[Import]:
    module = spelling(statement.child_by_field_name("module_name")) or "__future__"
    if statement.named_children[-1].type == "wildcard_import":
        yield Import(module, "*")
    for item in statement.children_by_field_name("name"):
        name = spelling(item.child_by_field_name("name") or item)
        local = spelling(item.child_by_field_name("alias")) or name
        yield (
            Import(name, None, local) if statement.type == "import_statement" else Import(module, name, local)
        )


def _compile(text: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return compile(text, "merged", "exec", dont_inherit=True)


PYTHON = Grammar(
    name="python",
    validate=_compile,
    indentation_matters=True,
    lists=ordered(steps="module block"),
    comma_lists=ordered(
        sets="dictionary set import_from_statement future_import_statement import_statement",
        sequences="list",
        positions="tuple argument_list parameters",
    ),
    decorated={"decorated_definition": "definition"},
    opening=(kinds("future_import_statement"), kinds("import_statement import_from_statement")),
    binds={
        **each("function_definition class_definition named_expression", "name"),
        **each("default_parameter typed_default_parameter", "name"),
        **each("assignment for_statement for_in_clause type_alias_statement", "left"),
        **each("parameters lambda_parameters as_pattern_target", "*"),
    },
    patterns={
        **each("pattern_list tuple_pattern list_pattern list_splat_pattern dictionary_splat_pattern", "*"),
        **each("typed_parameter type generic_type", "first"),
    },
    keys={"pair": "key", "keyword_argument": "name", "aliased_import": "alias"},
    wrappers=kinds("expression_statement decorated_definition"),
    repeatable=kinds("_"),
    variables=kinds("expression_statement"),
    calls=kinds("call"),
    functions=kinds("function_definition lambda"),
    scopes=kinds(
        "class_definition list_comprehension set_comprehension dictionary_comprehension generator_expression"
    ),
    private_scopes=kinds("class_definition"),
    accesses={"attribute": ("object", "attribute")},
    labels={"keyword_argument": "name"},
    imports=dict.fromkeys(("import_statement", "import_from_statement", "future_import_statement"), _imports),
)
