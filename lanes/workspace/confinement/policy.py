"""The access policy says what a command may touch outside its lane. Each back end enforces it differently."""

import ipaddress
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from lanes.git import Repository
from lanes.workspace.confinement import toolchains
from lanes.workspace.disk.cache import cache_directory
from oplog import Sandbox, UserError

Access = Literal["none", "read", "write", "connect"]

# The home directory is denied by default. These paths stay denied even if the user allows a parent.
_CREDENTIALS_IN_HOME = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc", ".pgpass"),
    *(".pi", ".git-credentials", ".config/gcloud", ".config/gh", ".config/git/credentials", ".config/pi"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".m2/settings.xml", ".gem/credentials"),
    *(".vault-token", ".password-store", ".local/share/keyrings", ".cache/huggingface/token"),
    "Library/Keychains",
)
_CREDENTIALS_IN_ETC = ("environment", "pip.conf", "npmrc", "kubernetes", "rancher")
_LINKS_FOLLOWED_MAX = 40


class AllowedHost(NamedTuple):
    name: str
    port: int

    @property
    def address(self) -> str | None:
        """Return the IP address, or `None` for a name that needs a DNS lookup."""
        try:
            return str(ipaddress.ip_address("127.0.0.1" if self.name == "localhost" else self.name))
        except ValueError:
            return None

    @property
    def is_local(self) -> bool:
        return self.address is not None and ipaddress.ip_address(self.address).is_loopback


@dataclass(frozen=True)
class AccessPolicy:
    paths: Mapping[Path, Access]
    """The keys are real paths, outermost first. The innermost match decides, and no match means `none`."""
    links: Mapping[Path, str]
    """Programs commonly use these symlinks to get to the listed paths."""
    home_links: tuple[str, ...]
    """These paths in the user's home directory are symlinked into each lane's home directory."""
    hosts: tuple[AllowedHost, ...]
    network: bool

    def access(self, path: Path) -> Access:
        return _access(self.paths, path)


def private_paths(repository: Repository) -> list[Path]:
    main_checkout = [repository.common_dir.parent] if repository.common_dir.name == ".git" else []
    private = [
        *(repository.root, repository.git_dir, repository.common_dir, *main_checkout),
        cache_directory(repository),
        *(Path.home() / name for name in _CREDENTIALS_IN_HOME),
        *(Path("/etc", name) for name in _CREDENTIALS_IN_ETC),
    ]
    return [Path(os.path.realpath(path)) for path in private]


def build_policy(repository: Repository, sandbox: Sandbox, environments: Iterable[Path] = ()) -> AccessPolicy:
    """Build the policy. It also allows the interpreters that the project's virtual `environments` link to."""
    home, private = Path.home(), private_paths(repository)
    hosts = tuple(dict.fromkeys(_parse_host(text) for text in sandbox.allow_hosts if "/" not in text))
    offline = not sandbox.allow_network and all(host.is_local for host in hosts)
    packages = toolchains.PACKAGES_IN_HOME if offline else ()
    home_tools = [home / name for name in (*toolchains.IN_HOME, *packages)]
    system = [path for path in map(Path, toolchains.SYSTEM) if os.path.exists(path)]
    candidates = (*home_tools, *toolchains.installed(environments))
    tools = [path for path in candidates if _is_toolchain(path, private)]
    user_allowed = _user_allowed(repository, sandbox)
    granted: dict[Path, Access] = dict.fromkeys([*system, *tools, *_object_stores(repository)], "read")

    denied = [*private, *_not_world_readable("/etc")]
    if not set(system).isdisjoint(home.resolve().parents):
        denied.append(home.resolve())
    wanted: dict[Path, Access] = dict.fromkeys(denied, "none")
    links: dict[Path, str] = {}
    for path, access in (granted | user_allowed).items():
        wanted[_resolve(path, links)] = access

    linked = {path for path in (*set(home_tools).intersection(tools), *user_allowed) if home in path.parents}
    home_links = sorted(str(path.relative_to(home)) for path in linked if linked.isdisjoint(path.parents))
    return AccessPolicy(_drop_redundant(wanted), links, tuple(home_links), hosts, sandbox.allow_network)


def _is_toolchain(path: Path, private: Iterable[Path]) -> bool:
    """Accept a directory as a toolchain unless it is private, the kernel's, or holds all of home, /tmp or /run."""
    real = Path(os.path.realpath(path))
    too_wide = any(
        Path(os.path.realpath(wide)).is_relative_to(real)
        for wide in (Path.home(), "/tmp", "/run", "/dev/shm")
    )
    of_kernel = any(step.is_relative_to("/proc") for step in (path, real)) or real.is_relative_to("/dev/pts")
    return os.path.exists(path) and not (too_wide or of_kernel or any(map(real.is_relative_to, private)))


def _drop_redundant(wanted: Mapping[Path, Access]) -> dict[Path, Access]:
    paths: dict[Path, Access] = {}
    for path, access in sorted(wanted.items()):
        inherited = _access(paths, path)
        if os.path.exists(path) and access != inherited and (access, inherited) != ("read", "write"):
            paths[path] = access
    return paths


def _access(paths: Mapping[Path, Access], path: Path) -> Access:
    return next((paths[listed] for listed in (path, *path.parents) if listed in paths), "none")


def _user_allowed(repository: Repository, sandbox: Sandbox) -> dict[Path, Access]:
    options: list[tuple[str, Access, Iterable[str]]] = [
        ("--allow-read", "read", sandbox.allow_read),
        ("--allow-write", "write", sandbox.allow_write),
        ("--allow-host", "connect", (text for text in sandbox.allow_hosts if "/" in text)),
    ]
    user_allowed = {}
    for option, access, texts in options:
        for text in texts:
            path = Path(os.path.normpath(repository.root / os.path.expanduser(text)))
            if not os.path.exists(path):
                hint = "Create it, or drop the option."
                raise UserError(f"{option} {text}: there is no such path.", hint=hint)
            if any(map(path.resolve().is_relative_to, (repository.root, repository.common_dir))):
                hint = "Each lane has its own copy of the repository. For a secret file, use --expose."
                raise UserError(f"{option} {text}: that is inside the repository.", hint=hint)
            if access == "connect" and not path.is_socket():
                raise UserError(f"{option} {text}: that is not a socket.", hint="Name the socket's own file.")
            user_allowed[path] = access
    return user_allowed


def _parse_host(text: str) -> AllowedHost:
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", text.lower(), re.ASCII)
    if not match or not 0 < int(match[3]) < 1 << 16:
        raise UserError(f"--allow-host {text}: that is not HOST:PORT.", hint="For example, localhost:5432.")
    return AllowedHost(match[1] or match[2], int(match[3]))


def _object_stores(repository: Repository) -> Iterator[Path]:
    """Yield the repository's object directory and those that it borrows from through git's alternates."""
    stores = [repository.objects_dir]
    for store in stores:
        yield store
        with suppress(FileNotFoundError):
            lines = os.fsdecode((store / "info/alternates").read_bytes()).splitlines()
            borrowed = (Path(os.path.normpath(store / line)) for line in lines if line and line[0] != "#")
            stores.extend(other for other in borrowed if other not in stores)


def _not_world_readable(directory: str) -> Iterator[Path]:
    """Yield the paths that we can read but other users cannot. A command run as root could read them too."""
    with suppress(OSError):
        for entry in list(os.scandir(os.path.realpath(directory))):
            mode = entry.stat(follow_symlinks=False).st_mode
            if not mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    yield Path(entry)
            elif stat.S_ISDIR(mode):
                yield from _not_world_readable(entry.path)


def _resolve(path: Path, links: dict[Path, str]) -> Path:
    """Return the real path, and record in `links` each symlink that leads to it."""
    for _ in range(_LINKS_FOLLOWED_MAX):
        link = next((step for step in (*reversed(path.parents), path) if os.path.islink(step)), None)
        if link is None:
            break
        links[link] = os.readlink(link)
        path = Path(os.path.normpath(link.parent / links[link] / path.relative_to(link)))
    return Path(os.path.realpath(path))
