import os

from lanes.files.diff import patch
from tests.repos import Repo


def test_git_applies_the_patch_for_every_kind_of_change(repo, tmp_path):
    odd_name = os.fsdecode(b'sp ace "\xff\n')
    before = {"text": "a\r\nb", "gone": "1\n", "empty": "", "mode": "1", "bin": b"\0a", "link": "1"}
    before |= {odd_name: "1\n", "a b": "1\n"}
    repo.commit(before)
    old = repo.snapshot()[2]
    repo.write(
        {
            "text": "a\r\nc",
            "gone": None,
            "empty": None,
            "bin": b"\0b",
            odd_name: "2\n",
            "link": None,
            "a b": "2\n",
        }
    )
    repo.write({"new/empty": "", "new/é.bin": b"\0\xff"})
    (repo.root / "mode").chmod(0o755)
    (repo.root / "link").symlink_to("text")
    _, _, new, contents = repo.snapshot()
    other = Repo(tmp_path / "other", before)
    other.git("apply", stdin=patch(new.changes_since(old), contents))
    assert other.snapshot()[2].listing() == new.listing()
