"""These grammars describe JSON, TOML and YAML."""

import json

from lanes.files.nesting import load_toml
from lanes.merge.structure.grammar import Grammar, kinds, orders, select_in


def _load_toml(text: bytes) -> object:
    return load_toml(text.decode())


JSON = Grammar(
    name="json",
    validate=json.loads,
    comma_lists=orders(set="object", sequence="array"),
    keys={"pair": "key"},
)

TOML = Grammar(
    name="toml",
    validate=_load_toml,
    lists=orders(set="document table table_array_element"),
    comma_lists=orders(set="inline_table", sequence="array"),
    table_lists=kinds("table table_array_element"),
    leading_kinds=(kinds("pair"),),
    keys=select_in("pair table table_array_element", "first"),
    repeatable=kinds("table_array_element"),
)

YAML = Grammar(
    name="yaml",
    indentation_matters=True,
    lists=orders(statements="stream document", set="block_mapping", sequence="block_sequence"),
    comma_lists=orders(set="flow_mapping", sequence="flow_sequence"),
    flattened=kinds("block_node"),
    binds={"anchor": "first"},
    keys=select_in("block_mapping_pair flow_pair", "key"),
)
