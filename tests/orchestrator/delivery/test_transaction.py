"""Writing to the user's files, with a save, a fault or a kill at every step."""

import errno
import os

import pytest

from lanes.files import File
from oplog import Change, Entry, content_id
from orchestrator.delivery import atomic, transaction
from orchestrator.delivery.transaction import ChangedMeanwhile, Transaction

OLD = {"kept": "old", "gone": "only copy", "file": "becomes a directory", "dir/x": "becomes a file"}
NEW = {"kept": "new", "made/deep": "only copy", "file/inner": "1", "dir": "2"}
RENAMES = 7


class Killed(BaseException):
    pass


@pytest.fixture(params=["in one step", "as on NFS"])
def write(request, repo, monkeypatch):
    """Run the change, and call `disturb` just before its nth rename."""
    if request.param == "as on NFS":
        monkeypatch.setattr(atomic, "_rename", lambda *_: False)

    def entry(text):
        return text and Entry("file", content_id(text.encode()))

    writes = [
        Change(path=path, before=entry(OLD.get(path)), after=entry(NEW.get(path)))
        for path in sorted({*OLD, *NEW})
    ]
    files = {path: File("file", text.encode()) for path, text in NEW.items()}

    def run(nth, disturb):
        calls = iter(range(100))
        for name in ("exchange", "rename_to_new"):
            real = getattr(atomic, name)
            monkeypatch.setattr(
                transaction, name, lambda *paths, real=real: (next(calls) == nth and disturb(), real(*paths))
            )
        run.last = Transaction(repo.root, writes, files, {}, lambda paths: None)
        run.last.run()

    repo.write(OLD)
    return run


def test_files_and_directories_can_trade_places(repo, write):
    write(None, None)
    assert repo.files() == NEW


@pytest.mark.parametrize("nth", range(RENAMES))
def test_a_fault_at_any_step_changes_nothing(repo, write, nth):
    def fail():
        raise OSError(errno.EACCES, "Permission denied")

    with pytest.raises(PermissionError):
        write(nth, fail)
    assert (repo.files(), write.last.rolled_back, (repo.root / "made").exists()) == (OLD, True, False)


@pytest.mark.parametrize("path", ["kept", "gone", "made/deep"])
def test_a_save_at_the_last_moment_stays_and_nothing_else_changes(repo, write, path):
    with pytest.raises(ChangedMeanwhile, match=path):
        write(0, lambda: repo.write({path: "saved"}))
    assert repo.files() == OLD | {path: "saved"}


def test_a_program_that_has_the_file_open_does_not_write_into_the_void(repo, write):
    with open(repo.root / "kept", "ab", buffering=0) as held, pytest.raises(ChangedMeanwhile):
        write(RENAMES - 1, lambda: held.write(b" and more"))
    assert repo.files() == OLD | {"kept": "old and more"}


def test_a_save_that_a_kill_left_under_a_drafts_name_comes_back(repo, write):
    def kill():
        raise Killed

    repo.write({"kept": "saved"})
    with pytest.raises(Killed):
        write(RENAMES - 1, kill)
    assert repo.read("kept") == "new"
    write.last.clear_drafts()
    assert repo.read("kept") == "saved"
    assert not [path for path in repo.files() if ".pi-" in path]


def test_no_file_is_deleted_before_the_new_ones_exist(repo, write):
    seen = []
    write(
        RENAMES - 1, lambda: seen.extend(os.path.exists(repo.root / path) for path in ("gone", "made/deep"))
    )
    assert seen == [True, True]
