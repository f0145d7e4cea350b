"""The real engine and log, in a seeded world of models, commands, faults and power cuts, on a mock clock."""

import json
import random
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

import trio
import trio.testing

from lanes.agent.compaction import SUMMARISE
from lanes.files.tree import File
from lanes.models import Failure, Response
from lanes.workspace import CommandResult
from oplog import Prompt, Reply, Sandbox, Settings, ToolCall, Usage, ops
from oplog.writer import Writer, open_log_file
from orchestrator import Observer
from orchestrator.jobs.kinds import kind_named
from orchestrator.jobs.resume import resume, runner_for
from orchestrator.session.record import Project, SessionRecord
from orchestrator.session.world import World
from orchestrator.session.writer import Session
from tests.script import MODEL, bash, edit, fanout, lane, write

SHARED = "".join(f"line {n}.\n" for n in range(40))


class BrokenPromise(AssertionError):
    pass


def promise(kept, what):
    if not kept:
        raise BrokenPromise(what)


def draw_script(chance):
    """Each lane's turns. A command `FILE TEXT` appends a line, and `check` passes on a tree with a file `ok`."""
    script, rounds, names = {}, [], [f"lane{n}" for n in range(chance.randint(1, 6))]
    for number in range(chance.randint(1, 2)):
        specs = []
        for name in chance.sample(names, chance.randint(1, len(names))):
            after = [spec["name"] for spec in specs if chance.random() < 0.3]
            if name.endswith("5"):
                specs.append(lane(name, after=after, run=f"{name}.txt {name}-{number}"))
                continue
            claims = chance.choice([[], [], [f"{name}/**"], ["shared"]])
            specs.append(
                lane(
                    name, after=after, files=claims, **({"check": "check"} if chance.random() < 0.15 else {})
                )
            )
            turns = script.setdefault(name, [])
            for _ in range(chance.randint(0, 3)):
                turns.append(
                    [draw_call(chance, name, f"{name}-{len(turns)}-{n}") for n in range(chance.randint(1, 2))]
                )
            turns.append("Done.")
        rounds.append([fanout(*specs, **({"check": "check"} if chance.random() < 0.3 else {}))])
    return {
        **script,
        "parent": [[write("ok", "")] if chance.random() < 0.7 else [bash("parent.txt first")], *rounds],
    }


def draw_call(chance, name, mark):
    line = f"line {chance.randrange(0, 40, 3)}."
    return chance.choice(
        [bash(f"{name}.txt {mark}"), write(f"{name}/{mark}", mark), edit("shared", line, f"{line} {mark}")]
    )


class Disk:
    """The log's file, and how much of it a power cut would leave."""

    def __init__(self, path, chance, honest):
        self.path, self.chance, self.honest = path, chance, honest
        self.file = None
        self.durable = 0

    def append(self, line):
        if self.file:
            self.file.append(line)

    async def sync(self):
        written = self.path.stat().st_size
        await trio.sleep(self.chance.uniform(0, 0.5))
        if self.file and self.honest:
            self.durable = written

    def lose_power(self):
        data = self.path.read_bytes()
        kept = data[: self.chance.choice([self.durable, self.chance.randint(self.durable, len(data))])]
        self.path.write_bytes(kept + b"\0" * self.chance.choice([0, len(data) - len(kept)]))
        self.durable = kept.rfind(b"\n") + 1


class Outside:
    """The provider and the machine. They remember what they were asked, whatever becomes of the log."""

    def __init__(self, script, chance, faults):
        self.script, self.chance, self.faults = script, chance, faults
        self.record = None
        self.furthest = Counter()
        self.commands = Counter()

    async def reply(self, request):
        asking = self.record.state.lanes[request.lane]
        turn = sum(isinstance(op, ops.Replied) for op in asking.log)
        promise(
            turn >= self.furthest[asking.name],
            f"{asking.name} bought reply {turn} again after building on it",
        )
        self.furthest[asking.name] = turn
        promise(asking.reserved, "a request was sent without a logged reservation")
        await trio.sleep(self.chance.expovariate(1))
        while "retry" in self.faults and self.chance.random() < 0.1:
            await request.on_retry("overloaded", 1, Usage(input=self.chance.randint(0, 1)))
            await trio.sleep(1)
        for cause in ("quota", "unavailable"):
            if cause in self.faults and self.chance.random() < 0.04:
                return Failure(cause, "A drawn fault.")
        if request.history.last.text.endswith(SUMMARISE):
            return Response(Reply(model=MODEL, text="Notes."), Usage(input=1))
        if len(request.history.messages()) > 9:
            return Failure("overflow", "Too long.")
        said = self._turn(asking, request.history)
        if isinstance(said, str):
            return Response(Reply(model=MODEL, text=said), Usage(input=1))
        arguments = [
            json.dumps({key: value for key, value in call.items() if key != "tool"}) for call in said
        ]
        calls = [
            ToolCall(id=f"{turn}-{n}", name=call["tool"], arguments=arguments[n])
            for n, call in enumerate(said)
        ]
        return Response(Reply(model=MODEL, calls=calls), Usage(input=1))

    def _turn(self, asking, history):
        if isinstance(history.last, Prompt) and "<<<<<<<" in history.last.text and int(asking.id, 16) % 2:
            return [write("shared", SHARED)]
        turns, turn = self.script.get(asking.name, []), sum(isinstance(op, ops.Replied) for op in asking.log)
        return turns[turn] if turn < len(turns) else "Done."

    async def run(self, lane_id, tree, command):
        if command.script == "check":
            await trio.sleep(self.chance.expovariate(1))
            return CommandResult(b"", 0 if tree.get("ok") else 1)
        self.commands[command.script] += 1
        await trio.sleep(self.chance.expovariate(1))
        path, text = command.script.split()
        old = self.record.contents.read(entry.oid) if (entry := tree.get(path)) else b""
        return CommandResult(b"", 0, {path: File("file", old + text.encode() + b"\n")}, seconds=1)

    async def release(self, lane_id):
        pass


@dataclass
class SimulatedSession:
    """One session, through however many deaths."""

    stage: "Stage"
    chance: random.Random
    outside: Outside
    settings: Settings
    honest_disk: bool = True

    def __post_init__(self):
        self.path = self.stage.project.store.log_path("simulated")
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_bytes(b"")
        self.disk = Disk(self.path, self.chance, self.honest_disk)

    def read(self):
        record = SessionRecord(self.stage.project, "simulated")
        record.bases[self.stage.snapshot.id] = self.stage.base
        record.catch_up()
        return record

    async def run_for(self, seconds):
        """Run for that long, and then die without warning."""
        record = self.outside.record = self.read()

        def outside(*_, **__):
            return nullcontext(self.outside)

        world = World(
            open_models=outside, open_workspace=outside, listen=lambda *_: self.steer_at_random(session)
        )

        async def die():
            await trio.sleep(seconds)
            self.disk.file = None
            nursery.cancel_scope.cancel()

        with open_log_file(record.reader) as self.disk.file:
            session = Session(record, Writer(self.disk, record.reader), Observer(), world)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(die)
                if record.state.jobs:
                    await resume(session, {})
                else:
                    fields = {
                        "job": "fanout",
                        "goal": "Go.",
                        "prompt": "Go.",
                        "preamble": self.stage.preamble,
                    }
                    session.append(
                        ops.Started(
                            lane="simulated", base=self.stage.snapshot, settings=self.settings, **fields
                        )
                    )
                    await runner_for(session).run()
                nursery.cancel_scope.cancel()

    async def steer_at_random(self, session):
        while "steering" in self.outside.faults:
            await trio.sleep(self.chance.expovariate(0.3))
            target = self.chance.choice(list(session.state.lanes.values()))
            if target.parent and not target.ending:
                text = None if target.spec.run else self.chance.choice([None, "Mind the tests."])
                session.append(ops.Steered(lane=target.id, request="drawn", text=text))

    async def live(self, deaths):
        while not (record := self.read()).state.jobs or not record.state.job.finished:
            await self.run_for(self.chance.expovariate(0.2) if (deaths := deaths - 1) >= 0 else 1e6)
            if self.chance.random() < 0.7:
                self.disk.lose_power()
        return record


class Stage:
    """A real repository, snapshotted once for all seeds."""

    def __init__(self, repo):
        repo.commit({"shared": SHARED})
        _, self.snapshot, tree, _ = repo.snapshot()
        self.project, self.base, self.preamble = (
            Project(repo.root),
            tree.base,
            kind_named("fanout").preamble(),
        )
        self.project.store.directory.mkdir(exist_ok=True)

    def simulate(self, seed, honest_disk=True):
        trio._core._run._r.seed(seed)
        try:
            trio.run(
                self._simulate,
                random.Random(seed),
                honest_disk,
                clock=trio.testing.MockClock(autojump_threshold=0),
            )
        except* BrokenPromise as broken:
            raise BrokenPromise(f"seed {seed}") from broken

    async def _simulate(self, chance, honest_disk):
        script, sandbox = draw_script(chance), Sandbox(allow_network=chance.random() < 0.25)
        faults = {fault for fault in ("retry", "quota", "unavailable", "steering") if chance.random() < 0.4}
        settings = Settings(model=MODEL, apply=False, sandbox=sandbox)
        calm = await SimulatedSession(self, chance, Outside(script, chance, ()), settings).live(deaths=0)
        settings = settings.model_copy(update={"jobs": chance.randint(1, 4)})
        life = SimulatedSession(self, chance, Outside(script, chance, faults), settings, honest_disk)
        rough = await life.live(deaths=chance.randint(1, 4))
        if faults & {"unavailable", "steering"}:
            await life.run_for(1e6)
            rough = life.read()
        elif not sandbox.reaches_outside:
            promise(outline(rough) == outline(calm), "IDs or trees depend on faults")
        if sandbox.reaches_outside:
            by_model = [
                count for script, count in life.outside.commands.items() if not script.startswith("lane5")
            ]
            promise(max(by_model, default=0) <= 1, "a command that could reach outside ran twice")
        for each in rough.state.lanes.values():
            for path, entry in each.tree.listing().items():
                text = rough.contents.read(entry.oid) if path.endswith(".txt") else b""
                lines = text.splitlines() if b"<<<<<<<" not in text else []
                promise(len(lines) == len(set(lines)), f"a command's effect is in {path} twice")
        merged = rough.contents.read(rough.state.parent.tree.get("shared").oid)
        promise(b"<<<<<<<" not in merged, "conflict markers have landed")


def outline(record):
    lanes = record.state.lanes.values()
    return {
        lane.id: (lane.status, lane.tree.id, [(op.id, op.kind) for op in lane.log if not op.incidental])
        for lane in lanes
    }
