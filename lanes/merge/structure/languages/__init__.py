"""This package has a `Grammar` for each language. None of them imports tree-sitter."""

from lanes.merge.structure.grammar import Grammar
from lanes.merge.structure.languages.data import JSON, TOML, YAML
from lanes.merge.structure.languages.go import GO
from lanes.merge.structure.languages.java import JAVA
from lanes.merge.structure.languages.javascript import JAVASCRIPT, TSX, TYPESCRIPT
from lanes.merge.structure.languages.python import PYTHON
from lanes.merge.structure.languages.rust import RUST

_BY_EXTENSION = {
    **dict.fromkeys(("py", "pyi"), PYTHON),
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), JAVASCRIPT),
    **dict.fromkeys(("ts", "mts", "cts"), TYPESCRIPT),
    "tsx": TSX,
    "go": GO,
    "rs": RUST,
    "java": JAVA,
    **dict.fromkeys(("json", "jsonc"), JSON),
    "toml": TOML,
    **dict.fromkeys(("yaml", "yml"), YAML),
}


def grammar_for(path: str) -> Grammar | None:
    _, dot, extension = path.rpartition(".")
    return _BY_EXTENSION.get(extension) if dot else None
