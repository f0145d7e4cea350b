"""This grammar describes Go."""

from collections.abc import Iterator

from lanes.merge.structure.grammar import Grammar, Import, Node, kinds, node_text, orders, select_in


def _imports(spec: Node) -> Iterator[Import]:
    module, alias = node_text(spec.child_by_field_name("path")), node_text(spec.child_by_field_name("name"))
    if alias in (".", "_"):
        yield Import(module, "*" if alias == "." else None)
    else:
        yield Import(module, None, alias or module.rpartition("/")[2])


GO = Grammar(
    name="go",
    lists=orders(
        statements="source_file block expression_switch_statement expression_case field_declaration_list interface_type",
        set="import_declaration var_declaration type_declaration",
        sequence="const_declaration",
    ),
    comma_lists=orders(sequence="literal_value", positional="argument_list parameter_list"),
    flattened=kinds("statement_list import_spec_list var_spec_list"),
    leading_kinds=(kinds("package_clause"), kinds("import_declaration")),
    binds={
        **select_in("function_declaration type_spec type_alias const_spec var_spec", "name"),
        **select_in("parameter_declaration variadic_parameter_declaration", "name"),
        "type_parameter_declaration": "name",
        **select_in("short_var_declaration range_clause receive_statement", "left"),
        "type_switch_statement": "alias",
    },
    patterns={"expression_list": "*"},
    keys={
        **select_in("method_declaration field_declaration method_elem", "name"),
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
    member_accesses={"selector_expression": ("operand", "field"), "qualified_type": ("package", "name")},
    non_references={"keyed_element": "key", "package_clause": "first"},
    imports={"import_spec": _imports},
)
