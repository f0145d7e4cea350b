"""These tests edit both sides at random: a clean merge must consist of what the sides wrote."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

from lanes.merge.structure import merge_structure

SEEDS = range(250)


class Section(NamedTuple):
    header: str
    member: str
    """In this template, `K` stands for the member's key and `V` for its value."""
    closing: str = ""
    comment: str = ""
    separator: str = ""


FILES = {
    "a.py": [
        Section("", "import K as V", comment="# K"),
        Section("T = {\n", '    "K": V,', "}\n", "    # K"),
        Section("", "@on_K\ndef K():\n    return K_V", comment="# K"),
        Section("def main():\n    begin()\n", "    K(V)", comment="    # K"),
    ],
    "a.ts": [
        Section("", 'import { K } from "V";', comment="// K"),
        Section("class A {\n", "  K() {\n    return K_V;\n  } // K", "}\n", "  /** K */"),
        Section("export default [\n", "  K(V)", "];\n", separator=","),
    ],
    "a.go": [
        Section("package p\nimport (\n", '\tK "V"', ")\n", "\t// K"),
        Section("type T struct {\n", "\tK V", "}\n", "\t// K"),
    ],
    "a.rs": [
        Section("", "use V::K;", comment="// K"),
        Section("enum E {\n", "    #[K]\n    K(V),", "}\n", "    /// K"),
    ],
    "A.java": [Section("", "import V.K;"), Section("class A {\n", "    int K = V;", "}\n", "    // K")],
    "a.json": [
        Section('{"a": {\n', '  "K": "V"', "},\n", separator=","),
        Section('"b": [\n', '  "K V"', "]}\n", separator=","),
    ],
    "a.toml": [Section("", 'K = "V"', comment="# K"), Section("", '[K]\nK_in = "V"', comment="# K")],
    "a.yml": [
        Section("a:\n", "  K: V", comment="  # K"),
        Section("b:\n", "  - K: V\n    K_V: 1", comment="  # K"),
    ],
}


def edited(members, side, rng):
    members = list(members)
    for number in range(rng.choice([0, 1, 1, 2])):
        place = rng.randrange(len(members))
        key, value, commented = members[place]
        fresh = f"{key}{side}{number}"
        action = rng.choice(["add", "append", "add the same", "delete", "change", "comment", "move"])
        if action == "add":
            members.insert(place, (fresh, fresh, rng.random() < 0.3))
        elif action == "append":
            members.append((fresh, fresh, rng.random() < 0.3))
        elif action == "add the same":
            members.append((f"{members[0][0]}same{number}", rng.choice(["same", fresh]), False))
        elif action == "delete":
            del members[place]
        elif action == "move":
            members.insert(rng.randrange(len(members)), members.pop(place))
        else:
            members[place] = (key, fresh, commented) if action == "change" else (key, value, not commented)
    return members


def render(sections, contents):
    text = ""
    for section, members in zip(sections, contents, strict=True):
        lines = []
        for key, value, commented in members:
            template = (
                f"{section.comment}\n{section.member}" if commented and section.comment else section.member
            )
            lines.append(template.replace("K", key).replace("V", value))
        text += section.header + f"{section.separator}\n".join(lines) + "\n" + section.closing
    return text.encode()


def random_case(sections, seed):
    rng = random.Random(seed)
    base = [
        [(f"k{section}x{n}", f"v{section}x{n}", rng.random() < 0.3) for n in range(4)]
        for section in range(len(sections))
    ]
    sides = ([edited(members, side, rng) for members in base] for side in "ot")
    return [render(sections, contents) for contents in (base, *sides)]


def lines(text):
    return Counter(line.removesuffix(b",") for line in text.splitlines() if line)


@pytest.mark.parametrize("path", FILES)
def test_a_clean_merge_loses_no_added_line_brings_back_no_deleted_one_and_invents_nothing(path):
    clean = 0
    for seed in SEEDS:
        texts = random_case(FILES[path], seed)
        if (merged := merge_structure(path, *texts)) is not None:
            clean += 1
            base, ours, theirs = map(lines, texts)
            kept, added = base & ours & theirs, (ours - base) | (theirs - base)
            assert lines(merged) == kept + added, f"seed {seed}"
    assert clean > len(SEEDS) / 5


@pytest.mark.parametrize("path", FILES)
def test_a_side_that_changed_nothing_leaves_the_other_as_it_is(path):
    for seed in SEEDS[:20]:
        base, ours, _ = random_case(FILES[path], seed)
        assert merge_structure(path, base, ours, base) == merge_structure(path, base, base, ours) == ours
