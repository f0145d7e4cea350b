import pytest

from oplog import CorruptLog
from orchestrator.session.status import TRANSITIONS, next_status


@pytest.mark.parametrize("status", ["merged", "unchanged", "failed", "skipped", "stopped"])
def test_a_settled_lane_changes_only_by_being_given_new_work(status):
    for event in TRANSITIONS.keys() - {"join", "reopen"}:
        with pytest.raises(CorruptLog):
            next_status(status, event)
    assert next_status(status, "join") == "waiting"
