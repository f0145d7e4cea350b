"""This module matches globs against the repository's paths.

wcmatch is not used: its `**` crosses `/` only as a whole path segment, and `[id]` never matches itself. Rewriting globs
can work around that, but the result was about five times as slow as this module, both to build and to match.
"""

import re
from collections.abc import Collection, Iterable
from itertools import accumulate

from lanes.files.nesting import DEPTH_MAX
from lanes.files.tree import parents

_WILDCARD = re.compile(r"[*?\[{]")
_TOKEN = re.compile(r"(?:\*\*+/)+|\*+|[?{},]|\[[!^]?[^\]/]+\]|.", re.DOTALL)
_WILDCARD_REGEX = {"*": "[^/]*", "?": "[^/]"}


def is_literal(glob: str) -> bool:
    return not _WILDCARD.search(glob)


class Globs:
    """Globs are relative to the repository's root. `*` does not cross `/`, `**` does, and `{a,b}` matches either.

    A glob that names a path in `existing`, such as `[id].tsx`, means only that path. A glob that
    ends in a plain name or in `/`, such as `src` or `**/tests`, also covers everything below it.
    """

    def __init__(self, globs: Iterable[str], existing: Collection[str] = ()) -> None:
        normalized = list(map(_normalize, globs))
        # A pattern also matches its own text: `app/[id]/page.tsx` may be a file that is yet to be written.
        self.named = frozenset(normalized)
        self.patterns = [glob for glob in normalized if glob not in existing and not is_literal(glob)]
        self._pattern = re.compile("|".join(map(_translate, self.patterns)) or "(?!)", re.DOTALL)

    def matches(self, path: str) -> bool:
        return (
            path in self.named
            or self._pattern.fullmatch(path) is not None
            or not self.named.isdisjoint(parents(path))
        )


def _normalize(glob: str) -> str:
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if not parts or (glob.endswith("/") and "*" in parts[-1]):
        parts.append("**")
    return "/".join(parts)


def _translate(glob: str) -> str:
    tokens = _TOKEN.findall(glob)
    depths = list(accumulate((token == "{") - (token == "}") for token in tokens))
    # Braces that are nested too deep to compile mean themselves, as unbalanced ones do.
    balanced = min(depths) >= 0 and depths[-1] == 0 and max(depths) <= DEPTH_MAX
    pieces = []
    for before, token, depth in zip(["/", *tokens], tokens, depths, strict=False):
        if balanced and (token in "{}" or (token == "," and depth)):
            pieces.append({"{": "(?:", ",": "|", "}": ")"}[token])
        elif token.startswith("**") and token.endswith("/"):
            # As a whole path segment, `**/` may also match no directory at all.
            pieces.append("(?:[^/]+/)*" if before in "/{," else ".*/")
        elif token.startswith("**"):
            pieces.append(".*")
        elif token.startswith("[") and len(token) > 1:
            # Frameworks name directories `[id]`, so a character class also matches its own text.
            pieces.append(f"(?:{re.escape(token)}|{_character_class(token[1:-1])})")
        else:
            pieces.append(_WILDCARD_REGEX.get(token) or re.escape(token))
    below = "" if re.search(r"[*?][^/]*$", glob) else "(?:/.*)?"
    return f"(?:{''.join(pieces)}{below})"


def _character_class(body: str) -> str:
    negated = body[0] in "!^" and len(body) > 1
    spans = re.findall(r"(.)(?:-(.))?", body[1:] if negated else body, re.DOTALL)
    ranges = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in spans)
    return f"[^/{ranges}]" if negated else f"[{ranges}]"
