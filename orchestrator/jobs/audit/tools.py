"""`report` and `verdict`: the only ways in which a lane's words become part of an audit."""

from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

from pydantic import Field

from lanes.files import TextView
from lanes.tools import Arguments, LaneFiles, Outcome, Refusal, Signature, Tool, ToolContext
from lanes.tools.bash import BASH
from lanes.tools.files import READ
from oplog import Finding, LaneSpec, Ruling, Severity, counted
from orchestrator.engine import Toolset
from orchestrator.session import SessionState
from orchestrator.views.audit.findings import fingerprint, locate


class ReportedFinding(Arguments):
    path: str
    line: int
    quote: str = Field(description="Copied exactly from the file")
    severity: Severity
    title: str
    detail: str


class ReportArguments(Arguments):
    findings: list[ReportedFinding]


class Judgement(Arguments):
    finding: int = Field(description="Its number")
    verdict: Literal["confirmed", "refuted"]
    reason: str


class VerdictArguments(Arguments):
    verdicts: list[Judgement]


async def report(state: SessionState, context: ToolContext, arguments: ReportArguments) -> Outcome:
    spec = state.lanes[context.files.lane].spec
    if spec.reviews:
        raise Refusal("Your task is to judge the findings that you were given, with the verdict tool.")
    findings, faults = list[Finding](), list[str]()
    for index, claim in enumerate(arguments.findings):
        try:
            findings.append(_anchored(context.files, spec, claim))
        except Refusal as refusal:
            faults.append(f"Error: findings[{index}] was not recorded. {refusal}")
    text = "\n".join([f"Recorded {counted(len(findings), 'finding')}.", *faults])
    return Outcome(text, error=bool(faults), findings=tuple(findings))


async def verdict(state: SessionState, context: ToolContext, arguments: VerdictArguments) -> Outcome:
    if not (given := state.lanes[context.files.lane].spec.reviews):
        raise Refusal("You were given no findings to judge. Use report for your own.")
    if any(not 1 <= each.finding <= len(given) for each in arguments.verdicts):
        raise Refusal(f"The findings are numbered from 1 to {len(given)}.")
    rulings = (
        Ruling(fingerprint=given[each.finding - 1], verdict=each.verdict, reason=each.reason)
        for each in arguments.verdicts
    )
    return Outcome(f"Recorded {counted(len(arguments.verdicts), 'verdict')}.", rulings=tuple(rulings))


def _lines_given(spec: LaneSpec, path: str, content: bytes) -> range:
    for excerpt in spec.attached:
        if excerpt.path == path:
            return range(excerpt.line, excerpt.line + content.count(b"\n", excerpt.start, excerpt.end) + 1)
    return range(0)


def _anchored(files: LaneFiles, spec: LaneSpec, claim: ReportedFinding) -> Finding:
    path = files.resolve(claim.path)
    if (entry := files.tree.get(path)) is None:
        raise Refusal(f"There is no file {path}.")
    content = files.access.contents.read(entry.oid)
    text = files.access.redact(original := TextView(content).text)
    if (line := locate(text, claim.quote, claim.line, _lines_given(spec, path, content))) is None:
        raise Refusal(f"Its quote was not found in {path}. Copy the text exactly, or drop the finding.")
    return Finding(
        path=path,
        line=line,
        quote=claim.quote,
        severity=claim.severity,
        title=claim.title,
        detail=claim.detail,
        fingerprint=fingerprint(path, text.split("\n"), original.split("\n"), line),
    )


def _tools(state: SessionState) -> list[Tool[Any]]:
    return [READ, BASH, Tool(REPORT, partial(report, state)), Tool(VERDICT, partial(verdict, state))]


REPORT = Signature("report", "Record findings.", ReportArguments)
VERDICT = Signature("verdict", "Judge the findings that you were given to review.", VerdictArguments)
AUDIT_TOOLSET = Toolset(
    [READ.signature, BASH.signature, REPORT, VERDICT],
    lambda engine: nullcontext(_tools(engine.context.session.state)),
)
