"""This grammar describes Python."""

import warnings
from collections.abc import Iterator

from lanes.merge.structure.grammar import Grammar, Import, Node, kinds, node_text, orders, select_in


def _imports(statement: Node) -> Iterator[Import]:
    module = node_text(statement.child_by_field_name("module_name")) or "__future__"
    if statement.named_children[-1].type == "wildcard_import":
        yield Import(module, "*")
    for item in statement.children_by_field_name("name"):
        name = node_text(item.child_by_field_name("name") or item)
        local = node_text(item.child_by_field_name("alias")) or name
        is_module = statement.type == "import_statement"
        yield Import(name, None, local) if is_module else Import(module, name, local)


def _compile(text: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return compile(text, "merged", "exec", dont_inherit=True)


PYTHON = Grammar(
    name="python",
    validate=_compile,
    indentation_matters=True,
    lists=orders(statements="module block"),
    comma_lists=orders(
        set="dictionary set import_from_statement future_import_statement import_statement",
        sequence="list",
        positional="tuple argument_list parameters",
    ),
    decorated={"decorated_definition": "definition"},
    leading_kinds=(kinds("future_import_statement"), kinds("import_statement import_from_statement")),
    binds={
        **select_in("function_definition class_definition named_expression", "name"),
        **select_in("default_parameter typed_default_parameter", "name"),
        **select_in("assignment for_statement for_in_clause type_alias_statement", "left"),
        **select_in("parameters lambda_parameters as_pattern_target", "*"),
    },
    patterns={
        **select_in("pattern_list tuple_pattern list_pattern", "*"),
        **select_in("list_splat_pattern dictionary_splat_pattern", "*"),
        **select_in("typed_parameter type generic_type", "first"),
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
    member_accesses={"attribute": ("object", "attribute")},
    non_references={"keyword_argument": "name"},
    imports=dict.fromkeys(("import_statement", "import_from_statement", "future_import_statement"), _imports),
)
