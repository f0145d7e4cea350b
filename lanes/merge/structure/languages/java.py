"""Java."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lanes.merge.structure.grammar import Grammar, Import, each, kinds, ordered, spelling

if TYPE_CHECKING:
    from tree_sitter import Node


def _imports(declaration: Node) -> Iterator[Import]:
    path = ".".join(spelling(part) for part in declaration.named_children if not part.is_extra)
    module, _, name = path.rpartition(".")
    yield Import(module, name, None if name == "*" else name)


JAVA = Grammar(
    name="java",
    lists=ordered(
        steps="program class_body interface_body enum_body_declarations annotation_type_body"
        " block constructor_body switch_block"
    ),
    comma_lists=ordered(
        sequences="array_initializer element_value_array_initializer enum_body",
        positions="argument_list formal_parameters annotation_argument_list",
    ),
    opening=(kinds("package_declaration"), kinds("import_declaration")),
    binds={
        **each("class_declaration interface_declaration enum_declaration record_declaration", "name"),
        **each("annotation_type_declaration method_declaration variable_declarator enum_constant", "name"),
        **each("formal_parameter catch_formal_parameter enhanced_for_statement resource", "name"),
        "lambda_expression": "parameters",
        "type_parameter": "first",
    },
    patterns={"inferred_parameters": "*"},
    keys={
        **each("constructor_declaration annotation_type_element_declaration", "name"),
        **each("switch_rule package_declaration", "first"),
        "element_value_pair": "key",
        "assignment_expression": "left",
    },
    overloads=each("method_declaration constructor_declaration", "parameters"),
    wrappers=kinds("field_declaration constant_declaration local_variable_declaration expression_statement"),
    variables=kinds("local_variable_declaration expression_statement"),
    calls=kinds("method_invocation"),
    collectors=kinds("List.of Set.of EnumSet.of Stream.of Arrays.asList Map.ofEntries"),
    functions=kinds("method_declaration constructor_declaration lambda_expression static_initializer"),
    scopes=kinds(
        "class_body interface_body enum_body block for_statement enhanced_for_statement catch_clause"
    ),
    file_bodies=kinds("class_body"),
    accesses={
        "field_access": ("object", "field"),
        "method_invocation": ("object", "name"),
        "scoped_identifier": ("scope", "name"),
    },
    labels={"element_value_pair": "key", "constructor_declaration": "name"},
    imports={"import_declaration": _imports},
)
