"""What an audit is asked, and what it finds."""

from typing import Literal

from pydantic import Field

from oplog.values import OsText, Text, Value

Severity = Literal["low", "medium", "high", "critical"]
Verdict = Literal["confirmed", "refuted", "unchecked"]


class Excerpt(Value):
    """Part of a file of the base, by reference."""

    path: OsText
    start: int = 0
    end: int
    """In bytes, at the ends of lines."""
    line: int = 1


class Finding(Value):
    path: OsText
    line: int
    quote: Text
    severity: Severity
    title: Text
    detail: Text
    fingerprint: str
    """Of its path and quote, so it is the same when lines move or a model words it otherwise."""
    verdict: Verdict = "unchecked"
    reason: Text = ""
    """For the verdict."""
    withheld: bool = False
    """It is about a secret, whose value no model has seen."""


class Ruling(Value):
    fingerprint: str
    verdict: Verdict
    reason: Text


class Delivery(Value):
    """What is to become of the report, also when a replay finishes the audit."""

    format: Literal["md", "json", "sarif"] = "md"
    output: OsText | None = None
    fail_on: Severity | None = None
    cache: OsText | None = None
    plan: OsText | None = None


class Audit(Value):
    skipped: dict[OsText, str] = Field(default_factory=dict)
    reused: tuple[OsText, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Those that need no lane: reused ones, and tracked secret files."""
    known: dict[str, Severity] = Field(default_factory=dict)
    """The baseline's findings, by fingerprint."""
    cache_name: str
    """Derived from the question, the model and the prompt."""
    keys: str
    """The blob that maps each file in scope to a digest of it and of what it imports."""
    delivery: Delivery
