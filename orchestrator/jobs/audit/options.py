"""The options of `pi audit`."""

from collections.abc import Sequence
from dataclasses import dataclass

from oplog import AuditOutputs


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    paths: Sequence[str]
    since: str | None
    baseline: str | None
    fresh: bool
    shard_tokens: int | None
    delivery: AuditOutputs
