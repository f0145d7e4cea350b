"""What an audit is asked, and what it finds."""

from typing import Literal

from pydantic import Field

from oplog.values import OsText, Text, Value

Severity = Literal["low", "medium", "high", "critical"]
Verdict = Literal["confirmed", "refuted", "unchecked"]


class Excerpt(Value):
    """A reference to part of a file in the base."""

    path: OsText
    start: int = 0
    end: int
    """`start` and `end` are byte offsets, and fall at line boundaries."""
    line: int = 1


class Finding(Value):
    path: OsText
    line: int
    quote: Text
    severity: Severity
    title: Text
    detail: Text
    fingerprint: str
    """This hash of the path and quote stays the same when lines move or a model rewords the finding."""
    verdict: Verdict = "unchecked"
    reason: Text = ""
    """The reviewer gave this reason for the verdict."""
    withheld: bool = False
    """True if the finding is about a secret, whose value no model has seen."""


class Ruling(Value):
    fingerprint: str
    verdict: Verdict
    reason: Text


class AuditOutputs(Value):
    """Where the audit's results go. They are logged, so that a replay writes the same files."""

    format: Literal["md", "json", "sarif"] = "md"
    output: OsText | None = None
    fail_on: Severity | None = None
    cache: OsText | None = None
    plan: OsText | None = None


class Audit(Value):
    skipped: dict[OsText, str] = Field(default_factory=dict)
    reused: tuple[OsText, ...] = ()
    findings: tuple[Finding, ...] = ()
    """These findings needed no lane: they come from the cache, or name a tracked secret file."""
    known: dict[str, Severity] = Field(default_factory=dict)
    """This maps the fingerprint of each finding in the baseline report to its severity."""
    cache_name: str
    """The name is derived from the question, the model and the prompt."""
    keys: str
    """This names a blob, which maps each file in scope to a hash of the file and its imports."""
    delivery: AuditOutputs
