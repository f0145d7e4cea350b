"""All of a job's lanes start from the shared base. It is built at the first command and never changes."""

import os
from pathlib import Path

from lanes.files import Base, Contents, SecretFiles, Tree
from lanes.git import Repository
from lanes.workspace.base.extra_files import USERS_COPY, ExtraFiles, snapshot_extra_files
from lanes.workspace.base.private_git import create_private_git
from lanes.workspace.base.scratch_filter import ScratchFilter
from lanes.workspace.base.tree_copy import update_tree_copy
from lanes.workspace.confinement.policy import build_policy, private_paths
from lanes.workspace.process.limits import command_limits
from oplog import Sandbox, Snapshot


class SharedBase:
    def __init__(
        self,
        repository: Repository,
        contents: Contents,
        snapshot: Snapshot,
        base: Base,
        sandbox: Sandbox,
        *,
        run_directory: Path,
        base_directory: Path,
        objects_mount: Path,
    ) -> None:
        """Write the base tree, the extra files and the lanes' `.git` to disk."""
        self.repository, self.sandbox, self.run_directory = repository, sandbox, run_directory
        self.limits = command_limits(sandbox)
        self.tree, self.tree_root = Tree(base), base_directory / "tree"
        # This code runs in a thread, so it must not share the cache of `contents` with the event loop.
        contents = Contents(repository.objects_dir, contents.blobs)
        secrets, private = SecretFiles(sandbox.expose), private_paths(repository)
        self.extras = snapshot_extra_files(repository, self.tree, secrets, private, run_directory / "extras")
        self.policy = build_policy(repository, sandbox, _virtual_environments(repository, self.extras))
        stamps = update_tree_copy(base_directory, base, repository.root, contents)
        self.git = create_private_git(
            repository, contents, snapshot, base, stamps, self.extras, objects_mount
        )
        self.scratch_filter = ScratchFilter(repository, run_directory, self.extras.repositories)
        watched = dict.fromkeys(self.extras.watched, USERS_COPY)
        self.watched_tree = Tree(Base(lambda: base.files | watched)) if watched else self.tree
        """This tree has every file that commands cannot change unnoticed: the base and the submodules' files."""


def _virtual_environments(repository: Repository, extras: ExtraFiles) -> list[Path]:
    """Find the project's virtual environments, including those that are only symlinked from its root."""
    inside = sorted((repository.root / path).parent for path in extras.files if path.endswith("/pyvenv.cfg"))
    at_root = sorted(repository.root / path for path in extras.files if "/" not in path)
    return [*inside, *(link.resolve() for link in at_root if os.path.isfile(link / "pyvenv.cfg"))]
