"""A few lines of YAML can stand for a huge or endless value, so a document is measured before it is loaded."""

from dataclasses import dataclass
from typing import Any

import yaml

from lanes.files.nesting import DEPTH_MAX, TooDeep

ALIASED_CHARACTERS_MAX = 1_000_000


class YamlTooLarge(yaml.MarkedYAMLError):
    """The document is too deep, or too large once its aliases are written out."""

    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


@dataclass
class _Extent:
    anchor: str | None = None
    characters: int = 1
    depth: int = 0


def check_yaml(text: str | bytes) -> None:
    """Raise `yaml.YAMLError` unless the document is safe to load. Only PyYAML's event parser does not recurse."""
    opened, aliased = [_Extent()], 0
    anchors: dict[str | None, _Extent] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        node = _Extent(characters=0)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Extent(event.anchor))
            # An alias inside its own anchor would nest for ever.
            anchors[event.anchor] = _Extent(depth=DEPTH_MAX)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = opened.pop()
            node.depth += 1
            anchors[node.anchor] = node
        elif isinstance(event, yaml.ScalarEvent):
            node = anchors[event.anchor] = _Extent(characters=len(event.value) + 1)
        elif isinstance(event, yaml.AliasEvent):
            node = anchors.get(event.anchor, node)
            aliased += node.characters
        opened[-1].characters += node.characters
        opened[-1].depth = max(opened[-1].depth, node.depth)
        if len(opened) - 1 + opened[-1].depth > DEPTH_MAX:
            raise YamlTooLarge(str(TooDeep()), event.start_mark)
        if aliased > ALIASED_CHARACTERS_MAX:
            problem = f"its aliases stand for more than {ALIASED_CHARACTERS_MAX:,} characters"
            raise YamlTooLarge(problem, event.start_mark)
