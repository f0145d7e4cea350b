import shutil

import pytest

from lanes.files import PLACEHOLDER
from lanes.git import Repository
from lanes.git.secret_history import past_secret_files
from oplog import Settings
from orchestrator.config.providers import redactor_for
from tests.repos import Repo


def found(repo):
    repository = Repository.discover(repo.root)
    return {content.decode() for content in past_secret_files(repository, repository.head())}


def test_every_version_of_a_secret_file_is_found_and_each_commit_is_searched_once(
    repo, tmp_path, monkeypatch
):
    assert found(repo) == set()
    repo.commit({".env": "first", "plain": "renamed", ".env.example": "template"})
    repo.commit({".env": None, "plain": None, "a b/.env~": "renamed"})
    repo.commit({"a b/.env~": None, "plain": "renamed"})
    assert found(repo) == {"first", "renamed"}

    repo.git("checkout", "-qb", "side")
    repo.commit({"side": ""})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "--no-commit", "side")
    repo.commit({"tls.key": "made in a merge"})
    repo.commit({"tls.key": "amended away"})
    repo.git("reset", "-q", "--hard", "HEAD~")
    for content in ("older stash", "newer stash"):
        repo.write({".env": content})
        repo.git("stash", "-qu")
    repo.write({".netrc": "staged"})
    repo.git("add", ".netrc")
    repo.write({".netrc": None})
    inner = Repo(tmp_path / "inner", {".env": "submodule"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.root), "deps/inner")
    shutil.rmtree(repo.root / "deps")
    expected = {"first", "renamed", "made in a merge", "amended away", "older stash", "newer stash"}
    expected |= {"staged", "submodule"}
    assert found(repo) == expected

    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    assert found(repo) == expected
    assert "diff-tree" not in trace.read_text()
    for cache in (repo.root / ".git/pi/.secret-files").iterdir():
        assert not any(content in cache.read_text() for content in expected)
        cache.write_text("{")
    assert found(repo) == expected

    repo.git("stash", "clear")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    repo.git("commit", "-qm", "later")
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "after gc"))
    assert found(repo) == expected - {"amended away", "older stash", "newer stash"}
    assert "--batch-all-objects" not in trace.read_text()


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_an_incomplete_clone_is_not_fetched_and_what_it_gains_later_is_found(repo, tmp_path, option):
    repo.commit({".env": "old"})
    repo.commit({".env": "new"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", option, f"file://{repo.root}", str(tmp_path / "clone"))
    clone = Repo(tmp_path / "clone")
    assert found(clone) == {"new"}
    clone.git(*(("fetch", "-q", "--unshallow") if "depth" in option else ("log", "-p")))
    assert found(clone) == {"old", "new"}


def test_a_value_is_no_secret_only_if_it_is_both_committed_in_an_ordinary_file_and_still_there(repo):
    values = [
        "in-code-1",
        "a_package",
        "in-edited-1",
        "moved-out-1",
        "pasted-in-1",
        "in-secrets-1",
        "deleted-1",
    ]
    repo.commit({".env": "".join(f"PASSWORD={value}\n" for value in values)})
    repo.commit({".env": None, "a_package/code": "in-code-1", "edited": "in-edited-1\nmoved-out-1\n"})
    repo.commit({"secrets.yaml": "in-secrets-1", "gone": "deleted-1"})
    repo.write({"edited": "in-edited-1\npasted-in-1\n", "gone": None, "untracked": "pasted-in-1"})
    repository, snapshot, _, contents = repo.snapshot()
    redact = redactor_for(repository, contents.blobs, snapshot, [], Settings())
    assert redact(" ".join(values)) == " ".join([*values[:3], *[PLACEHOLDER] * 4])
