"""This module decides which files hold credentials, and so are hidden from every tool."""

from collections.abc import Iterable
from fnmatch import translate
from re import IGNORECASE, Pattern, compile

from lanes.files.globs import Globs


def _name_pattern(*globs: str) -> Pattern[str]:
    return compile("|".join(map(translate, globs)), IGNORECASE)


_ALWAYS_SECRET = _name_pattern(
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".netrc", ".pgpass", ".pypirc", ".git-credentials"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
)
# If they are committed, these files are fixtures or plain config that the project's tests need.
_SECRET_UNLESS_COMMITTED = _name_pattern(
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.tfvars", "*.tfstate", "*.tfstate.backup", ".npmrc"),
    *("credentials", "credentials.json", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
_TEMPLATES = _name_pattern("*example*", "*sample*", "*template*", "*.dist", "*.defaults")
# Installed packages ship CA bundles and test keys, which are nobody's secret.
_PACKAGE_DIRECTORIES = frozenset({"site-packages", "node_modules", "vendor"})


class SecretFiles:
    def __init__(self, exposed: Iterable[str] = ()) -> None:
        self._exposed = Globs(exposed)

    def hides(self, path: str, *, committed: bool = False) -> bool:
        name = path.rpartition("/")[2]
        if not (_ALWAYS_SECRET.match(name) or (not committed and _SECRET_UNLESS_COMMITTED.match(name))):
            return False
        harmless = _TEMPLATES.match(name) or not _PACKAGE_DIRECTORIES.isdisjoint(path.split("/"))
        return not harmless and not self._exposed.matches(path)
