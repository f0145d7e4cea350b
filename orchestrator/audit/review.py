"""What an audit does besides running its shards: noting withheld keys, having findings refuted, and filling the cache."""

from collections.abc import Iterator

import orjson

from lanes.files.text import TextView
from lanes.runtime import Runtime
from oplog import LaneSpec, Plan, storable
from oplog.audits import Finding
from orchestrator.audit import cache, prompts
from orchestrator.audit.findings import fold, of_redactions
from orchestrator.audit.outcome import all_findings, examiners, reported_by, reviewers
from orchestrator.record import Record
from orchestrator.state import Job, Lane

BATCH_MAX = 10
CONTEXT_LINES = 15


def withheld_in(runtime: Runtime, lane: Lane) -> Iterator[Finding]:
    """A large file is searched whole, by the lane that has its beginning."""
    for excerpt in (each for each in lane.spec.attached if each.start == 0):
        text = TextView(runtime.contents.read(lane.tree.base.files[excerpt.path].oid)).text
        if (shown := runtime.redact(text)) != text:
            yield from of_redactions(excerpt.path, shown, text)


def review_plan(runtime: Runtime, job: Job) -> Plan | None:
    """Fresh lanes for the findings that none has been given yet."""
    assert job.started.audit
    earlier = reviewers(job)
    done = {each for lane in earlier for each in lane.spec.reviews}
    reported = fold(finding for lane in examiners(job) for finding in reported_by(lane))
    due = sorted(
        (each for each in reported if each.verdict == "unchecked" and each.fingerprint not in done),
        key=lambda each: (each.path, each.line),
    )
    specs = list[LaneSpec]()
    for start in range(0, len(due), BATCH_MAX):
        batch = due[start : start + BATCH_MAX]
        task = prompts.review(
            job.started.goal, [(finding, _surroundings(runtime, job, finding)) for finding in batch]
        )
        reviews = tuple(finding.fingerprint for finding in batch)
        specs.append(
            LaneSpec(
                name=f"review-{len(earlier) + len(specs) + 1}", task=task, context="fresh", reviews=reviews
            )
        )
    return Plan(lanes=tuple(specs)) if specs else None


def remember(record: Record) -> None:
    """Cache each file whose lanes, and whose findings' reviewers, all ended well."""
    job, audit = record.state.job, record.state.job.started.audit
    assert audit
    keys = orjson.loads(record.contents.read(audit.keys))
    final = {finding.fingerprint: finding for finding in all_findings(job)}
    unreviewed = {
        each
        for lane in examiners(job)
        for finding in reported_by(lane)
        if final[each := finding.fingerprint].verdict == "unchecked"
    }
    unreviewed -= {each for lane in reviewers(job) if lane.succeeded for each in lane.spec.reviews}
    found, doubtful = dict[str, tuple[str, ...]](), set[str]()
    for lane in examiners(job):
        shard, reported = {each.path for each in lane.spec.attached}, list(reported_by(lane))
        for path in shard:
            # A finding in a file outside the shard may be owed to any file in it.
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


def _surroundings(runtime: Runtime, job: Job, finding: Finding) -> str:
    text = runtime.redact(TextView(runtime.contents.read(job.base.files[finding.path].oid)).text)
    return "\n".join(
        line[:400]
        for line in text.split("\n")[max(0, finding.line - 1 - CONTEXT_LINES) : finding.line + CONTEXT_LINES]
    )
