"""JSON, TOML and YAML."""

import json

from lanes.merge.structure.grammar import Grammar, each, kinds, ordered


def _load_toml(text: bytes) -> object:
    import tomllib

    return tomllib.loads(text.decode())


JSON = Grammar(
    name="json",
    validate=json.loads,
    comma_lists=ordered(sets="object", sequences="array"),
    keys={"pair": "key"},
)

TOML = Grammar(
    name="toml",
    validate=_load_toml,
    lists=ordered(sets="document table table_array_element"),
    comma_lists=ordered(sets="inline_table", sequences="array"),
    headed=kinds("table table_array_element"),
    opening=(kinds("pair"),),
    keys=each("pair table table_array_element", "first"),
    repeatable=kinds("table_array_element"),
)

YAML = Grammar(
    name="yaml",
    indentation_matters=True,
    lists=ordered(steps="stream document", sets="block_mapping", sequences="block_sequence"),
    comma_lists=ordered(sets="flow_mapping", sequences="flow_sequence"),
    transparent=kinds("block_node"),
    binds={"anchor": "first"},
    keys=each("block_mapping_pair flow_pair", "key"),
)
