"""These grammars describe JavaScript and TypeScript, which extends it."""

from collections.abc import Iterator
from dataclasses import replace

from lanes.merge.structure.grammar import Grammar, Import, Node, kinds, node_text, orders, select_in


def _imports(statement: Node) -> Iterator[Import]:
    """Yield the imports of an `import … from` or `export … from` statement."""
    if module := node_text(statement.child_by_field_name("source")):
        found = list(_specifiers(statement, module))
        yield from found or [Import(module, "*" if statement.type == "export_statement" else None)]


def _specifiers(clause: Node, module: str) -> Iterator[Import]:
    for child in clause.named_children:
        if child.type in ("import_specifier", "export_specifier"):
            name = node_text(child.child_by_field_name("name"))
            yield Import(module, name, node_text(child.child_by_field_name("alias")) or name)
        elif child.type == "identifier":
            yield Import(module, "default" if clause.type == "import_clause" else None, node_text(child))
        else:
            yield from _specifiers(child, module)


def _requires(declarator: Node) -> Iterator[Import]:
    target, value = map(declarator.child_by_field_name, ("name", "value"))
    name = None
    if value and value.type == "member_expression":
        name, value = node_text(value.child_by_field_name("property")), value.child_by_field_name("object")
    if not (target and value and node_text(value.child_by_field_name("function")) == "require"):
        return
    arguments = value.named_children[-1]
    module = node_text(arguments.named_child(0)) if arguments.named_children else ""
    if target.type == "identifier":
        yield Import(module, name, node_text(target))
    elif name is None:
        for item in target.named_children:
            key = item.child_by_field_name("key") or item.child_by_field_name("left") or item
            yield Import(module, node_text(key), node_text(item.child_by_field_name("value") or key))


JAVASCRIPT = Grammar(
    name="javascript",
    lists=orders(
        statements="program statement_block class_body interface_body object_type switch_body switch_case",
        set="union_type",
    ),
    comma_lists=orders(
        set="object object_pattern named_imports export_clause",
        sequence="array enum_body",
        positional="arguments formal_parameters",
    ),
    nested_lists=kinds("union_type"),
    attributes=kinds("decorator |"),
    leading_kinds=(kinds("import_statement"),),
    binds={
        **select_in("function_declaration generator_function_declaration function_signature", "name"),
        **select_in("class_declaration abstract_class_declaration interface_declaration", "name"),
        **select_in("type_alias_declaration enum_declaration internal_module type_parameter", "name"),
        "variable_declarator": "name",
        "formal_parameters": "*",
        "for_in_statement": "left",
        **select_in("arrow_function catch_clause", "parameter"),
    },
    patterns={
        **select_in("object_pattern array_pattern rest_pattern", "*"),
        **select_in("assignment_pattern object_assignment_pattern", "left"),
        **select_in("required_parameter optional_parameter", "pattern"),
        "pair_pattern": "value",
    },
    keys={
        **select_in("method_definition method_signature abstract_method_signature", "name"),
        **select_in("public_field_definition property_signature enum_assignment", "name"),
        **select_in("import_specifier export_specifier", "last"),
        **select_in("pair pair_pattern", "key"),
        "field_definition": "property",
        "assignment_expression": "left",
    },
    wrappers=kinds(
        "export_statement export_clause lexical_declaration variable_declaration"
        " expression_statement ambient_declaration"
    ),
    variables=kinds("lexical_declaration variable_declaration expression_statement"),
    calls=kinds("call_expression"),
    functions=kinds(
        "function_declaration generator_function_declaration function_expression generator_function"
        " arrow_function method_definition function_signature method_signature abstract_method_signature"
        " function_type"
    ),
    scopes=kinds(
        "statement_block for_statement for_in_statement catch_clause"
        " class_declaration interface_declaration type_alias_declaration"
    ),
    member_accesses={
        "member_expression": ("object", "property"),
        "nested_type_identifier": ("module", "name"),
    },
    non_references={"export_specifier": "alias", "function_expression": "name"},
    imports={"import_statement": _imports, "export_statement": _imports, "variable_declarator": _requires},
)

TYPESCRIPT = replace(JAVASCRIPT, name="typescript", language_function="language_typescript")
TSX = replace(TYPESCRIPT, language_function="language_tsx")
