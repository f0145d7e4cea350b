"""From a question and a snapshot to the shards that still need a model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import orjson

from lanes.files.contents import Contents
from lanes.files.globs import Globs
from lanes.files.tree import Listing
from lanes.git.snapshot import Scan
from lanes.models import facts_of
from oplog import LaneSpec, Plan, Preamble, Settings, UserError, storable
from oplog.audits import Audit, Delivery, Severity
from orchestrator.audit import cache, prompts
from orchestrator.audit.findings import of_secret_file
from orchestrator.audit.reports import known_in
from orchestrator.audit.scope import Since, SkipRules, outside_the_base
from orchestrator.audit.shards import shard
from orchestrator.plan import import_graph
from orchestrator.record import Project

SHARD_TOKENS = 32_000
WINDOW_SHARE_MAX = 0.35
BYTES_A_TOKEN = 3.5


@dataclass(frozen=True, kw_only=True)
class Request:
    question: str
    paths: Sequence[str] = ()
    since: str | None = None
    baseline: str | None = None
    fresh: bool = False
    shard_tokens: int | None = None
    delivery: Delivery = field(default_factory=Delivery)


@dataclass
class _Survey:
    sizes: dict[str, int]
    """Of the files that are to be examined."""
    skipped: dict[str, str]
    imports: dict[str, list[str]]


def prepare(
    project: Project,
    request: Request,
    settings: Settings,
    preamble: Preamble,
    found: Scan,
    contents: Contents,
) -> tuple[Audit, Plan | None]:
    files, model, task = (
        found.base.files,
        settings.lane_model or settings.model or "",
        prompts.examine(request.question),
    )
    since = Since.of(project.repository, request.since, found) if request.since else None
    survey = _survey(project, request, since, found, contents)
    keys = {path: _key(path, survey.imports[path], files) for path in survey.sizes}
    asked = (
        model,
        settings.request.model_dump_json(),
        preamble.model_dump_json(),
        task,
        prompts.review("", []),
    )
    name = sha256(storable("\0".join(asked)).encode()).hexdigest()[:24]
    earlier = {} if request.fresh else cache.load(_trusted_cache(project, request, name, since))
    reused = {
        path: earlier[path]
        for path, key in keys.items()
        if path in earlier and earlier[path].holds(key, files)
    }
    tokens = request.shard_tokens or min(
        SHARD_TOKENS, (facts_of(model, settings).window or 1e9) * WINDOW_SHARE_MAX
    )
    due = {path: size for path, size in survey.sizes.items() if path not in reused}
    shards = shard(
        due, survey.imports, lambda path: contents.read(files[path].oid), int(tokens * BYTES_A_TOKEN)
    )
    digits = len(str(len(shards)))
    specs = (
        LaneSpec(name=f"shard-{number:0{digits}}", task=task, context="fresh", attached=each)
        for number, each in enumerate(shards, 1)
    )
    secrets = [path for path, reason in survey.skipped.items() if reason == "secret"]
    tracked = set(project.repository.records("ls-files", "-z")) if secrets else set()
    audit = Audit(
        skipped=survey.skipped,
        reused=tuple(reused),
        findings=(
            *(of_secret_file(path) for path in secrets if path in tracked),
            *{each.fingerprint: each for result in reused.values() for each in result.findings}.values(),
        ),
        known=_baseline(project, request.baseline, since, contents),
        cache_name=name,
        keys=contents.blobs.put([orjson.dumps({storable(path): key for path, key in keys.items()})])[0],
        delivery=request.delivery,
    )
    return audit, Plan(lanes=tuple(specs)) if shards else None


def _survey(
    project: Project, request: Request, since: Since | None, found: Scan, contents: Contents
) -> _Survey:
    files, delivery = found.base.files, request.delivery
    asked = Globs(request.paths or ["**"], files).matches
    own = Globs(path for path in (delivery.output, delivery.cache, delivery.plan, request.baseline) if path)
    outside = {
        path: reason
        for path, reason in outside_the_base(project.repository, found)
        if asked(path.rstrip("/"))
    }
    paths = sorted(filter(asked, files))
    if request.paths and not paths and not outside:
        hint = "Globs are relative to the repository's root, and `*` does not cross `/`."
        raise UserError(f"No file matches {', '.join(request.paths)}.", hint=hint)
    if since:
        paths, outside = (
            [path for path in paths if path in since.changed],
            {path: why for path, why in outside.items() if path.rstrip("/") in since.changed},
        )
    survey, rules = _Survey({}, outside, {}), SkipRules(project.repository, paths, since, contents.read)

    def read(path: str) -> bytes:
        """Every file is read once, for all that must be known of it."""
        content = contents.read(files[path].oid)
        if reason := rules.by_content(path, content):
            survey.skipped[path] = reason
            return b""
        survey.sizes[path] = len(content)
        return content

    for path in paths:
        if (
            reason := "symbolic link"
            if files[path].mode == "link"
            else "the audit's own file"
            if own.matches(path)
            else rules.by_name(path)
        ):
            survey.skipped[path] = reason
    survey.imports = import_graph([path for path in paths if path not in survey.skipped], read, among=files)
    for path in survey.imports.keys() - survey.sizes.keys() - survey.skipped.keys():
        read(path)
    survey.sizes = dict(sorted(survey.sizes.items()))
    return survey


def _key(path: str, imports: list[str], files: Listing) -> str:
    return sha256(
        os.fsencode("\0".join(f"{each}\0{files[each].oid}" for each in (path, *imports)))
    ).hexdigest()[:24]


def _trusted_cache(project: Project, request: Request, name: str, since: Since | None) -> Path:
    path = cache.location(project.store, project.repository.root, request.delivery.cache, name)
    if since and request.delivery.cache and project.repository.tracks(request.delivery.cache):
        message = f"The cache {request.delivery.cache} is tracked by git, so the change under audit could have written it."
        raise UserError(message, hint="Keep the cache outside the repository, or ignore it.")
    return path


def _baseline(
    project: Project, name: str | None, since: Since | None, contents: Contents
) -> dict[str, Severity]:
    """One that the repository holds is taken from the trusted revision, which may not have it yet."""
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
