"""From a question and a snapshot to the shards that still need a model."""

import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import orjson

from lanes.files import Contents, Globs, Listing
from lanes.git import Scan
from lanes.models import facts_of
from oplog import Audit, LaneSpec, Plan, Severity, UserError, storable
from orchestrator.engine import JobRequest, JobSetup
from orchestrator.jobs.audit import cache, prompts
from orchestrator.jobs.audit.options import AuditOptions
from orchestrator.jobs.audit.scope import SkipRules, TrustedRevision, outside_the_base
from orchestrator.jobs.audit.shards import shard
from orchestrator.plan import import_graph
from orchestrator.session import Project
from orchestrator.views.audit.findings import of_secret_file
from orchestrator.views.audit.reports import known_in

SHARD_TOKENS = 32_000
WINDOW_SHARE_MAX = 0.35
BYTES_A_TOKEN = 3.5


@dataclass
class _Scope:
    sizes: dict[str, int]
    """Only the files that are to be examined have a size here."""
    skipped: dict[str, str]
    imports: dict[str, list[str]]


def prepare(job: JobRequest[AuditOptions], setup: JobSetup) -> tuple[Audit, Plan | None]:
    project, options, settings = job.project, job.options, job.settings
    found, contents, preamble = setup.scan, setup.contents, setup.preamble
    files = found.base.files
    model = settings.lane_model or settings.model or ""
    task = prompts.examine(job.goal)
    since = TrustedRevision.of(project.repository, options.since, found) if options.since else None
    scope = _find_scope(project, options, since, found, contents)
    keys = {path: _key(path, scope.imports[path], files) for path in scope.sizes}
    asked = (
        model,
        settings.request.model_dump_json(),
        preamble.model_dump_json(),
        task,
        prompts.review("", []),
    )
    name = sha256(storable("\0".join(asked)).encode()).hexdigest()[:24]
    earlier = {} if options.fresh else cache.load(_trusted_cache(project, options, name, since))
    reused = {
        path: earlier[path]
        for path, key in keys.items()
        if path in earlier and earlier[path].holds(key, files)
    }
    tokens = options.shard_tokens or min(
        SHARD_TOKENS, (facts_of(model, settings).window or 1e9) * WINDOW_SHARE_MAX
    )
    due = {path: size for path, size in scope.sizes.items() if path not in reused}
    shards = shard(
        due, scope.imports, lambda path: contents.read(files[path].oid), int(tokens * BYTES_A_TOKEN)
    )
    digits = len(str(len(shards)))
    specs = (
        LaneSpec(name=f"shard-{number:0{digits}}", task=task, context="fresh", attached=each)
        for number, each in enumerate(shards, 1)
    )
    secrets = [path for path, reason in scope.skipped.items() if reason == "secret"]
    tracked = set(project.repository.records("ls-files", "-z")) if secrets else set()
    audit = Audit(
        skipped=scope.skipped,
        reused=tuple(reused),
        findings=(
            *(of_secret_file(path) for path in secrets if path in tracked),
            *{each.fingerprint: each for result in reused.values() for each in result.findings}.values(),
        ),
        known=_baseline(project, options.baseline, since, contents),
        cache_name=name,
        keys=contents.blobs.put([orjson.dumps({storable(path): key for path, key in keys.items()})])[0],
        delivery=options.delivery,
    )
    return audit, Plan(lanes=tuple(specs)) if shards else None


def _find_scope(
    project: Project, options: AuditOptions, since: TrustedRevision | None, found: Scan, contents: Contents
) -> _Scope:
    files, delivery = found.base.files, options.delivery
    asked = Globs(options.paths or ["**"], files).matches
    own = Globs(path for path in (delivery.output, delivery.cache, delivery.plan, options.baseline) if path)
    outside = {
        path: reason
        for path, reason in outside_the_base(project.repository, found)
        if asked(path.rstrip("/"))
    }
    paths = sorted(filter(asked, files))
    if options.paths and not paths and not outside:
        hint = "Globs are relative to the repository's root, and `*` does not cross `/`."
        raise UserError(f"No file matches {', '.join(options.paths)}.", hint=hint)
    if since:
        paths = [path for path in paths if path in since.changed]
        outside = {path: why for path, why in outside.items() if path.rstrip("/") in since.changed}
    scope, rules = _Scope({}, outside, {}), SkipRules(project.repository, paths, since, contents.read)

    def read(path: str) -> bytes:
        """Read a file for its imports, and note its size or why it is skipped, so that it is read only once."""
        content = contents.read(files[path].oid)
        if reason := rules.by_content(path, content):
            scope.skipped[path] = reason
            return b""
        scope.sizes[path] = len(content)
        return content

    for path in paths:
        if files[path].mode == "link":
            scope.skipped[path] = "symbolic link"
        elif reason := "the audit's own file" if own.matches(path) else rules.by_name(path):
            scope.skipped[path] = reason
    scope.imports = import_graph([path for path in paths if path not in scope.skipped], read, among=files)
    for path in scope.imports.keys() - scope.sizes.keys() - scope.skipped.keys():
        read(path)
    scope.sizes = dict(sorted(scope.sizes.items()))
    return scope


def _key(path: str, imports: list[str], files: Listing) -> str:
    return sha256(
        os.fsencode("\0".join(f"{each}\0{files[each].oid}" for each in (path, *imports)))
    ).hexdigest()[:24]


def _trusted_cache(project: Project, options: AuditOptions, name: str, since: TrustedRevision | None) -> Path:
    path = cache.location(project.store, project.repository.root, options.delivery.cache, name)
    if since and options.delivery.cache and project.repository.tracks(options.delivery.cache):
        message = f"The cache {options.delivery.cache} is tracked by git, so the change under audit could have written it."
        raise UserError(message, hint="Keep the cache outside the repository, or ignore it.")
    return path


def _baseline(
    project: Project, name: str | None, since: TrustedRevision | None, contents: Contents
) -> dict[str, Severity]:
    """Read the baseline report. If git tracks it, read it from the trusted revision, which may not have it yet."""
    if name is None:
        return {}
    if since and project.repository.tracks(name):
        entry = since.base.files.get(name)
        return known_in(contents.read(entry.oid), name) if entry else {}
    try:
        return known_in((project.repository.root / name).read_bytes(), name)
    except OSError as error:
        raise UserError(
            f"Cannot read the baseline {name}: {error.strerror}.",
            hint="Write one with --format json -o FILE.",
        ) from None
