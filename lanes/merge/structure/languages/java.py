"""This grammar describes Java."""

from collections.abc import Iterator

from lanes.merge.structure.grammar import Grammar, Import, Node, kinds, node_text, orders, select_in


def _imports(declaration: Node) -> Iterator[Import]:
    path = ".".join(node_text(child) for child in declaration.named_children if not child.is_extra)
    module, _, name = path.rpartition(".")
    yield Import(module, name, None if name == "*" else name)


JAVA = Grammar(
    name="java",
    lists=orders(
        statements="program class_body interface_body enum_body_declarations annotation_type_body"
        " block constructor_body switch_block"
    ),
    comma_lists=orders(
        sequence="array_initializer element_value_array_initializer enum_body",
        positional="argument_list formal_parameters annotation_argument_list",
    ),
    leading_kinds=(kinds("package_declaration"), kinds("import_declaration")),
    binds={
        **select_in("class_declaration interface_declaration enum_declaration record_declaration", "name"),
        **select_in("annotation_type_declaration method_declaration enum_constant", "name"),
        "variable_declarator": "name",
        **select_in("formal_parameter catch_formal_parameter enhanced_for_statement resource", "name"),
        "lambda_expression": "parameters",
        "type_parameter": "first",
    },
    patterns={"inferred_parameters": "*"},
    keys={
        **select_in("constructor_declaration annotation_type_element_declaration", "name"),
        **select_in("switch_rule package_declaration", "first"),
        "element_value_pair": "key",
        "assignment_expression": "left",
    },
    overloads=select_in("method_declaration constructor_declaration", "parameters"),
    wrappers=kinds("field_declaration constant_declaration local_variable_declaration expression_statement"),
    variables=kinds("local_variable_declaration expression_statement"),
    calls=kinds("method_invocation"),
    list_builders=kinds("List.of Set.of EnumSet.of Stream.of Arrays.asList Map.ofEntries"),
    functions=kinds("method_declaration constructor_declaration lambda_expression static_initializer"),
    scopes=kinds(
        "class_body interface_body enum_body block for_statement enhanced_for_statement catch_clause"
    ),
    top_level_bodies=kinds("class_body"),
    member_accesses={
        "field_access": ("object", "field"),
        "method_invocation": ("object", "name"),
        "scoped_identifier": ("scope", "name"),
    },
    non_references={"element_value_pair": "key", "constructor_declaration": "name"},
    imports={"import_declaration": _imports},
)
