"""A lane sees the same things and delivers the same files, whichever directory it gets."""

import sys
from pathlib import Path

import pytest

from lanes.files import File
from lanes.workspace.disk.relocation import Relocation
from tests.lanes.workspace.driver import text

SHOW = """find . ~/ $TMPDIR -printf '%P %m %y\\n' | LC_ALL=C sort; git stash list; git branch
python3 -ISc 'import os; print([os.listxattr(path) for path in (".", "d", "d/x")])'"""
SPOIL = """mkdir -p empty d/empty ~/x $TMPDIR/x; git branch extra; chmod 600 d/x; chmod 2700 d .git/refs .
python3 -ISc 'import os; [os.setxattr(path, "user.left", b"1") for path in (".", "d", "d/x")]'"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU find")
async def test_nothing_carries_over_to_the_next_lane(repo, opened):
    repo.commit({"d/x": "1"})
    async with opened() as lanes:
        first = await lanes.output_of(f"{SHOW}\n{SPOIL}")
        await lanes.workspace.release("a")
        assert await lanes.output_of(SHOW, "b") == first


async def test_the_lane_is_at_the_repositorys_path(repo, opened, backend):
    repo.commit({"a": "base"})
    async with opened() as lanes:
        chunks = []
        result = await lanes.run(
            r"ln -s $PWD/a link; pwd | tee where; printf lane > a; printf '\0%s' $PWD > binary",
            on_output=chunks.append,
        )
        assert result.output == b"".join(chunks) == f"{repo.root}\n".encode()
        assert result.files["link"] == File("link", f"{repo.root}/a".encode())
        assert result.files["where"] == text(f"{repo.root}\n")
        assert list(result.dropped) == (["binary"] if backend == "checkout" else [])
        start = lanes.trees["b"] = lanes.trees["a"]
        result = await lanes.run(f"cd {repo.root}; cat link '{repo.root}/a'; git status -s", "b", start=start)
        assert (result.output, result.files) == (b"lanelane", {})


def test_streamed_output_is_translated_wherever_it_is_cut():
    relocation = Relocation(Path("/repo"), Path("/c/1/at/repo"), Path("/c/1/home"), Path("/c/1/tmp"))
    output = b"/c/1/at/repo/x /c/1/tmp /c/1/at/repo /c"
    for cut in range(len(output)):
        chunks = []
        with relocation.streaming(chunks.append) as write:
            write(output[:cut])
            write(output[cut:])
        assert b"".join(chunks) == b"/repo/x $TMPDIR /repo /c"
