"""Real git repositories to test on."""

import os
import subprocess
from pathlib import Path

from lanes.files.contents import Contents
from lanes.files.secrets import SecretFiles
from lanes.files.tree import Tree
from lanes.git.repository import Repository
from lanes.git.snapshot import scan
from oplog import Blobs


class Repo:
    def __init__(self, root: Path, files=None):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        if not (root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        if files:
            self.commit(files)

    def git(self, *arguments, stdin=None):
        done = subprocess.run(["git", *arguments], cwd=self.root, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    def write(self, files):
        """`None` deletes."""
        for path, content in files.items():
            place = self.root / path
            if content is None:
                place.unlink()
            else:
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def files(self):
        """Everything outside `.git`, with a link as `-> target`."""
        found = {}
        for place in self.root.rglob("*"):
            path = place.relative_to(self.root)
            if path.parts[0] != ".git" and (place.is_symlink() or place.is_file()):
                link = place.is_symlink()
                found[str(path)] = f"-> {place.readlink()}" if link else os.fsdecode(place.read_bytes())
        return found

    def snapshot(self):
        """`(repository, snapshot, tree, contents)`, as a session would begin with them."""
        repository = Repository.discover(self.root)
        blobs = Blobs(repository.sessions_dir / ".blobs")
        found = scan(repository, SecretFiles(), into=blobs)
        return (
            repository,
            found.pin(repository, blobs),
            Tree(found.base),
            Contents(repository.objects_dir, blobs),
        )
