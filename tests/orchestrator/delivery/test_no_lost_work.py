"""Random trees, commands, user edits, modes and power cuts. The log, git and the disk are real; commands are scripted."""

import gzip
import os
import random
import shutil
from contextlib import nullcontext, suppress

import pytest
import trio

from lanes.files import File
from lanes.git.snapshot import scan
from lanes.workspace import CommandResult
from oplog import LaneSpec, PiError, Plan, Settings
from oplog.writer import open_log_file
from orchestrator import Observer
from orchestrator.delivery import atomic, transaction, working_tree
from orchestrator.engine import JobRequest
from orchestrator.jobs import deliver
from orchestrator.jobs.fanout import WrittenPlan
from orchestrator.jobs.resume import resume
from orchestrator.jobs.start import start_job
from orchestrator.session import Project
from orchestrator.session.world import World
from orchestrator.session.writer import open_session
from tests.repos import Repo

PATHS = ["a", "b", "d/c", "d/e/f", "g/h"]
WRITE_DRAFT = transaction.Transaction._write_draft


class PowerCut(BaseException):
    pass


def passes(files):
    """The check wants every `use NAME` to have its `def NAME`."""
    lines = [line.split() for text in files.values() for line in text.splitlines()]
    return all([b"def", *line[1:]] in lines for line in lines if line[:1] == [b"use"])


class Machine:
    """The workspace, the user and the power supply. Each may strike at any step that touches the disk."""

    def __init__(self, repo, chance, monkeypatch):
        self.repo, self.chance, self.project = repo, chance, Project(repo.root)
        self.users_lines, self.saved_since_scan, self.steps_left, self.saves_left = set(), False, None, 0
        monkeypatch.setattr(working_tree, "scan", self.scan)
        self.record = None
        self.synced = set()
        for name in ("exchange", "rename_to_new"):
            monkeypatch.setattr(transaction, name, self._disturbed(getattr(atomic, name)))
        monkeypatch.setattr(transaction.Transaction, "_write_draft", self._torn(WRITE_DRAFT))
        self.project.store.blobs.sync_files = self.sync_files
        self.world = World(
            open_log=self.open_log, sync_files=self.sync_files, open_workspace=lambda *_: nullcontext(self)
        )

    def _disturbed(self, rename):
        def run(*paths):
            self.step()
            rename(*paths)

        return run

    def _torn(self, write_draft):
        def run(writing, path, file):
            write_draft(writing, path, file)
            # The file system may reuse the number of a deleted file that had been synced.
            self.synced.discard(writing._unfinished(path).lstat().st_ino)
            self.step()

        return run

    def scan(self, *arguments, **options):
        self.saved_since_scan = False
        return scan(*arguments, **options)

    def step(self):
        if self.saves_left and self.chance.random() < 0.15:
            self.saves_left -= 1
            self.save()
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise PowerCut

    def save(self):
        place, line = (
            self.repo.root / self.chance.choice([*PATHS, "new"]),
            f"saved {len(self.users_lines)}\n".encode(),
        )
        with suppress(OSError), open(place, "ab") as file:
            file.write(line + self.chance.choice([b"", b"", b"use old\n"]))
            self.users_lines.add(line)
            self.saved_since_scan = True
            self.synced.add(os.fstat(file.fileno()).st_ino)

    def sync_files(self, paths):
        self.step()
        self.synced.update(os.lstat(path).st_ino for path in paths)

    def open_log(self, reader):
        machine, self.durable = self, (reader.path, reader.offset)

        class Log:
            def __enter__(self):
                self.opened = open_log_file(reader)
                self.file = self.opened.__enter__()
                return self

            def __exit__(self, *error):
                self.opened.__exit__(None, None, None)

            def append(self, line):
                machine.step()
                self.file.append(line)

            async def sync(self):
                machine.step()
                machine.durable = reader.path, reader.path.stat().st_size

        return Log()

    def lose_power(self):
        """Drop the log's unsynced tail, and the content of every blob or file that was not synced."""
        path, size = self.durable
        os.truncate(path, self.chance.randint(size, path.stat().st_size))
        for place in (
            *self.project.store.blobs.directory.glob("*"),
            *(self.repo.root / each for each in self.repo.files()),
        ):
            if place.lstat().st_ino not in self.synced:
                place.write_bytes(b"")

    async def run(self, lane, tree, command):
        files = {path: self.record.contents.read(entry.oid) for path, entry in tree.listing().items()}
        if command.script == "check":
            return CommandResult(b"", 0 if passes(files) else 1)
        verb, path, target = command.script.split()
        if verb == "chmod" and path in files:
            return CommandResult(b"", 0, {path: File("exec", files[path])})
        if verb == "rename":
            changed = {
                each: text.replace(b" old", b" new") for each, text in files.items() if b" old" in text
            }
        elif path not in files or any(
            f"{each}/".startswith(f"{target}/") or target.startswith(f"{each}/")
            for each in files.keys() - {path}
        ):
            changed = {}
        else:
            changed = (
                {path: None}
                if verb == "rm"
                else {path: None, target: files[path]}
                if verb == "mv"
                else {path: None, f"{path}.gz": gzip.compress(files[path], mtime=0)}
            )
        return CommandResult(
            b"", 0, {path: None if text is None else File("file", text) for path, text in changed.items()}
        )

    async def release(self, lane):
        pass

    def files(self):
        return {path: os.fsencode(text) for path, text in self.repo.files().items()}

    async def attempt(self, action, *, cut):
        """Do one of the user's commands, and return the session's status, or `None` if the command failed."""
        self.steps_left = self.chance.randrange(self.chance.choice([12, 40])) if cut else None
        try:
            await action()
        except* PiError:
            self.record = None
        except* PowerCut:
            self.record = None
            self.lose_power()
        return self.record and self.record.status

    async def start(self):
        targets = ["moved", "d/moved", "n/m", "a/inner", "g"]
        verbs = ["rename", "rm", "mv", "mv", "gzip", "chmod"]
        commands = [
            " ".join(map(self.chance.choice, (verbs, PATHS, targets)))
            for _ in range(self.chance.randint(1, 3))
        ]
        lanes = [
            LaneSpec(name=f"l{n}", run=each, after=(f"l{n - 1}",) if n else ())
            for n, each in enumerate(commands)
        ]
        plan = WrittenPlan(Plan(lanes=tuple(lanes)), self.repo.root / "PLAN.md")
        request = JobRequest(project=self.project, goal="Go.", settings=Settings(check="check"), options=plan)
        self.durable = self.repo.root / ".git/HEAD", (self.repo.root / ".git/HEAD").stat().st_size
        async with start_job("fanout", request, Observer(), self.world) as runner:
            self.record = runner.session.record
            await runner.run()

    async def on_session(self, action, *arguments, **options):
        self.record = self.project.read()
        with open_session(self.record, Observer(), self.world) as session:
            await action(session, *arguments, **options)


async def simulate(root, seed, monkeypatch, template):
    chance = random.Random(seed)
    repo = Repo(shutil.copytree(template.root, root))
    machine = Machine(repo, chance, monkeypatch)
    for path in chance.sample(PATHS, 3):
        repo.write({path: repo.read(path) + f"only copy of {path}\n"})
    private = [path for path in PATHS if chance.random() < 0.3]
    for path in private:
        (root / path).chmod(0o600)
    machine.synced = {(root / path).stat().st_ino for path in PATHS}
    original, machine.saves_left = machine.files(), chance.choice([0, 0, 1, 2])

    status = await machine.attempt(machine.start, cut=chance.random() < 0.7)
    for _ in range(chance.randint(0, 2) if status != "done" and machine.project.store.sessions() else 0):
        action = chance.choice([(resume, {}), (lambda session: deliver.apply(session, force=False),)])
        if (
            status := await machine.attempt(
                lambda action=action: machine.on_session(*action), cut=chance.random() < 0.3
            )
        ) == "done":
            break
    # A save that comes after the last look at the files is the user's next edit, and not part of the delivery.
    if status == "done" and not machine.saved_since_scan:
        assert passes(machine.files())
    if status == "done":
        record = machine.project.read()
        assert record.final_check().status == 0 and not record.state.job.undelivered()
    for path, text in machine.files().items():
        if any(f"line 1 of {each}\n".encode() in text for each in private):
            assert (root / path).stat().st_mode & 0o077 == 0

    machine.saves_left, undone = 0, True
    if machine.project.store.sessions() and (
        (state := machine.project.read().state).applying or state.job.applies
    ):
        await machine.attempt(lambda: machine.on_session(deliver.undo, None), cut=True)
    while (
        undone
        and machine.project.store.sessions()
        and ((state := machine.project.read().state).applying or state.job.applies)
    ):
        undone = await machine.attempt(lambda: machine.on_session(deliver.undo, None), cut=False)
    held = b"".join(machine.files().values())
    if undone:
        assert all(
            line in held
            for text in original.values()
            for line in text.splitlines(keepends=True)
            if b" old" not in line
        )
        assert all(line in held for line in machine.users_lines)
        assert not [path for path in machine.files() if ".pi-draft" in path]
    else:
        # An undo is refused only where the user has since edited what it would take back.
        assert machine.users_lines
    if not machine.users_lines:
        assert machine.files() == original
        assert {path for path in PATHS if (root / path).stat().st_mode & 0o777 == 0o600} == set(private)


@pytest.mark.parametrize("part", range(2))
def test_no_byte_is_lost_and_done_means_that_the_check_passes(tmp_path, repo, monkeypatch, long, part):
    texts = {path: "".join(f"line {n} of {path}\n" for n in range(8)) for path in PATHS}
    repo.commit(texts | {"a": "def old\n" + texts["a"], "b": "use old\n" + texts["b"]})
    for seed in range(part, 1500 if long else 24, 2):
        try:
            trio.run(simulate, tmp_path / "run", seed, monkeypatch, repo)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
        shutil.rmtree(tmp_path / "run")
