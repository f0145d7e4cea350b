"""Many lanes each add to one shared file, and are merged in turn against the same base."""

import re

import pytest

from lanes.merge.structure import merge_structure

LANES = 40

# `«…»` is what each lane adds, with `N` standing for its number. The template is also the expected result.
TEMPLATES = {
    "imports.py": "import os\n«import plugin_N\n»\nprint(os)\n",
    "shebang.py": "#!/usr/bin/env python\n«import plugin_N\n»import os\n",
    "docstring.py": '"""Plugins."""\n«from .plugin_N import PluginN\n»',
    "one_line.py": 'from .all import first«, name_N»\n\n__all__ = ["first"«, "name_N"»]\n',
    "wrapped.py": 'from .all import (\n«    name_N,\n»    last,\n)\n\n__all__ = (\n«    "name_N",\n»    "last",\n)\n',
    "everything.py": 'import os\n«import mod_N\n»\nTABLE = {\n«    "N": mod_N.run,  # lane N\n»}\n'
        '«\n\n@hook\ndef on_N():\n    pass\n»',
    "mixed.py": "import os\n«import mod_N\n»«\n\ndef on_N():\n    return mod_N\n»\n\ndef main():\n    pass\n",
    "registry.py": 'REGISTRY = {}\n«REGISTRY["kN"] = N\n»«»',
    "calls.py": 'register("first", 0)\n«register("kN", N)\n»',
    "setup.py": 'def setup(app):\n«    app.add_command(command_N)\n»    return app\n',
    "methods.py": "class Shell:\n    name = 1\n«\n    # Lane N.\n    def do_N(self):\n        pass\n»",
    "list.py": "PLUGINS = [\n    First,\n«    PluginN,\n»]\n",
    "empty_list.py": "PLUGINS = [\n«    PluginN,\n»]\n",
    "tuple.py": 'APPS = ("first", "second"«, "app_N"»)\n',
    "extended.py": '__all__ = []\n«__all__ += ["name_N"]\n»',
    "keywords.py": "TABLE = dict(first=0«, key_N=N»)\n",
    "index.js": 'const a = require("./a");\n«const mN = require("./mN");\n»\nmodule.exports = { a«, mN» };\n',
    "exports.js": '"use strict";\n«exports.fN = () => N;\n»',
    "routes.js": 'const app = make();\n«app.get("/N", handleN);\n»app.listen(80);\n',
    "index.ts": 'import { a«, aN» } from "./a";\n«export * from "./mN";\n»\nexport { a«, aN» };\n',
    "barrel.ts": '«export { default as MN } from "./mN";\n»',
    "types.ts": "interface Events {\n  a: 1;\n«  eN: string;\n»}\nenum Kind {\n  A,\n«  KN,\n»}\n",
    "union.ts": 'export type Kind =\n  | "a"\n  | "b"«\n  | "kN"»;\n',
    "view.tsx": "export const A = () => <a />;\n«\n/** Lane N. */\nexport const BN = () => <b>N</b>;\n»",
    "main.go": 'package main\n\nimport (\n\t"fmt"\n«\t"x.test/pN"\n»)\n\nvar table = map[string]int{\n«\t"kN": pN.V,\n»}\n',
    "init.go": 'package main\n\nfunc init() {\n«\tRegister("kN", N)\n»}\n',
    "inits.go": "package main\n«\nfunc init() { fN() }\n»",
    "switch.go": 'package p\n\nfunc f(k string) {\n\tswitch k {\n\tcase "a":\n\t\ta()\n«\tcase "kN":\n\t\tfN()\n»\t}\n}\n',
    "lib.rs": "pub mod a;\n«pub mod mN;\n»\nuse a::{b«, cN»};\n«\n#[test]\nfn tN() {}\n»",
    "enum.rs": "enum K {\n    A,\n«    /// Lane N.\n    KN,\n»}\nfn all() -> Vec<K> {\n    vec![K::A«, K::KN»]\n}\n",
    "match.rs": 'fn f(k: &str) -> u8 {\n    match k {\n«        "kN" => N,\n»        _ => 0,\n    }\n}\n',
    "Table.java": 'import a.A;\n«import a.BN;\n»\nclass Table {\n    static {\n«        ALL.put("kN", new BN());\n»    }\n'
        '«\n    void on(BN b) {}\n»}\n',
    "All.java": "class All {\n    List<P> all = List.of(\n        new A()«,\n        new PlugN()»);\n}\n",
    "Kind.java": "enum Kind {\n    A«,\n    KN»;\n\n    int size;\n}\n",
    "package.json": '{\n  "dependencies": {\n    "a": "1"«,\n    "dN": "1"»\n  },\n  "files": ["a"«, "fN"»]\n}\n',
    "Cargo.toml": '[dependencies]\n«dN = "1"\n»\n[features]\nall = ["a"«, "fN"»]\n«\n# Lane N.\n[[bin]]\nname = "bN"\n»',
    "ci.yml": "jobs:\n  a:\n    run: a\n«  # Lane N.\n  jN:\n    run: rN\n»needs:\n  - a\n«  - jN\n»",
}  # fmt: skip


def filled(template, lanes):
    def additions(found):
        return "".join(re.sub(r"(?<![A-Z]{2})N(?![A-Za-z])", str(lane), found[1]) for lane in lanes)

    return re.sub("«(.*?)»", additions, template, flags=re.DOTALL).encode()


def merge_in_turn(path, base, sides):
    merged = sides[0]
    for side in sides[1:]:
        merged = merge_structure(path, base, merged, side)
        assert merged is not None, side
    return merged


@pytest.mark.parametrize("path", TEMPLATES)
def test_every_addition_is_kept_in_merge_order(path):
    template, lanes = TEMPLATES[path], range(10, 10 + LANES)
    merged = merge_in_turn(path, filled(template, ()), [filled(template, [lane]) for lane in lanes])
    assert merged.decode() == filled(template, lanes).decode()


@pytest.mark.parametrize(
    ("path", "template"),
    [
        (
            "__init__.py",
            '# Licence.\n\n"""Plugins."""\n\n«from .pN import PN\n»\n__all__ = [\n«    "PN",\n»]\n',
        ),
        ("test_all.py", "import pytest\n«\n\ndef test_N():\n    pass\n»"),
        ("all.go", 'package all\n\nimport (\n«\t_ "x.test/pN"\n»)\n'),
        ("index.js", '«const mN = require("./mN");\n»\nmodule.exports = {\n«  mN,\n»};\n'),
        ("table.json", '{\n  "version": 1«,\n  "kN": N»\n}\n'),
        ("table.toml", "[plugins]\n«kN = N\n»"),
        ("table.yaml", "plugins:\n«  kN: N\n»"),
    ],
)
def test_a_file_that_every_lane_creates_gets_all_their_additions(path, template):
    lanes = range(LANES)
    merged = merge_in_turn(path, b"", [filled(template, [lane]) for lane in lanes])
    assert merged.decode() == filled(template, lanes).decode()


@pytest.mark.parametrize(
    ("path", "base", "side", "expected"),
    [
        ("a.py", "__all__ = []\n", '__all__ = ["{0}"]\n', '__all__ = ["a", "b", "c"]\n'),
        (
            "a.py",
            "T = {}\n",
            'T = {{\n    "{0}": 1,\n}}\n',
            'T = {\n    "a": 1,\n    "b": 1,\n    "c": 1,\n}\n',
        ),
        (
            "a.py",
            "class T:\n    pass\n",
            "class T:\n    {0} = 1\n",
            "class T:\n    a = 1\n    b = 1\n    c = 1\n",
        ),
        (
            "a.py",
            "x = 1\n",
            "import os\nimport {0}\nx = 1\n",
            "import os\nimport a\nimport b\nimport c\nx = 1\n",
        ),
        ("a.py", "x = 1\n", "from t import z, {0}\nx = 1\n", "from t import z, a, b, c\nx = 1\n"),
        ("a.py", "", "import {0}\nadd({0})\n", "import a\nimport b\nimport c\nadd(a)\nadd(b)\nadd(c)\n"),
        ("a.js", "export {};\n", "export {{ {0} }};\n", "export { a, b, c };\n"),
        (
            "a.js",
            "module.exports = {};\n",
            "module.exports = {{ {0} }};\n",
            "module.exports = { a, b, c };\n",
        ),
        ("a.json", "{}\n", '{{"{0}": 1}}\n', '{"a": 1, "b": 1, "c": 1}\n'),
        ("a.json", "[]\n", '["{0}"]\n', '["a", "b", "c"]\n'),
        ("a.yml", "all:\n", "all:\n  {0}: 1\n", "all:\n  a: 1\n  b: 1\n  c: 1\n"),
        ("a.yml", "all: []\n", "all:\n  - {0}\n", "all:\n  - a\n  - b\n  - c\n"),
        ("a.rs", "use m::x;\n", "use m::{{x, {0}}};\n", "use m::{x, a, b, c};\n"),
        (
            "a.go",
            'package p\nimport "x"\n',
            'package p\nimport (\n\t"x"\n\t"{0}"\n)\n',
            'package p\nimport (\n\t"x"\n\t"a"\n\t"b"\n\t"c"\n)\n',
        ),
    ],
)
def test_the_first_entries_may_change_the_shape_of_the_list(path, base, side, expected):
    sides = [side.format(name).encode() for name in "abc"]
    assert merge_in_turn(path, base.encode(), sides).decode() == expected
