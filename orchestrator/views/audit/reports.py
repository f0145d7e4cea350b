"""An audit's result as Markdown, JSON or SARIF, and as a plan to fix what it confirmed."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter

from lanes.files.nesting import load_json
from oplog import Finding, LaneSpec, Plan, Severity, UserError, counted, listed, storable
from orchestrator.views.audit.findings import SEVERITIES
from orchestrator.views.audit.result import AuditResult
from orchestrator.views.text import safe

FINGERPRINT = "piLanes/v1"
_LEVELS = {"low": "note", "medium": "warning", "high": "error", "critical": "error"}


def render(result: AuditResult, format: str, session: str) -> bytes:
    if format == "md":
        return safe("\n\n".join(_markdown(result, session)) + "\n").encode()
    data = _sarif(result) if format == "sarif" else _json(result, session)
    return (json.dumps(data, indent=2) + "\n").encode()


def headline(result: AuditResult) -> str:
    coverage, verdicts = result.coverage, Counter(finding.verdict for finding in result.findings)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(verdicts.items()))
    tally = f" ({counts})" if counts else ""
    known = f"; the baseline hides {result.known:,} more" if result.known else ""
    reused = f" ({len(coverage.reused):,} reused from an earlier audit)" if coverage.reused else ""
    found = f"{counted(len(result.findings), 'finding')}{tally}{known}."
    examined = f"{counted(len(coverage.examined), 'file')} examined{reused}"
    covered = f"{examined}, {len(coverage.failed):,} failed, {len(coverage.skipped):,} skipped."
    return f"{'Incomplete. ' if coverage.failed else ''}{found} {covered}"


def fix_plan(result: AuditResult) -> Plan | None:
    """Plan a lane for each file. Secrets get none: a lane cannot see them, and they have to be rotated."""
    by_path = defaultdict[str, list[Finding]](list)
    for finding in result.findings:
        if finding.verdict == "confirmed" and not finding.withheld:
            by_path[finding.path].append(finding)
    lanes = []
    for number, (path, findings) in enumerate(sorted(by_path.items()), 1):
        cases = (
            f"Line {each.line}, `{' '.join(each.quote.split())}`: {each.title}. {each.detail}"
            for each in findings
        )
        lanes.append(
            LaneSpec(name=f"fix-{number}", files=(path,), task="\n\n".join([f"Fix these in {path}.", *cases]))
        )
    brief = f"An audit asked: {result.question}\nFix each finding at its cause, and change nothing else."
    return Plan(lanes=tuple(lanes), brief=brief) if lanes else None


def known_in(report: bytes, name: str) -> dict[str, Severity]:
    """Read the severity of each finding in an earlier report, by fingerprint."""
    try:
        data = load_json(report, json.loads)
        if "runs" in data:
            results = (each for run in data["runs"] for each in run["results"])
            known = {each["partialFingerprints"][FINGERPRINT]: each["ruleId"] for each in results}
        else:
            standing = (each for each in data["findings"] if each.get("verdict") != "refuted")
            known = {each["fingerprint"]: each["severity"] for each in standing}
        return TypeAdapter(dict[str, Severity]).validate_python(known)
    except (ValueError, LookupError, TypeError, AttributeError):
        hint = "Write one with --format json or --format sarif."
        raise UserError(f"The baseline {name} is not a report of `pi audit`.", hint=hint) from None


def may_be_replaced(content: bytes) -> bool:
    """True if a file is empty, or is an audit report in any format."""
    try:
        known_in(content, "")
    except UserError:
        return not content.strip() or content.startswith(b"# Audit: ")
    return True


def _json(result: AuditResult, session: str) -> dict[str, Any]:
    findings = [vars(finding) for finding in result.findings]
    return {
        "session": session,
        "question": result.question,
        "findings": findings,
        "coverage": vars(result.coverage),
        "known": result.known,
    }


def _markdown(result: AuditResult, session: str) -> Iterator[str]:
    yield f"# Audit: {_inline(result.question)}"
    yield f"{headline(result)} Session {session}."
    if result.coverage.failed:
        yield "## Not examined"
        yield "\n".join(f"- {_inline(path)}" for path in result.coverage.failed)
    for title, refuted in (("Findings", False), ("Refuted", True)):
        findings = [finding for finding in result.findings if (finding.verdict == "refuted") == refuted]
        yield from [f"## {title}"] if findings else []
        for finding in findings:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", finding.quote))])
            yield f"### {_inline(finding.title)}"
            yield f"{_inline(finding.path)}:{finding.line}, {finding.severity}, {finding.verdict}"
            yield from [f"{fence}\n{finding.quote}\n{fence}"] if finding.quote else []
            yield from map(_inline, filter(str.strip, finding.detail.split("\n\n")))
            yield from [f"Review: {_inline(finding.reason)}"] if finding.reason else []
    skipped = defaultdict[str, list[str]](list)
    for each in result.coverage.skipped:
        skipped[each["reason"]].append(_inline(each["path"]))
    if skipped:
        yield "## Skipped"
        yield "\n".join(f"- {reason}: {listed(paths, 50)}" for reason, paths in sorted(skipped.items()))


def _inline(text: str) -> str:
    """Make text one line, with its Markdown escaped. An underscore within a word needs no escape."""
    return re.sub(
        r"[\\`*\[\]<>&|~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]",
        lambda found: f"\\{found[0]}",
        " ".join(text.split()),
    )


def _sarif(result: AuditResult) -> dict[str, Any]:
    def location(path: str, **more: Any) -> list[dict[str, Any]]:
        return [{"physicalLocation": {"artifactLocation": {"uri": quote(os.fsencode(path))}, **more}}]

    def message(text: str) -> dict[str, str]:
        # In SARIF, square brackets make links.
        return {"text": re.sub(r"[\[\]]", lambda found: f"\\{found[0]}", storable(text))}

    rules = [
        {
            "id": severity,
            "shortDescription": message(f"{result.question} ({severity})"),
            "defaultConfiguration": {"level": _LEVELS[severity]},
        }
        for severity in SEVERITIES
    ]
    results = [
        {
            "ruleId": each.severity,
            "level": _LEVELS[each.severity],
            "message": message(f"{each.title}\n\n{each.detail}"),
            "locations": location(
                each.path, region={"startLine": each.line, "snippet": {"text": each.quote}}
            ),
            "partialFingerprints": {FINGERPRINT: each.fingerprint},
            "properties": {"verdict": each.verdict},
        }
        for each in result.findings
        if each.verdict != "refuted"
    ]
    missed = [
        {"level": "error", "message": message("Not examined."), "locations": location(path)}
        for path in result.coverage.failed
    ]
    run = {
        "tool": {"driver": {"name": "pi-lanes", "rules": rules}},
        "invocations": [{"executionSuccessful": not missed, "toolExecutionNotifications": missed}],
        "results": results,
        "properties": {"coverage": vars(result.coverage)},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
