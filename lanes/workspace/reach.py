"""What a confined command may touch outside its lane. Each back end enforces this in its own way."""

import ipaddress
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from lanes.git.repository import Repository
from lanes.workspace import toolchains
from lanes.workspace.scratch import cache_directory
from oplog import Sandbox, UserError

Access = Literal["none", "read", "write", "connect"]

# The home is closed anyway. These stay closed when something that contains them is opened.
_CREDENTIALS_IN_HOME = (
    *(
        ".ssh",
        ".gnupg",
        ".aws",
        ".azure",
        ".kube",
        ".docker",
        ".netrc",
        ".npmrc",
        ".pypirc",
        ".pgpass",
        ".pi",
    ),
    *(".git-credentials", ".config/gcloud", ".config/gh", ".config/git/credentials", ".config/pi"),
    *(
        ".cargo/credentials",
        ".cargo/credentials.toml",
        ".m2/settings.xml",
        ".gem/credentials",
        ".vault-token",
    ),
    *(".password-store", ".local/share/keyrings", ".cache/huggingface/token", "Library/Keychains"),
)
_CREDENTIALS_IN_SYSTEM = (
    "/etc/environment",
    "/etc/pip.conf",
    "/etc/npmrc",
    "/etc/kubernetes",
    "/etc/rancher",
)
_LINKS_FOLLOWED_MAX = 40


class Host(NamedTuple):
    name: str
    port: int

    @property
    def address(self) -> str | None:
        """`None` for a name that has to be looked up."""
        try:
            return str(ipaddress.ip_address("127.0.0.1" if self.name == "localhost" else self.name))
        except ValueError:
            return None

    @property
    def is_local(self) -> bool:
        return self.address is not None and ipaddress.ip_address(self.address).is_loopback


@dataclass(frozen=True)
class Reach:
    paths: Mapping[Path, Access]
    """Real paths, outermost first. The innermost that holds a file decides, and without one it is `none`."""
    links: Mapping[Path, str]
    """The symbolic links by which those paths are commonly reached."""
    in_home: tuple[str, ...]
    """What of the user's home also appears in a lane's."""
    hosts: tuple[Host, ...]
    network: bool

    def access(self, path: Path) -> Access:
        return _access(self.paths, path)


def private_places(repository: Repository) -> list[Path]:
    main_checkout = [repository.common_dir.parent] if repository.common_dir.name == ".git" else []
    places = [
        *(repository.root, repository.git_dir, repository.common_dir, *main_checkout),
        cache_directory(repository),
        *(Path.home() / name for name in _CREDENTIALS_IN_HOME),
        *map(Path, _CREDENTIALS_IN_SYSTEM),
    ]
    return [Path(os.path.realpath(place)) for place in places]


def plan_reach(repository: Repository, sandbox: Sandbox, environments: Iterable[Path] = ()) -> Reach:
    """`environments` are the project's virtual environments, whose interpreters lie elsewhere."""
    home, private = Path.home(), private_places(repository)
    hosts = tuple(dict.fromkeys(_host(text) for text in sandbox.allow_hosts if "/" not in text))
    offline = not sandbox.allow_network and all(host.is_local for host in hosts)
    lent = [home / name for name in (*toolchains.IN_HOME, *(toolchains.PACKAGES_IN_HOME if offline else ()))]
    system = [place for place in map(Path, toolchains.SYSTEM) if os.path.exists(place)]
    tools = [place for place in (*lent, *toolchains.installed(environments)) if _is_tool(place, private)]
    chosen = _chosen(repository, sandbox)
    granted: dict[Path, Access] = dict.fromkeys([*system, *tools, *_object_stores(repository)], "read")

    closed = [*private, *_closed_to_others("/etc")]
    if not set(system).isdisjoint(home.resolve().parents):
        closed.append(home.resolve())
    wanted: dict[Path, Access] = dict.fromkeys(closed, "none")
    links: dict[Path, str] = {}
    for place, access in (granted | chosen).items():
        wanted[_resolve(place, links)] = access

    shared = {place for place in (*set(lent).intersection(tools), *chosen) if home in place.parents}
    in_home = sorted(str(place.relative_to(home)) for place in shared if shared.isdisjoint(place.parents))
    return Reach(_without_repeats(wanted), links, tuple(in_home), hosts, sandbox.allow_network)


def _is_tool(place: Path, private: Iterable[Path]) -> bool:
    """Being on PATH does not make the whole home or temporary directory a toolchain."""
    real = Path(os.path.realpath(place))
    too_wide = any(wide.resolve().is_relative_to(real) for wide in (Path.home(), Path("/tmp")))
    return os.path.exists(real) and not too_wide and not any(map(real.is_relative_to, private))


def _without_repeats(wanted: Mapping[Path, Access]) -> dict[Path, Access]:
    paths: dict[Path, Access] = {}
    for place, access in sorted(wanted.items()):
        inherited = _access(paths, place)
        if os.path.exists(place) and access != inherited and (access, inherited) != ("read", "write"):
            paths[place] = access
    return paths


def _access(paths: Mapping[Path, Access], path: Path) -> Access:
    return next((paths[place] for place in (path, *path.parents) if place in paths), "none")


def _chosen(repository: Repository, sandbox: Sandbox) -> dict[Path, Access]:
    options: list[tuple[str, Access, Iterable[str]]] = [
        ("--allow-read", "read", sandbox.allow_read),
        ("--allow-write", "write", sandbox.allow_write),
        ("--allow-host", "connect", (text for text in sandbox.allow_hosts if "/" in text)),
    ]
    chosen = {}
    for option, access, texts in options:
        for text in texts:
            place = Path(os.path.normpath(repository.root / os.path.expanduser(text)))
            if not os.path.exists(place):
                raise UserError(
                    f"{option} {text}: there is no such path.", hint="Create it, or drop the option."
                )
            if any(map(place.resolve().is_relative_to, (repository.root, repository.common_dir))):
                hint = "Each lane has its own copy of the repository. For a secret file, use --expose."
                raise UserError(f"{option} {text}: that is inside the repository.", hint=hint)
            if access == "connect" and not place.is_socket():
                raise UserError(f"{option} {text}: that is not a socket.", hint="Name the socket's own file.")
            chosen[place] = access
    return chosen


def _host(text: str) -> Host:
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+)):([0-9]{1,5})", text.lower(), re.ASCII)
    if not match or not 0 < int(match[3]) < 1 << 16:
        raise UserError(f"--allow-host {text}: that is not HOST:PORT.", hint="For example, localhost:5432.")
    return Host(match[1] or match[2], int(match[3]))


def _object_stores(repository: Repository) -> Iterator[Path]:
    """The repository's own, and those that it borrows from."""
    stores = [repository.objects_dir]
    for store in stores:
        yield store
        with suppress(FileNotFoundError):
            lines = os.fsdecode((store / "info/alternates").read_bytes()).splitlines()
            borrowed = (Path(os.path.normpath(store / line)) for line in lines if line and line[0] != "#")
            stores.extend(other for other in borrowed if other not in stores)


def _closed_to_others(directory: str) -> Iterator[Path]:
    """Permissions alone would not keep these from a command that root started."""
    with suppress(OSError):
        for entry in list(os.scandir(os.path.realpath(directory))):
            mode = entry.stat(follow_symlinks=False).st_mode
            if not mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    yield Path(entry)
            elif stat.S_ISDIR(mode):
                yield from _closed_to_others(entry.path)


def _resolve(place: Path, links: dict[Path, str]) -> Path:
    """The real path, with each link on the way noted in `links`."""
    for _ in range(_LINKS_FOLLOWED_MAX):
        link = next((step for step in (*reversed(place.parents), place) if step.is_symlink()), None)
        if link is None:
            break
        links[link] = os.readlink(link)
        place = Path(os.path.normpath(link.parent / links[link] / place.relative_to(link)))
    return Path(os.path.realpath(place))
