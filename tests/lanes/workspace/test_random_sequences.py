"""After any sequence of commands, edits and rollbacks, a command sees its tree and reports its changes."""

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
    rng = random.Random(seed)
    repo.commit(dict.fromkeys(["a/a/a", "a/b/a", "b/a/b", "b/b"], "base\n"))
    async with opened() as lanes:

        def expected_listing():
            files = lanes.trees.get("a", lanes.base).listing().items()
            lines = [
                f"./{path}:{line}\n"
                for path, entry in files
                for line in lanes.contents.read(entry.oid).decode().splitlines()
            ]
            return "".join(sorted(lines))

        for turn in range(20):
            if rng.random() < 0.4:
                path, present = rng.choice(PATHS), lanes.trees.get("a", lanes.base).listing()
                in_the_way = [other for other in present if other in parents(path) or path in parents(other)]
                await lanes.write({**dict.fromkeys(in_the_way), path: rng.choice([None, f"edit {turn}\n"])})
            if rng.random() < 0.15:
                lanes.trees["a"] = lanes.base
            steps = "; ".join(step.format(*rng.sample(PATHS, 2), turn) for step in rng.choices(STEPS, k=3))
            before, keep = expected_listing(), rng.random() < 0.7
            result = await lanes.run(f"{SHOW}; {{ {steps}; }} 2>/dev/null; {SHOW}", keep=keep)
            found, left, _ = result.output.decode().split(".\n")
            assert found == before
            assert not keep or left == expected_listing(), steps
