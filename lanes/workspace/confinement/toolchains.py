"""This module finds the user's compilers, interpreters and downloaded packages."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew/.linuxbrew"),
    *("/var/lib/alternatives", "/var/cache/fontconfig", "/etc/resolv.conf", "/etc/localtime"),
    *("/System/Library", "/System/Cryptexes", "/Library/Apple", "/Library/Developer", "/Library/Frameworks"),
    *("/Library/Java", "/Applications/Xcode.app", "/var/db/dyld", "/var/db/timezone", "/var/select"),
)
# This list must not name a directory that also holds tokens, as `.cargo`, `.m2` and `.local/share` do.
IN_HOME = (
    *(".pyenv", ".rbenv", ".nodenv", ".nvm", ".volta", ".asdf", ".tool-versions", ".sdkman/candidates"),
    *(".rustup", ".cargo/bin", ".ghcup", ".opam", ".bun/bin", ".deno/bin", ".cache/ms-playwright"),
    *(".local/share/uv/python", ".local/share/mise/installs", ".config/mise/config.toml"),
    *(".cache/pypoetry/virtualenvs", ".local/share/virtualenvs", ".cache/node/corepack"),
)
# Only lanes that cannot download get these package caches. Other lanes fill caches of their own.
PACKAGES_IN_HOME = (".cargo/registry", "go/pkg/mod", ".m2/repository", ".nuget/packages", ".local/lib")
ROOT_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR"),
    *("RUSTUP_HOME", "GOROOT", "JAVA_HOME", "DOTNET_ROOT", "ANDROID_HOME", "SDKROOT", "DEVELOPER_DIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
)
_GOROOT = ("bin", "src", "pkg", "lib", "api", "VERSION", "go.env")
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")


def search_path() -> list[Path]:
    """Return the directories on PATH that we can enter. A relative entry would depend on where pi was started."""
    absolute = filter(os.path.isabs, os.get_exec_path())
    return [Path(entry) for entry in absolute if os.path.isdir(entry) and os.access(entry, os.X_OK)]


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join(map(str, search_path())))


def installed(environments: Iterable[Path]) -> Iterator[Path]:
    """Yield the paths that the programs on PATH and the virtual `environments` need in order to run.

    Any of them may be missing or closed to us. The tests of `os.path` then say no, where those of `Path` raise.
    """
    yield from (Path(os.environ[name]) for name in ROOT_VARIABLES if os.path.isabs(os.environ.get(name, "")))
    directories = {*search_path(), *(environment / "bin" for environment in environments)}
    for directory in [path for path in directories if not str(path).startswith(SYSTEM)]:
        # Installers such as pipx put only a link on PATH.
        with suppress(OSError):
            targets = (
                Path(os.path.realpath(link)).parent for link in directory.iterdir() if os.path.islink(link)
            )
            directories.update(target for target in targets if target.name == "bin")
    directories.update([home for directory in directories if (home := _interpreter_home(directory.parent))])
    for directory in directories:
        yield directory
        if directory.name == "bin":
            yield from (directory.parent / name for name in _BESIDE_BIN)
            # Go looks for its standard library and its tools beside its program.
            for goroot in (directory.parent, directory.parent / "go"):
                yield from (goroot / name for name in _GOROOT if os.path.isdir(goroot / "pkg/tool"))
            if directory.parent not in (Path.home(), Path.home() / ".local"):
                yield directory.parent / "share"


def editable_sources(environments: Iterable[Path], root: Path) -> list[Path]:
    """Return the import paths under `root` that editable installs in these environments point to."""
    found: list[Path] = []
    sites = (
        prefix / site
        for prefix in environments
        for site in glob("lib/python*/site-packages", root_dir=prefix)
    )
    for packages in sites:
        with suppress(OSError):
            for listing in sorted(packages.glob("*.pth")):
                found += map(Path, os.fsdecode(listing.read_bytes()).splitlines())
            for finder in sorted(packages.glob("__editable__*_finder.py")):
                mapping = re.search(r"^MAPPING\b.*", os.fsdecode(finder.read_bytes()), re.MULTILINE)
                if mapping:
                    found += (Path(path).parent for path in re.findall(r"'(/[^']*)'", mapping[0]))
    return [path for path in dict.fromkeys(found) if path.is_relative_to(root)]


def _interpreter_home(environment: Path) -> Path | None:
    with suppress(OSError):
        settings = os.fsdecode((environment / "pyvenv.cfg").read_bytes())
        # The directory must hold a Python, because a submodule's `pyvenv.cfg` could name any directory.
        home = re.search(r"^home *= *(/.*?)\s*$", settings, re.MULTILINE)
        if home and any(os.access(Path(home[1], name), os.X_OK) for name in ("python3", "python", "pypy3")):
            return Path(home[1])
    return None
