import json
import stat
from bisect import bisect_right
from itertools import accumulate

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from oplog import (
    Change,
    CorruptLog,
    Entry,
    History,
    Prompt,
    Settings,
    Splice,
    StorageError,
    Store,
    UserError,
    frames,
    ops,
)
from oplog.writer import Writer, open_log_file


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "pi")


def append(store, session, *texts):
    read = store.read(session)
    list(read)
    with open_log_file(read) as medium:
        writer = Writer(medium, read)
        return [
            writer.append(ops.Prompted(lane="l", text=text), f"op{read.seq + n}")
            for n, text in enumerate(texts)
        ]


def test_log_is_private_json_lines(store):
    session = store.create("base", "goal")
    written = append(store, session, "one\u2028line", "é\n")
    lines = [json.loads(line) for line in store.log_path(session).read_bytes().splitlines()]
    assert [(line["seq"], line["kind"], line["text"]) for line in lines] == [
        (1, "prompted", "one\u2028line"),
        (2, "prompted", "é\n"),
    ]
    assert lines[0]["format"] == 2
    assert stat.S_IMODE(store.log_path(session).stat().st_mode) == 0o600
    assert list(store.read(session)) == written


def test_torn_log_keeps_every_whole_record_and_takes_more(store):
    session = store.create("base", "goal")
    append(store, session, "a", "b", "c")
    path = store.log_path(session)
    data = path.read_bytes()
    ends = list(accumulate(map(len, data.splitlines(keepends=True))))
    for cut in range(len(data) + 1):
        path.write_bytes(data[:cut])
        append(store, session, "more")
        assert [op.text for op in store.read(session)] == [*"abc"[: bisect_right(ends, cut)], "more"]


def test_damage_to_any_byte_is_reported_with_its_line(store):
    session = store.create("base", "goal")
    append(store, session, "a", "b", "c")
    path = store.log_path(session)
    data = path.read_bytes()
    for place in range(len(data) - 1):
        path.write_bytes(data[:place] + b"\0" + data[place + 1 :])
        with pytest.raises(CorruptLog, match=f"damaged at line {data[:place].count(10) + 1}:"):
            list(store.read(session))


def test_a_missing_line_breaks_the_chain(store):
    session = store.create("base", "goal")
    append(store, session, "a", "b", "c")
    first, _, third = store.log_path(session).read_bytes().splitlines(keepends=True)
    store.log_path(session).write_bytes(first + third)
    with pytest.raises(CorruptLog, match="line 2"):
        list(store.read(session))


def test_a_newer_format_is_refused(store):
    session = store.create("base", "goal")
    store.log_path(session).write_text('{"format":99,"unknown":true}\n')
    with pytest.raises(UserError, match="log format 99"):
        list(store.read(store.find_session(None)))


def test_a_branch_inherits_by_pointer(store):
    origin, branch = store.create("base", "goal"), store.create("base", "goal")
    append(store, origin, "a", "b", "c")
    pointer = ops.Branched(lane="l", origin=origin, through=2, settings=Settings())
    assert [getattr(op, "text", op) for op in store.with_origins([pointer])] == ["a", "b", pointer]
    with pytest.raises(CorruptLog, match="missing"):
        list(store.with_origins([pointer.model_copy(update={"origin": branch})]))


def test_a_reader_follows_a_growing_log(store):
    session = store.create("base", "goal")
    reader = store.read(session)
    for text in "ab":
        append(store, session, text)
        assert [op.text for op in reader] == [text]


@given(st.binary(max_size=20))
def test_any_bytes_survive_as_a_path_or_an_edit(raw):
    text = raw.decode(errors="surrogateescape")
    change = Change(path=text, after=Entry("file", "0"), splices=(Splice(0, 0, text),))
    op = ops.Merged(lane="l", rung="git", seq=1, changes=(change,))
    assert frames.parse(frames.encode(op, 0)[0]) == op


def test_session_ids_are_derived_and_never_reused(store, tmp_path):
    first = store.create("base", "goal")
    store.log_path(first).unlink()
    second = store.create("base", "goal")
    elsewhere = Store(tmp_path / "clone")
    assert [elsewhere.create("base", "goal"), elsewhere.create("base", "goal")] == [first, second]
    assert len({first, second, store.create("base", "other"), store.create("other", "goal")}) == 4


def test_a_session_has_one_writer(store):
    session = store.create("base", "goal")
    with store.owning(session):
        assert store.is_running(session)
        with pytest.raises(UserError, match=r"still running, in process \d+"), store.owning(session):
            pass
    assert not store.is_running(session)


class SlowDisk:
    def __init__(self):
        self.written = self.durable = self.syncs = 0
        self.full = False

    def append(self, line):
        if self.full:
            raise StorageError("full")
        self.written += 1

    async def sync(self):
        covered = self.written
        await trio.sleep(1)
        self.durable, self.syncs = covered, self.syncs + 1


async def test_lanes_share_a_sync_and_none_returns_before_its_op_is_durable(store, autojump_clock):
    disk = SlowDisk()
    writer = Writer(disk, store.read("new"))

    async def commit():
        op = writer.append(ops.Applied(lane="l"), "id")
        await writer.sync()
        assert disk.durable >= op.seq

    async with trio.open_nursery() as nursery:
        for _ in range(100):
            nursery.start_soon(commit)
    assert disk.syncs == 2


def test_nothing_is_appended_after_a_failed_write(store):
    disk = SlowDisk()
    writer = Writer(disk, store.read("new"))
    for disk.full in (True, False):
        with pytest.raises(StorageError):
            writer.append(ops.Applied(lane="l"), "id")
    assert disk.written == 0


def test_blobs_are_stored_once_and_checked(store):
    oid, again = store.blobs.put([b"payload", b"payload"])
    assert (again, [path.name for path in store.blobs.directory.iterdir()]) == (oid, [oid])
    assert store.blobs.get(oid) == b"payload"
    (store.blobs.directory / oid).write_bytes(b"other")
    with pytest.raises(CorruptLog):
        store.blobs.get(oid)


def test_forks_share_their_history():
    shared = History().then(Prompt(text="a"))
    left, right = shared.then(Prompt(text="b")), shared.then(Prompt(text="c"))
    assert left.earlier is right.earlier
    assert [each.text for each in right.messages()] == ["a", "c"]
