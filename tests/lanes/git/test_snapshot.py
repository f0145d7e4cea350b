import os

from lanes.git.snapshot import load_base
from tests.repos import Repo


def base_files(repo):
    """Return the files that a lane would see, after rebuilding the base from the logged snapshot."""
    repository, snapshot, tree, contents = repo.snapshot()
    base = load_base(repository, contents.blobs, snapshot)
    assert (base.files, base.id) == (tree.listing(), snapshot.id)
    return {path: contents.read(entry.oid) for path, entry in base.files.items()}


def test_base_is_the_working_tree_as_it_stands(repo):
    repo.commit(
        {"same": "1", "edited": "1", "staged": "1", "gone": "1", "assumed": "1", ".gitignore": "*.log"}
    )
    repo.git("update-index", "--assume-unchanged", "assumed")
    repo.write({"staged": "2", "forced.log": "2"})
    repo.git("add", "-f", "staged", "forced.log")
    repo.write(
        {"edited": "2", "gone": None, "new/é": "2", "x.log": "2", "assumed": "2", os.fsdecode(b"\xff"): "2"}
    )
    index = (repo.root / ".git/index").read_bytes()
    changed = ["edited", "staged", "assumed", "forced.log", "new/é", os.fsdecode(b"\xff")]
    assert base_files(repo) == {"same": b"1", ".gitignore": b"*.log", **dict.fromkeys(changed, b"2")}
    assert (repo.root / ".git/index").read_bytes() == index


def test_a_repository_needs_no_commit(repo):
    repo.write({"staged": "1", "untracked": "2"})
    repo.git("add", "staged")
    assert base_files(repo) == {"staged": b"1", "untracked": b"2"}


def test_base_holds_the_bytes_on_disk_whatever_git_converts(repo):
    repo.git("config", "filter.swap.clean", "tr a b")
    repo.commit(
        {".gitattributes": "*.bat text eol=crlf\n*.x filter=swap\n", "a.bat": "one\r\n", "a.x": "aaa"}
    )
    repo.git("config", "filter.swap.clean", "no-such-program")
    repo.git("config", "filter.swap.required", "true")
    assert [base_files(repo)[path] for path in ("a.bat", "a.x")] == [b"one\r\n", b"aaa"]


def test_a_sparse_checkout_holds_only_what_is_there(repo):
    repo.commit({"in/a": "1", "out/b": "2"})
    repo.git("sparse-checkout", "set", "--sparse-index", "in")
    assert base_files(repo) == {"in/a": b"1"}


def test_a_sparse_clone_without_the_other_blobs_works(repo, tmp_path):
    repo.commit({"top": "1", "out/b": "2"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--filter=blob:none", "--sparse", f"file://{repo.root}", str(tmp_path / "clone"))
    assert base_files(Repo(tmp_path / "clone")) == {"top": b"1"}


def test_secret_files_stay_out_of_the_base(repo):
    repo.commit({"app/.env": "A=1", ".env.example": "A=", "tests/fixture.pem": "public"})
    repo.write({".env.local": "B=2", "server.pem": "private"})
    assert base_files(repo).keys() == {".env.example", "tests/fixture.pem"}


def test_base_outlives_rewritten_history_and_gc(repo):
    repo.commit({"a": "committed"})
    repo.write({"b": "staged"})
    repo.git("add", "b")
    repository, snapshot, _, contents = repo.snapshot()
    repo.write({"a": "other", "b": None})
    repo.git("commit", "-qa", "--amend", "-m", "rewritten")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    files = load_base(repository, contents.blobs, snapshot).files
    assert [contents.read(files[path].oid) for path in "ab"] == [b"committed", b"staged"]


def test_base_id_depends_on_the_files_alone(repo, tmp_path):
    repo.commit({"a": "1", "b": "2"})
    other = Repo(tmp_path / "other", {"a": "0"})
    other.write({"a": "1", "b": "2"})
    assert repo.snapshot()[1].id == other.snapshot()[1].id
