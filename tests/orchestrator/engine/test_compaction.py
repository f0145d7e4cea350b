import json

import pytest

from lanes.agent.compaction import SUMMARISE
from orchestrator import Pi
from orchestrator.demo.server import Fault, serving
from orchestrator.jobs.kinds import kind_named
from tests.script import MODEL, fanout, read, write

WINDOW_CHARACTERS = 40_000
KNOWN_WINDOW = {MODEL: {"window": WINDOW_CHARACTERS // 4}}


class Small:
    """A server with a small window, which refuses a history in which a call lacks its result."""

    def __init__(self, turns, summary="The notes."):
        self.turns, self.summary = {name: iter(each) for name, each in turns.items()}, summary
        self.overflows, self.summaries, self.asked = 0, 0, []

    def __call__(self, asked):
        messages = asked.body["messages"]
        calls = [call["id"] for each in messages for call in each.get("tool_calls", ())]
        assert calls == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
        if len(json.dumps(asked.body)) > WINDOW_CHARACTERS:
            self.overflows += 1
            return Fault(400, "This model's maximum context length is exceeded.")
        if asked.last.endswith(SUMMARISE):
            self.summaries += 1
            return self.summary
        self.asked.append(asked)
        return next(self.turns.get(asked.lane, iter(())), "Done.")


@pytest.fixture
def run(repo, monkeypatch):
    repo.commit({f"f{n}": f"text {n} " * 700 for n in range(20)})

    async def run(server, **settings):
        with serving(server) as url:
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            return await Pi(repo.root, **{"model": MODEL, **settings}).fanout("The exact goal.")

    return run


@pytest.mark.parametrize(("settings", "overflows"), [({"models": KNOWN_WINDOW}, 0), ({}, 1)])
async def test_a_history_is_compacted_before_it_fills_or_after_it_once_overflows(run, settings, overflows):
    server = Small({"parent": [*([read(f"f{n}")] for n in range(20)), [write("done", "")]]})
    assert (await run(server, **settings)).applied
    assert (server.overflows, server.summaries >= 3) == (overflows, True)
    notes, task = (each["content"] for each in server.asked[-1].body["messages"][1:3])
    assert notes.endswith("The notes.") and task.endswith("The exact goal.")


async def test_a_model_that_will_not_summarise_gets_the_abridged_record(run):
    server = Small({"parent": [[read(f"f{n}")] for n in range(9)]}, summary=[read("f0")])
    assert (await run(server)).status == "done"
    assert "[call] read" in server.asked[-1].body["messages"][1]["content"]


async def test_a_parent_too_large_to_fork_is_compacted_once_for_all_its_lanes(run):
    names = [f"lane{n}" for n in range(8)]
    server = Small({"parent": [[read(f"f{n}") for n in range(5)], [fanout(*names)]]})
    result = await run(
        server, lane_model="openai-chat/small", models={"openai-chat/small": {"window": 10_000}}
    )
    assert (result.status, server.summaries) == ("done", 1)
    firsts = [asked for asked in server.asked if asked.lane != "parent"]
    assert len({json.dumps(asked.body["messages"][:-1]) for asked in firsts}) == 1
    assert [asked.last.endswith(f"The task of {asked.lane}.") for asked in firsts] == [True] * 8
    assert "text 4" in json.dumps(server.asked[-1].body)


async def test_a_task_that_cannot_fit_fails_with_the_reason(repo, monkeypatch):
    with serving(Small({})) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert "does not fit" in (await Pi(repo.root, model=MODEL).run("word " * 10_000)).detail


@pytest.mark.parametrize(("job", "most"), [("run", 2500), ("fanout", 5000)])
def test_the_prompt_stays_small(job, most):
    preamble = kind_named(job).preamble()
    tools = [{"type": "function", "function": vars(tool)} for tool in preamble.tools]
    assert len(preamble.system) + len(json.dumps(tools)) <= most
