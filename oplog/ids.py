"""IDs are hashes of what they name, never random, so equal runs get equal IDs."""

from hashlib import sha1, sha256

ID_DIGITS = 12


def session_id(base: str, goal: str, ordinal: int) -> str:
    return _derive("session", base, goal, str(ordinal))


def lane_id(forked_by: str, name: str) -> str:
    return _derive("lane", forked_by, name)


def op_id(session: str, lane: str, place: int, *, incidental: bool) -> str:
    # The session is hashed in because a forked session shares lane IDs with its origin, but not later ops.
    return _derive("aside" if incidental else "step", session, lane, str(place))


def content_id(content: bytes) -> str:
    """Return git's blob ID for these bytes, so that a committed file never needs storing again."""
    digest = sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def _derive(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:ID_DIGITS]
