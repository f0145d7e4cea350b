"""This grammar describes Rust."""

from collections.abc import Iterator

from lanes.merge.structure.grammar import Grammar, Import, Node, kinds, node_text, orders, select_in


def _imports(tree: Node, within: tuple[str, ...] = ()) -> Iterator[Import]:
    path = node_text(tree.child_by_field_name("path"))
    if tree.type == "use_declaration":
        yield from _imports(tree.children_by_field_name("argument")[0])
    elif tree.type == "scoped_use_list":
        yield from _imports(tree.named_children[-1], (*within, *path.split("::")))
    elif tree.type == "use_list":
        for branch in tree.named_children:
            if not branch.is_extra:
                yield from _imports(branch, within)
    else:
        alias = node_text(tree.child_by_field_name("alias"))
        *module, name = *within, *(path if alias else node_text(tree)).split("::")
        if name == "self" and module:
            name = module.pop()
        yield Import("::".join(module), name, None if name == "*" or alias == "_" else alias or name)


RUST = Grammar(
    name="rust",
    lists=orders(statements="source_file declaration_list block match_block"),
    comma_lists=orders(
        statements="field_declaration_list enum_variant_list",
        set="use_list field_initializer_list",
        sequence="array_expression token_tree",
        positional="arguments parameters",
    ),
    attributes=kinds("attribute_item"),
    leading_kinds=(kinds("use_declaration extern_crate_declaration"),),
    binds={
        **select_in("function_item function_signature_item struct_item enum_item union_item", "name"),
        **select_in("trait_item type_item const_item static_item mod_item macro_definition", "name"),
        **select_in("extern_crate_declaration type_parameter", "name"),
        **select_in("let_declaration let_condition parameter for_expression", "pattern"),
        "closure_parameters": "*",
        "match_pattern": "first",
    },
    patterns=select_in(
        "tuple_pattern tuple_struct_pattern struct_pattern field_pattern slice_pattern"
        " ref_pattern mut_pattern reference_pattern or_pattern captured_pattern",
        "*",
    ),
    keys={
        **select_in("field_declaration enum_variant associated_type", "name"),
        "field_initializer": "field",
        "shorthand_field_initializer": "first",
        "use_as_clause": "alias",
        "match_arm": "pattern",
        "impl_item": "type",
    },
    overloads={"impl_item": "trait"},
    repeatable=kinds("_"),
    variables=kinds("let_declaration"),
    calls=kinds("call_expression macro_invocation"),
    functions=kinds("function_item function_signature_item closure_expression"),
    scopes=kinds("block declaration_list match_arm for_expression if_expression while_expression"),
    private_scopes=kinds("declaration_list"),
    member_accesses={
        "field_expression": ("value", "field"),
        **dict.fromkeys(("scoped_identifier", "scoped_type_identifier"), ("path", "name")),
    },
    non_references={"enum_variant": "name", "attribute": "first", "lifetime": "first"},
    imports={"use_declaration": _imports},
)
