"""What an audit has found and covered so far, from the log alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from oplog import ops
from oplog.audits import Finding, Severity
from orchestrator.audit.findings import fold, is_at_least
from orchestrator.state import Job, Lane


@dataclass(frozen=True)
class Coverage:
    """Every file in scope is in exactly one of the first three."""

    examined: list[str]
    """All of its text reached a model, in lanes that ended well."""
    failed: list[str]
    skipped: list[dict[str, str]]
    reused: list[str]
    """Those among `examined` whose result comes from an earlier audit."""


@dataclass(frozen=True)
class AuditResult:
    question: str
    findings: list[Finding]
    coverage: Coverage
    known: int
    """How many findings the baseline hides."""

    @classmethod
    def of(cls, job: Job) -> "AuditResult":
        audit = job.started.audit
        assert audit
        shards = [(lane.succeeded, {each.path for each in lane.spec.attached}) for lane in examiners(job)]
        failed = {path for ended_well, paths in shards if not ended_well for path in paths}
        examined = {path for _, paths in shards for path in paths}.union(audit.reused) - failed
        skipped = [{"path": path, "reason": reason} for path, reason in sorted(audit.skipped.items())]
        found = all_findings(job)
        new = [each for each in found if not _is_known(each, audit.known)]
        return cls(
            job.started.goal,
            new,
            Coverage(sorted(examined), sorted(failed), skipped, sorted(audit.reused)),
            len(found) - len(new),
        )

    def reaches(self, severity: Severity) -> bool:
        """A finding that nobody could check counts: only a refuted one does not."""
        standing = (finding for finding in self.findings if finding.verdict != "refuted")
        return any(is_at_least(finding.severity, severity) for finding in standing)


def _is_known(finding: Finding, known: Mapping[str, Severity]) -> bool:
    """A graver fault on a known line is news."""
    was = known.get(finding.fingerprint)
    return was is not None and is_at_least(was, finding.severity)


def lost_report(lane: Lane) -> bool:
    """Whether its last `report` could not be read: it then had findings, and nobody has them."""
    lost = False
    for op in lane.log:
        if isinstance(op, ops.Forked):
            lost = False
        elif isinstance(op, ops.Replied) and any(call.name == "report" for call in op.reply.calls):
            lost = True
        elif isinstance(op, ops.Performed) and op.findings is not None:
            lost = False
    return lost


def examiners(job: Job) -> list[Lane]:
    return [lane for lane in job.lanes.values() if not lane.spec.reviews]


def reviewers(job: Job) -> list[Lane]:
    return [lane for lane in job.lanes.values() if lane.spec.reviews]


def reported_by(lane: Lane) -> Iterator[Finding]:
    return (
        finding
        for op in lane.log
        if isinstance(op, ops.Performed | ops.Forked)
        for finding in op.findings or ()
    )


def all_findings(job: Job) -> list[Finding]:
    assert job.started.audit
    given = (op.rulings or () for lane in reviewers(job) for op in lane.log if isinstance(op, ops.Performed))
    rulings = {
        ruling.fingerprint: {"verdict": ruling.verdict, "reason": ruling.reason}
        for each in given
        for ruling in each
    }
    fresh = (
        each.model_copy(update=rulings.get(each.fingerprint)) if each.verdict == "unchecked" else each
        for lane in examiners(job)
        for each in reported_by(lane)
    )
    return fold([*job.started.audit.findings, *fresh])
