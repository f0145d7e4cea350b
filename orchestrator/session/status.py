"""A lane's statuses, and the only ways to move between them."""

from typing import Literal, get_args

from oplog import CorruptLog

LaneStatus = Literal[
    "waiting", "running", "merged", "unchanged", "conflicted", "failed", "skipped", "stopped", "crashed"
]
"""No op leads to `crashed`: a reader shows it for a running lane whose process is gone."""

LaneEvent = Literal[
    "join", "start", "reopen", "answer", "fail", "skip", "stop", "merge", "merge nothing", "conflict"
]

_ANY: tuple[LaneStatus, ...] = get_args(LaneStatus)

TRANSITIONS: dict[LaneEvent, tuple[tuple[LaneStatus, ...], LaneStatus]] = {
    # A later round may name any lane again.
    "join": (_ANY, "waiting"),
    "start": (("waiting",), "running"),
    # The parent runs again with each job, and when a job that had ended is continued.
    "reopen": (_ANY, "running"),
    # A lane that has answered waits for its turn to merge.
    "answer": (("waiting", "running"), "waiting"),
    "fail": (("waiting", "running"), "failed"),
    "skip": (("waiting", "running"), "skipped"),
    "stop": (("waiting", "running"), "stopped"),
    "merge": (("waiting", "conflicted"), "merged"),
    "merge nothing": (("waiting", "conflicted"), "unchanged"),
    "conflict": (("waiting",), "conflicted"),
}
"""Each event has the statuses in which it may happen, and the status that it leads to."""


def next_status(status: LaneStatus, event: LaneEvent) -> LaneStatus:
    allowed, following = TRANSITIONS[event]
    if status not in allowed:
        raise CorruptLog(
            f"The log has the event {event!r} for a lane that is {status}.", hint="Run `pi fsck`."
        )
    return following
