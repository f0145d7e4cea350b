"""These tests say what merges by structure. `«base¦ours¦theirs»` marks where the versions differ."""

import re
import subprocess
import sys
from codecs import BOM_UTF8

import pytest

from lanes import merge_file
from lanes.merge.structure import merge_structure


def versions(marked):
    return [
        re.sub("«(.*?)¦(.*?)¦(.*?)»", rf"\{side}", marked, flags=re.DOTALL).encode() for side in (1, 2, 3)
    ]


MERGES = {
    "neighbouring values": ("a.toml", "a = «1¦2¦1»\nb = «1¦1¦3»\n", "a = 2\nb = 3\n"),
    "neighbouring deletions": ("a.py", "«import a\n¦¦import a\n»«import b\n¦import b\n¦»c = 1\n", "c = 1\n"),
    "a deletion beside an addition": ("a.py", "from m import a«, b¦¦, b, c»\n", "from m import a, c\n"),
    "the last key deleted": ("a.json", '{"a": «1¦2¦1»«, "b": 1¦, "b": 1¦»}', '{"a": 2}'),
    "a tuple left with one item": ("a.py", '__all__ = («"a", "b", "c"¦"a", "b"¦"b", "c"»)\n', '__all__ = ("b",)\n'),
    "one import added twice": ("a.py", "«¦import z\n¦»import a\n«¦¦import z\n»", "import z\nimport a\n"),
    "a signature and its body": (
        "a.py",
        "def f(a«¦, b=1¦»):\n    return «a¦a¦-a»\n",
        "def f(a, b=1):\n    return -a\n",
    ),
    "a decorator and a signature": ("a.py", "«¦@cache\n¦»def f(«¦¦a»): ...\n", "@cache\ndef f(a): ...\n"),
    "attributes of an instance": (
        "a.py",
        "def __init__(self):\n    self.a = 1\n«¦    self.b = 1\n¦    self.c = 1\n»",
        "def __init__(self):\n    self.a = 1\n    self.b = 1\n    self.c = 1\n",
    ),
    "a comment stays with its subject": (
        "a.py",
        "a = 1\n«¦# About z.\n¦b = 1\n»z = 1\n",
        "a = 1\nb = 1\n# About z.\nz = 1\n",
    ),
    "future imports come first": (
        "a.py",
        "«¦import a\n¦from __future__ import annotations\n»z = 1\n",
        "from __future__ import annotations\nimport a\nz = 1\n",
    ),
    "a key is not put under a new table": ("a.toml", "a = 1\n«¦[t]\nx = 1\n¦b = 1\n»", "a = 1\nb = 1\n[t]\nx = 1\n"),
    "methods of different types": (
        "a.go",
        "package p\n«¦func (a A) M() {}\n¦func (b *B) M() {}\n»",
        "package p\nfunc (a A) M() {}\nfunc (b *B) M() {}\n",
    ),
    "a removed name that is only a local elsewhere": (
        "a.py",
        "«old = 1\n¦¦old = 1\ndef f(old): return old\n»z = 1\n",
        "def f(old): return old\nz = 1\n",
    ),
}  # fmt: skip

REFUSALS = {
    "one value": ("a.json", '{"version": "«1.0.0¦1.1.0¦1.0.1»"}'),
    "parts of a version": ("a.py", "VERSION = («1¦2¦1», «0¦0¦1»)\n"),
    "items of a version": ("a.json", '{"version": [«1¦2¦1», «0¦0¦1»]}'),
    "operands": ("a.py", "x = «a¦b¦a» + «c¦c¦d»\n"),
    "a name and its value": ("a.py", "«a¦b¦a» = «1¦1¦2»\n"),
    "arguments on one line": ("a.js", "f(«g(1)¦g(2)¦g(1)», «h(1)¦h(1)¦h(2)»);\n"),
    "two ends of a range": ("a.py", "r = dict(low=«1¦5¦1», high=«9¦9¦3»)\n"),
    "a value and the comment on it": ("a.yml", "uses: x@«1¦2¦1» # «one¦one¦v1»\n"),
    "positional arguments": ("a.py", "f(a«¦, b¦, c»)\n"),
    "parameters": ("a.go", "package p\nfunc f(a int«¦, b int¦, c int») {}\n"),
    "fields of a record": ("a.py", "def f():\n    return (a, b«¦, c¦, d»)\n"),
    "statements": ("a.py", "def f(x):\n«¦    x += 1\n¦    x *= 2\n»    return x\n"),
    "locals": ("a.js", "function f() {\n«¦  const a = next();\n¦  const b = next();\n»}\n"),
    "calls": ("a.py", "start()\n«¦save()\n¦close()\n»"),
    "middleware": ("a.js", "const app = make();\n«¦app.use(auth);\n¦app.use(files);\n»"),
    "items in the middle": ("a.py", "STEPS = [a, «¦b, ¦c, »z]\n"),
    "a key beside a spread": ("a.js", "x = { a«¦, ...rest¦, b» };\n"),
    "one key": ("a.json", '{«¦"k": 1, ¦»"a": 1«¦¦, "k": 2»}'),
    "one key in other quotes": ("a.py", "x = {«¦'k': 1¦\"k\": 2»}\n"),
    "one key in YAML": ("a.yml", "a: 1\n«¦k: 1\n¦k: 2\n»"),
    "one named record": ("a.yml", "- name: a\n«¦- name: b\n  run: x\n¦- name: b\n  run: y\n»"),
    "one named table": ("a.toml", 'a = 1\n«¦[[bin]]\nname = "b"\nx = 1\n¦[[bin]]\nname = "b"\ny = 1\n»'),
    "one key of a list of pairs": ("a.py", "P = [('a', 1)«¦, ('b', 2)¦, ('b', 3)»]\n"),
    "one method, far apart": ("a.py", "class A:\n«¦    def f(): 1\n¦»    a = 1\n    b = 1\n«¦¦    def f(): 2\n»"),
    "one line moved two ways": (
        "a.yml", "k:\n«¦  m: 1\n¦»  a: 1\n  b: 1\n«  m: 1\n¦¦»  c: 1\n  d: 1\n«¦¦  m: 1\n»"
    ),
    "arguments of a macro": ("a.rs", 'fn f() { println!("{}", a«¦, b¦, c»); }\n'),
    "one constant in two places": ("a.py", "«¦¦K = 1\nb = K\n»a = 1\n«¦K = 1\n¦»"),
    "a key and a table": ("a.toml", "a = 1\n«¦k = 1\n¦[k.b]\nc = 1\n»"),
    "one function": ("a.py", "a = 1\n«¦def f():\n    x = 1\n¦def f():\n    y = 1\n»"),
    "one class": ("A.java", "«¦class B { int a; }\n¦class B { int b; }\n»class A {}\n"),
    "one struct": ("a.rs", "«¦struct B { a: u8 }\n¦struct B { b: u8 }\n»fn f() {}\n"),
    "one overload": ("A.java", "class A {\n«¦void f(int a) {}\n¦void f(int b) {}\n»}\n"),
    "one method": ("a.go", "package p\n«¦func (a A) M() {}\n¦func (b *A) M() {}\n»"),
    "one constant": ("a.py", "a = 1\n«¦K = [1]\n¦K = [2]\n»"),
    "an import and a definition": ("a.py", "«¦from m import f\n¦def f(): ...\n»"),
    "one name from two modules": ("a.ts", '«¦import { f } from "a";\n¦import { f } from "b";\n»run();\n'),
    "two default exports": ("a.js", "«¦export default a;\n¦export default function b() {}\n»run();\n"),
    "one registration": ("a.py", 'a = 1\n«¦register("k", b)\n¦register("k", c)\n»'),
    "one slot of a registry": ("a.py", "R = {}\n«¦R['k'] = b\n¦R[\"k\"] = c\n»"),
    "the next number": ("a.py", "class K(Enum):\n    A = 1\n    B = 2\n«¦    C = 3\n¦    D = 3\n»"),
    "two new names for one thing": ("a.py", "def «a¦b¦c»():\n    return 1\n"),
    "two replacements for one item": ("a.toml", 'needs = ["«a>=1¦b>=2¦c>=3»"]\n'),
    "a deletion and an edit": ("a.py", "a = 1\n«def f(): return 1\n¦¦def f(): return 2\n»"),
    "a removed import": ("a.py", "«import os\n¦¦import os\nhere = os.getcwd()\n»z = 1\n"),
    "a renamed function": ("a.rs", "fn «a¦b¦a»() {}\n«¦¦fn c() { a() }\n»"),
    "a renamed parameter": ("a.py", "def f(«a¦b¦a»):\n    return «1¦1¦a»\n"),
    "a removed method": (
        "a.py", "class A:\n    z = 1\n«    def a(self): ...\n¦¦    def a(self): ...\n    def b(self): self.a()\n»"
    ),
    "a removed anchor": ("a.yml", "a: «&x 1¦1¦&x 1»\n«¦¦b: *x\n»"),
    "an export of what is gone": ("a.py", '«def f(): ...\n¦¦def f(): ...\n__all__ = ["f"]\n»z = 1\n'),
    "a phrase rewritten everywhere": ("a.py", "".join(f"{n} = db.«get¦load¦get»()\n" for n in "abc") + "«¦¦d = db.get()\n»"),
    "new indentation": ("a.yml", "a:\n«  ¦    ¦  »b: 1\n«¦¦  c: 1\n»"),
    "a side that does not parse": ("a.py", "a = 1\n«¦b = (\n¦c = 1\n»"),
    "another language": ("a.txt", "a = 1\n«¦b = 1\n¦c = 1\n»"),
    "two scripts": ("a.py", "«¦print(1)\n¦print(2)\n»"),
}  # fmt: skip


@pytest.mark.parametrize("name", MERGES)
def test_independent_changes_merge(name):
    path, marked, expected = MERGES[name]
    assert merge_structure(path, *versions(marked)) == expected.encode()


@pytest.mark.parametrize("name", REFUSALS)
def test_an_unsafe_merge_is_refused_whichever_side_is_ours(name):
    path, marked = REFUSALS[name]
    base, ours, theirs = versions(marked)
    assert merge_structure(path, base, ours, theirs) is None
    assert merge_structure(path, base, theirs, ours) is None


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: BOM_UTF8 + text.encode(),
        lambda text: text.encode("latin-1"),
        lambda text: text.rstrip().encode(),
        lambda text: BOM_UTF8 + text.rstrip().replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n", 1).encode(),
    ],
    ids=["crlf", "bom", "latin-1", "no final newline", "all three", "mixed endings"],
)
def test_how_the_text_is_encoded_survives(encode):
    base, ours, theirs = "# Café.\na = 'é'\n", "b = 'ü'  # ß\n", "c = 'ñ'\n"
    merged = merge_file("a.py", encode(base), encode(base + ours), encode(base + theirs))
    assert (merged.content, merged.conflicts) == (encode(base + ours + theirs), ())


def test_new_line_endings_on_one_side_apply_to_lines_that_the_other_added():
    merged = merge_structure("a.py", b"a = 1\n", b"a = 1\r\nb = 1\r\n", b"a = 1\nc = 1\n")
    assert merged == b"a = 1\r\nb = 1\r\nc = 1\r\n"


def test_a_failed_structural_merge_keeps_the_conflict_from_git():
    merged = merge_file("a.py", *versions("a = «1¦2¦3»\n"))
    assert [conflict.path for conflict in merged.conflicts] == ["a.py"]
    assert merged.content.startswith(b"<<<<<<< ours\na = 2\n")


def test_nesting_too_deep_to_follow_is_a_conflict():
    assert merge_structure("a.json", *versions("[" * 2000 + "«¦1¦2»" + "]" * 2000)) is None


def test_only_the_parser_for_the_merged_file_is_loaded():
    program = (
        "import sys, lanes, lanes.merge.names\n"
        "loaded = lambda: print(*sorted(m for m in sys.modules if m.startswith('tree_sitter') and '.' not in m))\n"
        "loaded(); lanes.merge_file('a.toml', b'', b'a = 1', b'b = 1'); loaded()"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert printed == "\ntree_sitter tree_sitter_toml\n"
