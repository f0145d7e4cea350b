"""Whatever commands, edits and rollbacks follow each other, a command sees its tree and reports the rest."""

import os
import random

import pytest

from lanes.files.tree import parents

PATHS = ["a", "b", "a/a", "a/b", "b/a", "b/b", "a/a/a", "a/b/a", "b/a/b"]
STEPS = [
    "rm -rf {0}",
    "rm -rf {0}; echo {2} > {0}",
    "rm -rf {0}; mkdir -p {0}",
    "echo {2} >> {0}",
    "mv {0} {1}",
]
SHOW = "find . -name .git -prune -o -type f -exec grep -H '' {} + | LC_ALL=C sort; echo ."


@pytest.mark.parametrize("seed", range(int(os.environ.get("WORKSPACE_SEEDS", "1"))))
async def test_the_files_on_disk_are_the_tree(repo, opened, seed):
    draw = random.Random(seed)
    repo.commit(dict.fromkeys(["a/a/a", "a/b/a", "b/a/b", "b/b"], "base\n"))
    async with opened() as lanes:

        def shown():
            files = lanes.trees.get("a", lanes.base).listing().items()
            lines = [
                f"./{path}:{line}\n"
                for path, entry in files
                for line in lanes.contents.read(entry.oid).decode().splitlines()
            ]
            return "".join(sorted(lines))

        for turn in range(20):
            if draw.random() < 0.4:
                path, present = draw.choice(PATHS), lanes.trees.get("a", lanes.base).listing()
                in_the_way = [other for other in present if other in parents(path) or path in parents(other)]
                await lanes.write({**dict.fromkeys(in_the_way), path: draw.choice([None, f"edit {turn}\n"])})
            if draw.random() < 0.15:
                lanes.trees["a"] = lanes.base
            steps = "; ".join(step.format(*draw.sample(PATHS, 2), turn) for step in draw.choices(STEPS, k=3))
            before, keep = shown(), draw.random() < 0.7
            ran = await lanes.run(f"{SHOW}; {{ {steps}; }} 2>/dev/null; {SHOW}", keep=keep)
            found, left, _ = ran.output.decode().split(".\n")
            assert found == before
            assert not keep or left == shown(), steps
