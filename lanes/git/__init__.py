"""This package reads the user's repository and takes snapshots of it."""

from lanes.git.repository import GitError, Repository
from lanes.git.snapshot import Scan, list_commit
