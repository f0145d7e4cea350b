"""What an audit has found and covered so far, from the log alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from oplog import Finding, Severity, ops
from orchestrator.session import Job, Lane
from orchestrator.views.audit.findings import deduplicate, is_at_least


@dataclass(frozen=True)
class Coverage:
    """Every file in scope is in exactly one of `examined`, `failed` and `skipped`."""

    examined: list[str]
    """All the text of these files reached a model, in lanes that succeeded."""
    failed: list[str]
    skipped: list[dict[str, str]]
    reused: list[str]
    """These files are among `examined`, and their result comes from an earlier audit."""


@dataclass(frozen=True)
class AuditResult:
    question: str
    findings: list[Finding]
    coverage: Coverage
    known: int
    """The baseline report hides this many findings."""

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
        coverage = Coverage(sorted(examined), sorted(failed), skipped, sorted(audit.reused))
        return cls(job.started.goal, new, coverage, len(found) - len(new))

    def reaches(self, severity: Severity) -> bool:
        """True if a finding is at least this severe. Unchecked findings count, and refuted ones do not."""
        standing = (finding for finding in self.findings if finding.verdict != "refuted")
        return any(is_at_least(finding.severity, severity) for finding in standing)

    def fails(self, job: Job) -> bool:
        """True if a finding matches the job's `--fail-on`."""
        severity = job.started.audit.delivery.fail_on if job.started.audit else None
        return severity is not None and self.reaches(severity)


def _is_known(finding: Finding, known: Mapping[str, Severity]) -> bool:
    """True if the baseline has this finding. A more severe finding on a known line counts as new."""
    was = known.get(finding.fingerprint)
    return was is not None and is_at_least(was, finding.severity)


def examiners(job: Job) -> list[Lane]:
    return [lane for lane in job.lanes.values() if not lane.spec.reviews]


def reviewers(job: Job) -> list[Lane]:
    return [lane for lane in job.lanes.values() if lane.spec.reviews]


def reported_by(lane: Lane) -> Iterator[Finding]:
    for op in lane.log:
        if isinstance(op, ops.Performed | ops.Forked):
            yield from op.findings or ()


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
    return deduplicate([*job.started.audit.findings, *fresh])
