"""What all of a job's lanes stand on. It is laid once, at the first command, and never changes."""

from dataclasses import dataclass
from pathlib import Path

from lanes.files.contents import Contents
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Base, Tree
from lanes.git.repository import Repository
from lanes.workspace.base_copy import update_base_copy
from lanes.workspace.carried import Carried, carry
from lanes.workspace.private_git import create_private_git
from lanes.workspace.reach import Reach, plan_reach, private_places
from lanes.workspace.sieve import Sieve
from oplog import Sandbox, Snapshot


@dataclass(frozen=True)
class Ground:
    repository: Repository
    sandbox: Sandbox
    tree: Tree
    base_root: Path
    """Where `tree` is on disk."""
    carried: Carried
    """With the lanes' `.git` among it."""
    reach: Reach
    sieve: Sieve


def lay_ground(
    repository: Repository,
    contents: Contents,
    snapshot: Snapshot,
    base: Base,
    sandbox: Sandbox,
    *,
    run_directory: Path,
    base_directory: Path,
    objects_seen_at: Path,
) -> Ground:
    # This runs in a thread, and the cache of the given `contents` belongs to the event loop.
    contents = Contents(repository.objects_dir, contents.blobs)
    tree, secrets = Tree(base), SecretFiles(sandbox.expose)
    carried = carry(repository, tree, secrets, private_places(repository), run_directory / "carried")
    reach = plan_reach(repository, sandbox, _environments(repository, carried))
    stamps = update_base_copy(base_directory, base, repository.root, contents)
    create_private_git(
        carried.root / ".git",
        repository,
        contents,
        snapshot,
        base,
        stamps=stamps,
        foreign=carried.foreign,
        objects_seen_at=objects_seen_at,
    )
    for place in (carried.root / ".git", *(carried.root / ".git").rglob("*")):
        record = carried.directories.add if place.is_dir() else carried.files.append
        record(str(place.relative_to(carried.root)))
    sieve = Sieve(repository, secrets, run_directory, carried.foreign)
    return Ground(repository, sandbox, tree, base_directory / "tree", carried, reach, sieve)


def _environments(repository: Repository, carried: Carried) -> list[Path]:
    """The project's virtual environments, also those that are only linked from its root."""
    places = (repository.root / path for path in carried.files if path.endswith("/pyvenv.cfg"))
    linked = (repository.root / path for path in carried.files if "/" not in path)
    return [
        *(place.parent for place in places),
        *(place.resolve() for place in linked if (place / "pyvenv.cfg").is_file()),
    ]
