"""What an audit does besides running its shards: noting withheld keys, having findings refuted, and filling the cache."""

from collections.abc import Iterator

import orjson

from lanes.files import TextView
from oplog import Finding, LaneSpec, Plan, storable
from orchestrator.jobs.audit import cache, prompts
from orchestrator.session import Job, Lane, SessionRecord
from orchestrator.session.writer import Session
from orchestrator.views.audit.findings import deduplicate, of_redactions
from orchestrator.views.audit.result import all_findings, examiners, reported_by, reviewers

BATCH_MAX = 10
CONTEXT_LINES = 15


def withheld_secrets(session: Session, lane: Lane) -> Iterator[Finding]:
    """Yield a finding for each secret in the lane's files. A split file is searched by the lane that has its start."""
    for excerpt in (each for each in lane.spec.attached if each.start == 0):
        text = TextView(session.contents.read(lane.tree.base.files[excerpt.path].oid)).text
        if (shown := session.redact(text)) != text:
            yield from of_redactions(excerpt.path, shown, text)


def review_plan(session: Session) -> Plan | None:
    """Plan fresh lanes for the findings that no reviewer has been given yet."""
    job = session.state.job
    earlier = reviewers(job)
    done = {each for lane in earlier for each in lane.spec.reviews}
    reported = deduplicate(finding for lane in examiners(job) for finding in reported_by(lane))
    due = sorted(
        (each for each in reported if each.verdict == "unchecked" and each.fingerprint not in done),
        key=lambda each: (each.path, each.line),
    )
    specs = list[LaneSpec]()
    for start in range(0, len(due), BATCH_MAX):
        batch = due[start : start + BATCH_MAX]
        task = prompts.review(
            job.started.goal, [(finding, _surroundings(session, job, finding)) for finding in batch]
        )
        reviews = tuple(finding.fingerprint for finding in batch)
        name = f"review-{len(earlier) + len(specs) + 1}"
        specs.append(LaneSpec(name=name, task=task, context="fresh", reviews=reviews))
    return Plan(lanes=tuple(specs)) if specs else None


def remember(record: SessionRecord) -> None:
    """Cache each file whose lanes, and whose findings' reviewers, all ended well."""
    job, audit = record.state.job, record.state.job.started.audit
    assert audit
    keys = orjson.loads(record.contents.read(audit.keys))
    final = {finding.fingerprint: finding for finding in all_findings(job)}
    unreviewed = {fingerprint for fingerprint, finding in final.items() if finding.verdict == "unchecked"}
    unreviewed -= {each for lane in reviewers(job) if lane.succeeded for each in lane.spec.reviews}
    found, doubtful = dict[str, tuple[str, ...]](), set[str]()
    for lane in examiners(job):
        shard, reported = {each.path for each in lane.spec.attached}, list(reported_by(lane))
        for path in shard:
            # A finding in a file outside the shard may have been caused by any file in the shard.
            own = {each.fingerprint for each in reported if each.path == path or each.path not in shard}
            found[path] = tuple(own.union(found.get(path, ())))
            doubtful.update([path] if not lane.succeeded or own & unreviewed else [])
    results = {}
    for path in found.keys() - doubtful:
        findings = tuple(final[each] for each in sorted(found[path]))
        cited = {
            each.path: job.base.files[each.path].oid
            for each in findings
            if each.path != path and each.path in job.base.files
        }
        results[path] = cache.FileResult(key=keys[storable(path)], findings=findings, cited=cited)
    if results:
        project = record.project
        cache.update(
            cache.location(project.store, project.repository.root, audit.delivery.cache, audit.cache_name),
            results,
        )


def _surroundings(session: Session, job: Job, finding: Finding) -> str:
    text = session.redact(TextView(session.contents.read(job.base.files[finding.path].oid)).text)
    return "\n".join(
        line[:400]
        for line in text.split("\n")[max(0, finding.line - 1 - CONTEXT_LINES) : finding.line + CONTEXT_LINES]
    )
