import threading

import pytest

from orchestrator import Observer, Pi, UserError
from tests.script import MODEL, cli, fanout, lane, statuses, write

PRICED = {MODEL: {"price": {"input": 1000, "output": 1000}, "output_max": 1000}}
"""A tenth of a cent for each token."""


def busy(model, lanes, turns):
    names = [f"lane{n}" for n in range(lanes)]
    model.set(
        parent=[fanout(*names)], **{name: [write(name, str(n)) for n in range(turns)] for name in names}
    )


@pytest.mark.parametrize("cap", [5, 12, 30])
async def test_spending_stays_under_the_cap_and_a_larger_one_goes_on(repo, model, cap):
    busy(model, lanes=16, turns=3)
    paused = await Pi(repo.root, models=PRICED, budget_usd=cap).fanout("Go.")
    assert (paused.status, repo.files()) == ("paused", {})
    assert cap - 3 < paused.usage.usd <= cap
    result = await Pi(repo.root, budget_usd=200).replay()
    assert (result.status, len(model.asked)) == ("done", 2 + 16 * 4)


async def test_requests_in_flight_are_reserved_for(repo, model):
    in_flight, most, lock = set(), [], threading.Lock()

    def slow(asked):
        with lock:
            in_flight.add(asked.lane)
            most.append(len(in_flight))
        threading.Event().wait(0.1)
        in_flight.remove(asked.lane)
        return "Done."

    model.set(parent=[fanout(*"abcdef")], **{name: [slow] for name in "abcdef"})
    result = await Pi(repo.root, budget_tokens=30_000, request={"output_max": 8000}).fanout("Go.")
    assert result.status == "done"
    assert max(most) <= 3


async def test_the_output_limit_shrinks_to_fit_and_is_otherwise_not_sent(repo, model):
    def limit():
        body = model.asked[-1].body
        return body.get("max_tokens") or body.get("max_completion_tokens")

    await Pi(repo.root).run("Go.")
    assert limit() is None
    await Pi(repo.root, budget_tokens=2000).run("Go.")
    assert 256 <= limit() < 1600


async def test_there_is_a_default_cap(repo, model):
    busy(model, lanes=16, turns=3)
    result = await Pi(repo.root, models=PRICED).fanout("Go.")
    assert (result.status, result.detail) == (
        "paused",
        "The budget of $20.00 does not cover another request.",
    )


def test_a_pause_exits_with_3_and_prints_how_to_go_on(repo, model):
    busy(model, lanes=4, turns=3)
    done = cli(repo.root, "plan", "--fanout", "Go.", "--token-budget", "5000", status=3)
    assert "--token-budget N` goes on" in done.stdout
    assert "Budget: 5,000 tokens" in done.stderr
    cli(repo.root, "replay", "--token-budget", "100000")


async def test_a_cap_in_dollars_needs_a_price(repo, model):
    with pytest.raises(UserError, match="price of openai-chat/scripted is unknown"):
        await Pi(repo.root, budget_usd=5).run("Go.")
    assert (await Pi(repo.root, model="openai-chat/gpt-4o", budget_usd=5).run("Go.")).usage.usd > 0


async def test_the_estimate_comes_before_any_lane(repo, model):
    class Reading(Observer):
        async def confirm_plan(self, description):
            self.seen = (description.splitlines()[-1], len(model.asked))
            return False

    busy(model, lanes=4, turns=1)
    await Pi(repo.root, observer=(reader := Reading()), models=PRICED).fanout("Go.")
    assert reader.seen[0].startswith("Estimate: 4") and "Budget: $20.00" in reader.seen[0]
    assert reader.seen[1] == 1


async def test_lanes_use_the_lane_model_unless_they_name_one(repo, model):
    model.set(parent=[fanout("a", lane("b", model="openai-chat/own"))])
    await Pi(repo.root, lane_model="openai-chat/small").fanout("Go.")
    assert {asked.lane: asked.body["model"] for asked in model.asked} == {
        "parent": "scripted",
        "a": "small",
        "b": "own",
    }


async def test_the_fallback_model_takes_over(repo, model, monkeypatch):
    monkeypatch.setenv("SPARE_KEY", "made-up-key")
    model.set(parent=[lambda asked: write("a", "") if asked.body["model"] == "spare" else 402])
    providers = {"other": {"protocol": "chat", "base_url": model.url, "key_env": "SPARE_KEY"}}
    assert (await Pi(repo.root, fallback_model="other/spare", providers=providers).run("Go.")).applied
    assert [asked.body["model"] for asked in model.asked] == ["scripted", "spare", "spare"]


async def test_a_bad_key_fails_once_and_the_session_can_go_on(repo, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    repo.commit({f"{n}.txt": "" for n in range(8)})
    model.set(**{f"each-{n}": [401] for n in (*range(10), *(f"0{n}" for n in range(10)))})
    with pytest.raises(UserError, match="OPENAI_API_KEY"):
        await Pi(repo.root).fanout_each(["*.txt"], "Go.", lanes=8)
    assert len(model.asked) == 1
    model.turns.clear()
    assert set(statuses(await Pi(repo.root).replay()).values()) == {"unchanged"}


async def test_the_estimate_has_a_price_if_any_lane_has_one(repo, model):
    class Reader(Observer):
        async def confirm_plan(self, description):
            self.description = description
            return False

    model.set(parent=[fanout(lane("paid", model="openai-chat/paid"), "free")])
    prices = {"openai-chat/paid": {"price": {"input": 1, "output": 1}}}
    await Pi(repo.root, observer=(reader := Reader()), models=prices).fanout("Go.")
    assert " tokens, $0." in reader.description
