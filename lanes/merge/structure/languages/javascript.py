"""JavaScript, and TypeScript, whose grammar extends it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Import, each, kinds, ordered, spelling

if TYPE_CHECKING:
    from tree_sitter import Node


def _imports(statement: Node) -> Iterator[Import]:
    """Of `import … from` and `export … from`."""
    if module := spelling(statement.child_by_field_name("source")):
        found = list(_specifiers(statement, module))
        yield from found or [Import(module, "*" if statement.type == "export_statement" else None)]


def _specifiers(clause: Node, module: str) -> Iterator[Import]:
    for child in clause.named_children:
        if child.type in ("import_specifier", "export_specifier"):
            name = spelling(child.child_by_field_name("name"))
            yield Import(module, name, spelling(child.child_by_field_name("alias")) or name)
        elif child.type == "identifier":
            yield Import(module, "default" if clause.type == "import_clause" else None, spelling(child))
        else:
            yield from _specifiers(child, module)


def _requires(declarator: Node) -> Iterator[Import]:
    target, value = map(declarator.child_by_field_name, ("name", "value"))
    name = None
    if value and value.type == "member_expression":
        name, value = spelling(value.child_by_field_name("property")), value.child_by_field_name("object")
    if not (target and value and spelling(value.child_by_field_name("function")) == "require"):
        return
    module = spelling(
        value.named_children[-1].named_child(0) if value.named_children[-1].named_children else None
    )
    if target.type == "identifier":
        yield Import(module, name, spelling(target))
    elif name is None:
        for item in target.named_children:
            key = item.child_by_field_name("key") or item.child_by_field_name("left") or item
            yield Import(module, spelling(key), spelling(item.child_by_field_name("value") or key))


JAVASCRIPT = Grammar(
    name="javascript",
    lists=ordered(
        steps="program statement_block class_body interface_body object_type switch_body switch_case",
        sets="union_type",
    ),
    comma_lists=ordered(
        sets="object object_pattern named_imports export_clause",
        sequences="array enum_body",
        positions="arguments formal_parameters",
    ),
    chains=kinds("union_type"),
    attributes=kinds("decorator |"),
    opening=(kinds("import_statement"),),
    binds={
        **each("function_declaration generator_function_declaration function_signature", "name"),
        **each("class_declaration abstract_class_declaration interface_declaration", "name"),
        **each("type_alias_declaration enum_declaration internal_module type_parameter", "name"),
        "variable_declarator": "name",
        "formal_parameters": "*",
        "for_in_statement": "left",
        **each("arrow_function catch_clause", "parameter"),
    },
    patterns={
        **each("object_pattern array_pattern rest_pattern", "*"),
        **each("assignment_pattern object_assignment_pattern", "left"),
        **each("required_parameter optional_parameter", "pattern"),
        "pair_pattern": "value",
    },
    keys={
        **each("method_definition method_signature abstract_method_signature", "name"),
        **each("public_field_definition property_signature enum_assignment", "name"),
        **each("import_specifier export_specifier", "last"),
        **each("pair pair_pattern", "key"),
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
    accesses={"member_expression": ("object", "property"), "nested_type_identifier": ("module", "name")},
    labels={"export_specifier": "alias", "function_expression": "name"},
    imports={"import_statement": _imports, "export_statement": _imports, "variable_declarator": _requires},
)

TYPESCRIPT = replace(JAVASCRIPT, name="typescript", entry="language_typescript")
TSX = replace(TYPESCRIPT, entry="language_tsx")
