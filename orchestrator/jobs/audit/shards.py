"""Dividing files into shards that each fit one request, with related files together."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from oplog import Excerpt
from orchestrator.plan.partition import partition

OVERLAP_BYTES = 3_000
HEADER_BYTES = 30
FILL = 0.8
"""Shards are planned to be this full, which leaves room to keep files that import each other together."""

Shard = tuple[Excerpt, ...]


def shard(
    sizes: Mapping[str, int],
    imports: Mapping[str, Sequence[str]],
    read: Callable[[str], bytes],
    shard_bytes: int,
) -> list[Shard]:
    weights = {
        path: size + len(path) + HEADER_BYTES for path, size in sizes.items() if size <= shard_bytes * FILL
    }
    related = {path: [target for target in imports[path] if target in weights] for path in weights}
    count = min(len(weights), -(-sum(weights.values()) // int(shard_bytes * FILL)))
    shares = partition(weights, related, count) if weights else []
    whole = [
        tuple(Excerpt(path=path, end=sizes[path]) for path in part)
        for share in shares
        for part in _within(share, weights, shard_bytes)
    ]
    large = sorted(sizes.keys() - weights.keys())
    return whole + [(excerpt,) for path in large for excerpt in split(path, read(path), shard_bytes)]


def split(path: str, content: bytes, shard_bytes: int) -> Iterator[Excerpt]:
    """Split a large file at line ends. The parts overlap, so that no problem is seen only in halves."""
    start, line, overlap = 0, 1, min(OVERLAP_BYTES, shard_bytes // 8)
    while len(content) - start > shard_bytes:
        end = content.rfind(b"\n", start + shard_bytes // 2, start + shard_bytes) + 1 or start + shard_bytes
        yield Excerpt(path=path, start=start, end=end, line=line)
        following = content.find(b"\n", end - overlap, end - 1) + 1 or end - overlap
        start, line = following, line + content.count(b"\n", start, following)
    yield Excerpt(path=path, start=start, end=len(content), line=line)


def _within(paths: list[str], weights: Mapping[str, int], most: int) -> Iterator[list[str]]:
    """Split a share that is too large. `partition` balances shares, but does not bound them."""
    part, load = list[str](), 0
    for path in paths:
        if part and load + weights[path] > most:
            yield part
            part, load = [], 0
        part.append(path)
        load += weights[path]
    yield part
