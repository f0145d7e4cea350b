"""`report` and `verdict`: the only ways in which a lane's words become part of an audit."""

from typing import Literal

from pydantic import Field

from lanes.agent.state import LaneState
from lanes.files.text import TextView
from lanes.runtime import Runtime
from lanes.tools import Arguments, Outcome, Refusal, Tool
from lanes.tools.paths import LaneFiles
from lanes.tools.tool import Signature
from oplog.audits import Finding, Ruling, Severity
from oplog.words import counted
from orchestrator.audit.findings import fingerprint, locate
from orchestrator.state import Lane


class Claim(Arguments):
    path: str
    line: int
    quote: str = Field(description="Copied exactly from the file")
    severity: Severity
    title: str
    detail: str


class Report(Arguments):
    findings: list[Claim]


class Judgement(Arguments):
    finding: int = Field(description="Its number")
    verdict: Literal["confirmed", "refuted"]
    reason: str


class Verdicts(Arguments):
    verdicts: list[Judgement]


async def report(runtime: Runtime, lane: LaneState, arguments: Report) -> Outcome:
    if _under_review(lane):
        raise Refusal("Your task is to judge the findings that you were given, with the verdict tool.")
    findings, faults = list[Finding](), list[str]()
    for index, claim in enumerate(arguments.findings):
        try:
            findings.append(_anchored(runtime, lane, claim))
        except Refusal as refusal:
            faults.append(f"Error: findings[{index}] was not recorded. {refusal}")
    text = "\n".join([f"Recorded {counted(len(findings), 'finding')}.", *faults])
    return Outcome(text, error=bool(faults), findings=tuple(findings))


async def verdict(runtime: Runtime, lane: LaneState, arguments: Verdicts) -> Outcome:
    if not (given := _under_review(lane)):
        raise Refusal("You were given no findings to judge. Use report for your own.")
    if any(not 1 <= each.finding <= len(given) for each in arguments.verdicts):
        raise Refusal(f"The findings are numbered from 1 to {len(given)}.")
    rulings = (
        Ruling(fingerprint=given[each.finding - 1], verdict=each.verdict, reason=each.reason)
        for each in arguments.verdicts
    )
    return Outcome(f"Recorded {counted(len(arguments.verdicts), 'verdict')}.", rulings=tuple(rulings))


def _under_review(lane: LaneState) -> tuple[str, ...]:
    return lane.spec.reviews if isinstance(lane, Lane) else ()


def _lines_given(lane: LaneState, path: str, content: bytes) -> range:
    for excerpt in lane.spec.attached if isinstance(lane, Lane) else ():
        if excerpt.path == path:
            return range(excerpt.line, excerpt.line + content.count(b"\n", excerpt.start, excerpt.end) + 1)
    return range(0)


def _anchored(runtime: Runtime, lane: LaneState, claim: Claim) -> Finding:
    path = LaneFiles(runtime, lane.tree).resolve(claim.path)
    if (entry := lane.tree.get(path)) is None:
        raise Refusal(f"There is no file {path}.")
    content = runtime.contents.read(entry.oid)
    text = runtime.redact(original := TextView(content).text)
    if (line := locate(text, claim.quote, claim.line, _lines_given(lane, path, content))) is None:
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


REPORT = Tool(Signature("report", "Record findings.", Report), report)
VERDICT = Tool(Signature("verdict", "Judge the findings that you were given to review.", Verdicts), verdict)
