import pytest

from orchestrator.plan import import_graph

# Each case holds the importing file, its text, the files that it imports, and files that it does not.
CASES = [
    (
        "src/app/a.py",
        "import os, app.b as b\nfrom app import c",
        "src/app/b.py src/app/c.py",
        "src/app/os.py",
    ),
    (
        "src/app/a.py",
        "from . import (\n  b,  # one, c\n  x)",
        "src/app/__init__.py src/app/b.py",
        "src/app/c.py",
    ),
    ("src/app/x/a.py", "def f():\r\n    from ..b import c\r\n", "src/app/b.py", "src/app/x/b.py"),
    ("tests/test_a.py", "from app.b import *\nimport rig", "src/app/b.py tests/rig.py", "other/rig.py"),
    ("a.py", "from . import b\nfrom ... import c", "b.py", "c.py"),
    ("w/a.ts", "import {b} from './b.js'\nrequire(\"../c\")\nimport 'd'", "c/index.js w/b.ts", "w/d.ts"),
    ("a.tsx", "import('@/ui/b')\nexport * from './c'", "c.tsx src/ui/b.tsx", "b.tsx"),
    ("x/a.go", 'import (\n"fmt"\nb "h.io/m/pkg/b"\n)', "pkg/b/b.go x/c.go", "fmt/f.go pkg/b/b_test.go"),
    ("k/src/lib.rs", "pub mod a;\nmod b;", "k/src/a.rs k/src/b/mod.rs", "k/src/c.rs"),
    ("src/a/b.rs", "use crate::{c::T, d};\nuse super::e::F;", "src/a/e.rs src/c.rs src/d.rs", "src/e.rs"),
    ("j/x/Aa.java", "import static y.Bb.f;\nnew Cc()", "j/x/Cc.java j/y/Bb.java", "j/x/Dd.java"),
    ("src/a.c", '#include "a.h"\n# include <k/b.h>', "include/k/b.h src/a.h", "other/a.h"),
]


@pytest.mark.parametrize(("importer", "text", "imported", "others"), CASES)
def test_imports_are_resolved(importer, text, imported, others):
    files = dict.fromkeys([*imported.split(), *others.split(), "src/app/__init__.py"], b"\xff")
    files[importer] = text.encode()
    assert import_graph(files, files.__getitem__)[importer] == imported.split()


def test_files_of_other_kinds_are_not_read():
    assert import_graph(["logo.png"], {}.__getitem__) == {"logo.png": []}
