"""Rules about the source itself, which import-linter cannot state."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

from orchestrator.jobs.kinds import JOB_KINDS

ROOT = Path(__file__).parents[1]
SOURCE = [path for package in ("oplog", "lanes", "orchestrator") for path in (ROOT / package).rglob("*.py")]


def nodes(paths):
    return (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))


def test_no_class_name_is_used_twice():
    names = Counter(node.name for node in nodes(SOURCE) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_engine_and_what_is_below_it_name_no_kind_of_job():
    below = [
        path
        for path in SOURCE
        if {"engine", "merging", "delivery", "session"} & set(path.relative_to(ROOT).parts)
    ]
    # "plan" is also the cause of a round, and "task-file" the name of the model that steps stand in for.
    kinds = JOB_KINDS.keys() - {"plan", "task-file"}
    assert not kinds & {node.value for node in nodes(below) if isinstance(node, ast.Constant)}


def test_a_job_leaves_its_host_process_as_it_was(repo, home):
    (home / ".pi/lanes/extensions").mkdir(parents=True)
    (home / ".pi/lanes/extensions/mine.py").write_text("def setup(pi): pass\n")
    (home / ".pi/agent").mkdir()
    provider = '{"baseUrl": "http://127.0.0.1:1/v1", "api": "openai-completions", "apiKey": "Zq7-literal"}'
    (home / ".pi/agent/models.json").write_text(f'{{"providers": {{"proxy": {provider}}}}}')
    repo.write({"job.yaml": "steps: [{tool: write, input: {path: a, content: b}}]"})
    program = """
import gc, os, sys, trio
state = lambda: (dict(os.environ), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), list(sys.argv))
before = state()
from orchestrator import Pi
assert trio.run(Pi().run_task_file, "job.yaml").status == Pi().result().status == "done"
assert state() == before and not [name for name in sys.modules if "mine" in name or not sys.modules[name]]
"""
    subprocess.run([sys.executable, "-c", program], cwd=repo.root, check=True)
