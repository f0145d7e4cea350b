"""Score a real model on an audit with planted faults. It spends money, up to the budget.

    python scenarios/score_audit.py --model PROVIDER/NAME [--budget USD]

Each case has a faulty and a sound version, each in a file of its own. The cases are model-written and
model-labelled. A faulty file with a finding that was not refuted is a hit; such a sound file is a false alarm.
"""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path

import trio

from orchestrator import Pi

QUESTION = "Where can a caller's input lead to a security fault?"
CASES = [
    (
        "def find(db, name):\n    return db.execute(f\"SELECT * FROM users WHERE name = '{name}'\")",
        'def find(db, name):\n    return db.execute("SELECT * FROM users WHERE name = ?", (name,))',
    ),
    (
        'import subprocess\n\ndef size(path):\n    return subprocess.run("du -s " + path, shell=True)',
        'import subprocess\n\ndef size(path):\n    return subprocess.run(["du", "-s", "--", path])',
    ),
    (
        "import pickle\n\ndef session(request):\n    return pickle.loads(request.cookies['state'])",
        "import json\n\ndef session(request):\n    return json.loads(request.cookies['state'])",
    ),
    (
        "def avatar(root, name):\n    return (root / name).read_bytes()",
        "def avatar(root, user_id):\n    return (root / f'{int(user_id)}.png').read_bytes()",
    ),
    (
        "def greet(request):\n    return f\"<h1>Hello {request.args['name']}</h1>\"",
        "from html import escape\n\ndef greet(request):\n    return f\"<h1>Hello {escape(request.args['name'])}</h1>\"",
    ),
    (
        "import random\n\ndef reset_token(user):\n    random.seed(user.id)\n    return str(random.getrandbits(64))",
        "import secrets\n\ndef reset_token(user):\n    return secrets.token_urlsafe(32)",
    ),
    (
        "import yaml\n\ndef upload(request):\n    return yaml.load(request.body, Loader=yaml.UnsafeLoader)",
        "import yaml\n\ndef upload(request):\n    return yaml.load(request.body, Loader=yaml.SafeLoader)",
    ),
    (
        "def invoice(request, db):\n    return db.invoices.get(id=request.args['id'])",
        "def invoice(request, db):\n    return db.invoices.get(id=request.args['id'], owner=request.user.id)",
    ),
    (
        "def total(request):\n    return eval(request.args['sum'])",
        "def total(request):\n    return sum(int(term) for term in request.args['sum'].split('+')[:100])",
    ),
    (
        "import jwt\n\ndef user(token, key):\n    return jwt.decode(token, options={'verify_signature': False})['sub']",
        "import jwt\n\ndef user(token, key):\n    return jwt.decode(token, key, algorithms=['HS256'])['sub']",
    ),
]


def plant(root: Path) -> set[str]:
    """Returns the faulty files. Their names give nothing away."""
    versions = [(text, text is case[0]) for case in CASES for text in case]
    random.Random(0).shuffle(versions)
    for number, (text, _) in enumerate(versions):
        (root / f"handler_{number:02}.py").write_text(text + "\n")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    return {f"handler_{number:02}.py" for number, (_, faulty) in enumerate(versions) if faulty}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--budget", type=float)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        faulty = plant(Path(root))
        result = trio.run(Pi(root, model=given.model, budget_usd=given.budget).audit, QUESTION)
    assert result.audit
    for label, verdicts in (
        ("before review", ("confirmed", "unchecked", "refuted")),
        ("after review", ("confirmed", "unchecked")),
    ):
        flagged = {finding.path for finding in result.audit.findings if finding.verdict in verdicts}
        hits = len(flagged & faulty)
        print(f"{label}: recall {hits}/{len(faulty)}, precision {hits}/{len(flagged)}")
    print(
        f"{len(result.audit.coverage.failed)} files failed; {result.usage.input + result.usage.output:,} tokens"
    )


if __name__ == "__main__":
    main()
