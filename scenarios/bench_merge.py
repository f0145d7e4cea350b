"""This benchmark compares `merge_file` on real conflicts with what their authors committed.

    python scenarios/bench_merge.py CLONES                 the cases listed in ../shared/merge/
    python scenarios/bench_merge.py CLONES OWNER/NAME...   cases mined from the history of these

CLONES holds each repository at OWNER/NAME. Cases are cached in the temporary directory.
"""

import argparse
import hashlib
import pickle
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pygit2

from lanes import merge_file
from lanes.merge.lines import merge_lines
from lanes.merge.structure.languages import grammar_for
from lanes.merge.structure.syntax import ParsedFile

SHARED = Path(__file__).resolve().parents[2] / "shared" / "merge"
MINED_MAX = 150
"""At most this many cases come from one repository, so that none outweighs the rest."""
CONFLICT = re.compile(rb"^<{7} ours.*?^>{7} theirs\r?\n", re.DOTALL | re.MULTILINE)


class Case(NamedTuple):
    path: str
    base: bytes
    ours: bytes
    theirs: bytes
    committed: bytes


def listed_cases(clones: Path, load: Callable[..., Any]) -> Iterator[Case]:
    for case in load(SHARED / "cases.tsv", clones.joinpath):
        yield Case(case.path, case.base, case.ours, case.theirs, case.committed)


def mined_cases(clone: Path) -> Iterator[Case]:
    """Yield, newest first, files on which git conflicts and whose author changed only the conflicts."""
    repository, seen = pygit2.Repository(str(clone)), set()
    command = ["git", "-C", str(clone), "rev-list", "--min-parents=2", "--max-parents=2", "HEAD"]
    for oid in subprocess.check_output(command, text=True).split():
        merge = repository[oid].peel(pygit2.Commit)
        for case in changed_by_both(repository, merge):
            by_lines = merge_lines(*case[:4])
            if by_lines.conflicts and case not in seen and keeps_clean_text(by_lines.content, case.committed):
                seen.add(case)
                yield case
                if len(seen) == MINED_MAX:
                    return


def changed_by_both(repository: pygit2.Repository, merge: pygit2.Commit) -> Iterator[Case]:
    fork = repository.merge_base(*merge.parent_ids)
    if fork is None or fork in merge.parent_ids:
        return
    base = repository[fork].peel(pygit2.Tree)
    trees = base, *(parent.tree for parent in merge.parents), merge.tree
    for path in [delta.new_file.path for delta in base.diff_to_tree(trees[2]).deltas]:
        if grammar_for(path) and all(path in tree for tree in trees):
            blobs = [tree[path] for tree in trees]
            if len({blob.id for blob in blobs[:3]}) == 3 and all(blob.id in repository for blob in blobs):
                yield Case(path, *(blob.read_raw() for blob in blobs))


def keeps_clean_text(conflicted: bytes, committed: bytes) -> bool:
    position = 0
    for clean in CONFLICT.split(conflicted):
        position = committed.find(clean, position)
        if position < 0:
            return False
        position += len(clean)
    return True


def cached(source: Path, extract: Iterator[Case]) -> list[Case]:
    name = hashlib.sha256(bytes(source.resolve())).hexdigest()[:16]
    # The directory is private to this user, because loading a pickle can run arbitrary code.
    directory = Path(tempfile.gettempdir(), f"pi-lanes-merge-cases-{Path.home().name}")
    directory.mkdir(mode=0o700, exist_ok=True)
    directory.chmod(0o700)
    if not (directory / name).exists():
        (directory / name).write_bytes(pickle.dumps([tuple(case) for case in extract]))
    return [Case(*row) for row in pickle.loads((directory / name).read_bytes())]


def report(title: str, cases: list[Case], grade: Callable[[bytes | None, bytes], str]) -> None:
    grades, times_ms = Counter[str](), []
    for case in cases:
        started = time.perf_counter()
        merged = merge_file(*case[:4])
        times_ms.append((time.perf_counter() - started) * 1000)
        grades[grade(None if merged.conflicts else merged.content, case.committed)] += 1
        if not merged.conflicts and (grammar := grammar_for(case.path)):
            grades["unparsable"] += ParsedFile(grammar, merged.content).root.has_error
    print(
        f"{title}: {len(cases)} cases, {grades['match']} match, {grades['mismatch']} differ,"
        f" {grades['conflict']} stay conflicts, {grades['unparsable']} fail to parse;"
        f" median {statistics.median(times_ms or [0]):.1f} ms, slowest {max(times_ms, default=0):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("repositories", nargs="*")
    arguments = parser.parse_args()
    if not SHARED.is_dir():
        print("Skipped: the cases and their grader are in ../shared/merge/, which is absent.")
        return
    sys.dont_write_bytecode = True
    loader = runpy.run_path(str(SHARED / "load.py"))
    for name in arguments.repositories:
        clone = arguments.clones / name
        report(name, cached(clone, mined_cases(clone)), loader["grade"])
    if not arguments.repositories:
        cases = cached(arguments.clones, listed_cases(arguments.clones, loader["load"]))
        report("listed", cases, loader["grade"])


if __name__ == "__main__":
    main()
