"""Go."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Import, each, kinds, ordered, spelling

if TYPE_CHECKING:
    from tree_sitter import Node


def _imports(spec: Node) -> Iterator[Import]:
    module, alias = spelling(spec.child_by_field_name("path")), spelling(spec.child_by_field_name("name"))
    if alias in (".", "_"):
        yield Import(module, "*" if alias == "." else None)
    else:
        yield Import(module, None, alias or module.rpartition("/")[2])


GO = Grammar(
    name="go",
    lists=ordered(
        steps="source_file block expression_switch_statement expression_case field_declaration_list interface_type",
        sets="import_declaration var_declaration type_declaration",
        sequences="const_declaration",
    ),
    comma_lists=ordered(sequences="literal_value", positions="argument_list parameter_list"),
    transparent=kinds("statement_list import_spec_list var_spec_list"),
    opening=(kinds("package_clause"), kinds("import_declaration")),
    binds={
        **each("function_declaration type_spec type_alias const_spec var_spec", "name"),
        **each("parameter_declaration variadic_parameter_declaration type_parameter_declaration", "name"),
        **each("short_var_declaration range_clause receive_statement", "left"),
        "type_switch_statement": "alias",
    },
    patterns={"expression_list": "*"},
    keys={
        **each("method_declaration field_declaration method_elem", "name"),
        "keyed_element": "key",
        "expression_case": "value",
        "assignment_statement": "left",
        "package_clause": "first",
    },
    overloads={"method_declaration": "receiver"},
    wrappers=kinds(
        "import_declaration import_spec_list const_declaration var_declaration var_spec_list type_declaration"
    ),
    repeatable=kinds("init _"),
    variables=kinds("short_var_declaration var_declaration assignment_statement"),
    calls=kinds("call_expression"),
    functions=kinds("function_declaration method_declaration func_literal method_elem function_type"),
    scopes=kinds("block if_statement for_statement expression_switch_statement type_switch_statement"),
    accesses={"selector_expression": ("operand", "field"), "qualified_type": ("package", "name")},
    labels={"keyed_element": "key", "package_clause": "first"},
    imports={"import_spec": _imports},
)
