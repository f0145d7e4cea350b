"""This module decides which files hold credentials, and so are hidden from every tool."""

import re
from collections.abc import Iterable

from lanes.files.globs import Globs

# Editors, file managers, merge tools and people add these marks to the name of a copy or a variant.
_MARKS_BEFORE = r"(?:\.?#|\._?|copy of )?"
_MARKS = (
    r"(?:[-._ ~#()\d]|backup|back|bak|bkp|copy|new|old|original|orig|previous|prev|rej|saved?|sw[a-p]|te?mp"
    r"|base|local|remote|development|dev|production|prod|staging|stage|test|live|qa|ci)*"
)


def _with_variants(*names: str) -> re.Pattern[str]:
    """Match a name that fits one of the regular expressions, with or without the marks of a copy."""
    return re.compile(f"{_MARKS_BEFORE}(?:{'|'.join(names)}){_MARKS}", re.IGNORECASE | re.DOTALL)


_ALWAYS_SECRET = _with_variants(
    r"\.env(?:rc)?(?:[^a-z].*)?",
    r".*\.env",
    r"\.(?:dev\.vars|netrc|pgpass|pypirc|git-credentials)",
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[-_][\w-]*)?",
)
# If they are committed, these files are fixtures or plain config that the project's tests need.
_SECRET_UNLESS_COMMITTED = _with_variants(
    r".*\.(?:pem|key|p12|pfx|jks|tfvars|tfstate)",
    r"\.npmrc",
    rf"credentials(?:{_MARKS}\.json)?",
    rf"secrets{_MARKS}\.(?:json|toml|ya?ml)",
)
# A plain `.env` or `.envs` directory often holds virtual environments, so only the hidden files in `.envs` count.
_IN_SECRET_DIRECTORY = re.compile(r"(?:^|/)(?:\.env\.d/|\.secrets/|\.envs/\.)")
_TEMPLATES = re.compile(r"example|sample|template|[-._](?:dist|defaults)$", re.IGNORECASE)
# Installed packages ship CA bundles and test keys, which are nobody's secret.
_PACKAGE_DIRECTORIES = frozenset({"site-packages", "node_modules", "vendor"})

RULES = repr(
    [
        _ALWAYS_SECRET.pattern,
        _SECRET_UNLESS_COMMITTED.pattern,
        _IN_SECRET_DIRECTORY.pattern,
        _TEMPLATES.pattern,
        sorted(_PACKAGE_DIRECTORIES),
    ]
)
"""A cache of secret files is valid only for as long as this text stays the same."""


class SecretFiles:
    def __init__(self, exposed: Iterable[str] = ()) -> None:
        self._exposed = Globs(exposed)

    def hides(self, path: str, *, committed: bool = False) -> bool:
        name = path.rpartition("/")[2]
        is_private = not committed and (
            _SECRET_UNLESS_COMMITTED.fullmatch(name) or _IN_SECRET_DIRECTORY.search(path)
        )
        if not (is_private or _ALWAYS_SECRET.fullmatch(name)):
            return False
        harmless = _TEMPLATES.search(name) or not _PACKAGE_DIRECTORIES.isdisjoint(path.split("/"))
        return not harmless and not self._exposed.matches(path)
