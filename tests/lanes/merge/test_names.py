"""One lane removes a name, and another starts to use it."""

import subprocess
import sys

import pytest

from lanes.files.contents import Contents
from lanes.files.tree import Base, Tree
from lanes.merge.lines import merge_lines
from lanes.merge.names import RemovedNameChecker
from oplog import Blobs, Change, Entry, content_id


class Round:
    """All lanes start from `files`. A lane maps paths to new texts, where `None` deletes the file."""

    def __init__(self, directory, files):
        (directory / "objects").mkdir(parents=True)
        self.contents = Contents(directory / "objects", Blobs(directory / "blobs"))
        self.base = self.tree = Tree(Base(lambda: {path: self.entry(text) for path, text in files.items()}))
        self.checker = RemovedNameChecker(self.contents)

    def entry(self, text):
        if text is None:
            return None
        content = text.encode() if isinstance(text, str) else text
        self.contents.blobs.put([content])
        return Entry("file", content_id(content))

    def submit(self, lane, *, accept=True):
        changes = [
            Change(path=p, before=self.base.get(p), after=self.entry(text)) for p, text in lane.items()
        ]
        merged = self.tree.apply(map(self._rebased, changes))
        conflicts = self.checker.conflicts(changes, merged)
        if accept and not conflicts:
            self.checker.accept(changes)
            self.tree = merged
        return conflicts

    def _rebased(self, change):
        current = self.tree.get(change.path)
        if current == change.before:
            return change
        versions = (self.contents.read(entry.oid) for entry in (change.before, current, change.after))
        merged = merge_lines(change.path, *versions)
        assert not merged.conflicts
        return Change(path=change.path, before=current, after=self.entry(merged.content))


GAP = "\n\nz = 1\n\n"
PYTHON = {"src/app/__init__.py": "", "src/app/db.py": "def old():\n    pass\n" + GAP}
PYTHON_RENAME = {"src/app/db.py": "def new():\n    pass\n" + GAP}
SCRIPT = {"src/db.ts": "export function old() {}\n"}
SCRIPT_RENAME = {"src/db.ts": "export function fresh() {}\n"}
GO = {"go.mod": "module x.test/app\n", "db/db.go": "package db\n\nfunc old() {}\n"}
GO_RENAME = {"db/db.go": "package db\n\nfunc fresh() {}\n"}
RUST = {"src/db.rs": "pub fn old() {}\n"}
RUST_RENAME = {"src/db.rs": "pub fn fresh() {}\n"}
JAVA = {"src/main/java/a/Db.java": "package a;\npublic class Db {\n    public static void old() {}\n}\n"}
JAVA_RENAME = {path: text.replace("old", "fresh") for path, text in JAVA.items()}


def python(text, path="src/app/api.py"):
    return PYTHON, PYTHON_RENAME, {path: text}


# Each case holds the base, the lane that removes `old`, and the lane that adds a use of it.
CONFLICTS = {
    "same file": python(PYTHON["src/app/db.py"] + "old()\n", "src/app/db.py"),
    "from import": python("from app.db import old\n"),
    "relative import": python("from .db import (\n    old as other,\n)\n"),
    "import in a function": python("def f():\n    from app.db import old\n", "tests/test_db.py"),
    "module attribute": python("from . import db\ndb.old()\n"),
    "dotted path": python("import app.db\napp.db.old()\n"),
    "module alias": python("import app.db as d\nprint(f'{d.old()}')\n"),
    "wildcard": python("from .db import *\nold()\n"),
    "deleted file": (PYTHON, {"src/app/db.py": None}, {"cli.py": "from app.db import old\n"}),
    "moved away": (PYTHON, {**PYTHON_RENAME, "src/app/b.py": "def old(): ...\n"}, {"c.py": "from app.db import old\n"}),
    "now a method": (PYTHON, {"src/app/db.py": "class A:\n    def old(self): ...\n"}, {"c.py": "from app.db import old\n"}),
    "removed import": ({"a.py": "import old\n" + GAP}, {"a.py": GAP}, {"a.py": "import old\n" + GAP + "old.f()\n"}),
    "re-export": (
        {"p/__init__.py": "from .a import (\n    old,\n    b,\n)\n"},
        {"p/__init__.py": "from .a import (\n    b,\n)\n"},
        {"p/c.py": "from . import old\n"},
    ),
    "named import": (SCRIPT, SCRIPT_RENAME, {"src/ui/a.tsx": 'import { old } from "../db.js";\n'}),
    "namespace": (SCRIPT, SCRIPT_RENAME, {"src/a.ts": 'import * as db from "@/db";\ndb.old();\n'}),
    "export from": (SCRIPT, SCRIPT_RENAME, {"src/index.ts": 'export { old } from "./db";\n'}),
    "require": (
        {"my-db/index.js": "exports.old = () => 1;\n"},
        {"my-db/index.js": "exports.fresh = () => 1;\n"},
        {"a.js": 'const { old } = require("./my-db");\n'},
    ),
    "go package": (GO, GO_RENAME, {"db/a.go": "package db\n\nfunc f() { old() }\n"}),
    "go import": (GO, GO_RENAME, {"a.go": 'package main\n\nimport "x.test/app/db"\n\nvar f = db.old\n'}),
    "rust use": (RUST, RUST_RENAME, {"src/a.rs": "use crate::db::{self, old};\n"}),
    "rust path": (RUST, RUST_RENAME, {"src/a.rs": "fn f() { super::db::old() }\n"}),
    "rust macro": (RUST, RUST_RENAME, {"src/a.rs": "use crate::db;\nfn f() { assert!(db::old()) }\n"}),
    "java package": (JAVA, JAVA_RENAME, {"src/test/java/a/T.java": "package a;\nclass T { void f() { Db.old(); } }\n"}),
    "java import": (JAVA, JAVA_RENAME, {"src/main/java/b/B.java": "import a.Db;\nclass B { void f() { Db.old(); } }\n"}),
    "java class": ({"a/old.java": "package a;\nclass old {}\n"}, {"a/old.java": None}, {"a/B.java": "class B { old o; }\n"}),
}  # fmt: skip

HARMLESS = {
    "string and comment": python("from . import db\nprint('old')  # db.old\n"),
    "another module": python("from .other import old\nfrom . import db\nold()\n"),
    "another package's module": python("from db import old\n"),
    "unrelated attribute": python("from . import db\nrow.old()\n"),
    "no import": python("import db\nold()\n"),
    "local": python(PYTHON["src/app/db.py"] + "def f(rows):\n    for old in rows:\n        print(old)\n", "src/app/db.py"),
    "keyword": python(PYTHON["src/app/db.py"] + "f(old=1)\n", "src/app/db.py"),
    "own definition": python("from .db import *\ndef old(): ...\nold()\n"),
    "alias kept": (PYTHON, {"src/app/db.py": "def new(): ...\nold = new\n"}, {"c.py": "from app.db import old\n"}),
    "moved and imported back": (PYTHON, {"src/app/db.py": "from .b import old\n"}, {"c.py": "from app.db import old\n"}),
    "moved behind a wildcard": (PYTHON, {"src/app/db.py": "from .b import *\n"}, {"c.py": "from app.db import old\n"}),
    "module became a package": (
        PYTHON,
        {"src/app/db.py": None, "src/app/db/__init__.py": "def old(): ...\n"},
        {"c.py": "from app.db import old\n"},
    ),
    "submodule": (
        {"p/__init__.py": "from . import old\n", "p/old.py": ""}, {"p/__init__.py": ""}, {"c.py": "from p import old\n"}
    ),
    "use that was there": (
        {**PYTHON, "c.py": "from app.db import old\n"}, PYTHON_RENAME, {"c.py": "from app.db import old, z\n"}
    ),
    "exported under the old name": (
        SCRIPT,
        {"src/db.ts": "function fresh() {}\nexport { fresh as old };\n"},
        {"src/a.ts": 'import { old } from "./db";\n'},
    ),
    "package of that name": (SCRIPT, SCRIPT_RENAME, {"src/a.ts": 'import { old } from "db";\n'}),
    "another language": (SCRIPT, SCRIPT_RENAME, {"src/a.py": "from .db import old\n"}),
    "go local": (GO, GO_RENAME, {"db/a.go": "package db\n\nfunc f() { old := 1; g(old) }\n"}),
    "go field": (GO, GO_RENAME, {"db/a.go": "package db\n\nvar t = T{old: r.old}\n"}),
    "go other module": (GO, GO_RENAME, {"a.go": 'package main\n\nimport "y.test/db"\n\nvar f = db.old\n'}),
    "go moved in its package": (
        GO, {**GO_RENAME, "db/b.go": GO["db/db.go"]}, {"db/a.go": "package db\n\nfunc f() { old() }\n"}
    ),
    "rust macro's local": (RUST, RUST_RENAME, {"src/a.rs": "use crate::db::*;\nm! { let old = 1; f(old) }\n"}),
    "rust method": (RUST, RUST_RENAME, {"src/a.rs": "use crate::db::*;\nfn f(r: R) { r.old(); R::old() }\n"}),
    "java inherited": (JAVA, JAVA_RENAME, {"src/main/java/a/B.java": "class B extends C { Db d; void f() { old(); } }\n"}),
}  # fmt: skip


@pytest.mark.parametrize("step", [1, -1], ids=["removal first", "use first"])
@pytest.mark.parametrize("name", CONFLICTS)
def test_a_new_use_of_a_removed_name_stops_the_later_lane(tmp_path, name, step):
    files, removal, use = CONFLICTS[name]
    first, second = (removal, use)[::step]
    round = Round(tmp_path, files)
    assert round.submit(first) == []
    [conflict], [user], definer = round.submit(second), use, next(iter(removal))
    assert conflict.path == user
    assert (
        conflict.reason == f"one lane removed `old` from {definer}, and another added a use of it in {user}"
    )


@pytest.mark.parametrize("step", [1, -1], ids=["removal first", "use first"])
@pytest.mark.parametrize("name", HARMLESS)
def test_a_word_that_does_not_refer_to_the_removed_definition_is_no_conflict(tmp_path, name, step):
    files, *lanes = HARMLESS[name]
    round = Round(tmp_path, files)
    assert [round.submit(lane) for lane in lanes[::step]] == [[], []]


def test_checking_without_accepting_records_nothing(tmp_path):
    files, removal, use = CONFLICTS["from import"]
    round = Round(tmp_path, files)
    assert round.submit(removal, accept=False) == []
    assert round.submit(use) == []
    assert round.submit(removal) == round.submit(removal) != []


def test_a_lane_does_not_conflict_with_itself(tmp_path):
    files, removal, use = CONFLICTS["from import"]
    assert Round(tmp_path, files).submit(removal | use) == []


def test_a_use_that_was_removed_again_is_no_conflict(tmp_path):
    files, removal, use = CONFLICTS["from import"]
    round = Round(tmp_path, files)
    round.submit(use)
    round.base = round.tree
    assert round.submit(removal | dict.fromkeys(use, "from app.db import new\n")) == []


def test_ordinary_rounds_parse_nothing(tmp_path):
    program = """if True:
        import pathlib, sys
        from tests.lanes.merge.test_names import Round

        text = "from typing import Optional\\nLIMIT = 1\\n\\ndef run(rows):\\n    total = LIMIT\\n    return total\\n"
        edits = [("= 1", "= 2"), ("total", "count"), ("rows", "rows, total"), ("Optional", "Any"), ("run", "go")]
        edits += [("return total", "return run(Optional, rows)")]
        round = Round(pathlib.Path(sys.argv[1]), {f"m{n}.py": text for n in range(60)})
        conflicts = [round.submit({f"m{n}.py": text.replace(*edits[n % len(edits)])}) for n in range(60)]
        print(any(conflicts), "tree_sitter" in sys.modules)
    """
    root = __file__.rpartition("/tests/")[0]
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path], cwd=root, text=True, timeout=60
    )
    assert printed == "False False\n"
