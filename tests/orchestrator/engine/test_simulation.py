import pytest

from tests.simulation import BrokenPromise, Stage

PARTS = 4


@pytest.fixture
def stage(repo, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/never-called")
    # Trio shuffles its tasks on purpose. This makes the shuffle follow the seed.
    monkeypatch.setattr("trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING", True)
    return Stage(repo)


@pytest.mark.parametrize("part", range(PARTS))
def test_no_fault_or_power_cut_breaks_a_promise(stage, long, part):
    for seed in range(part, 10_000 if long else 60, PARTS):
        stage.simulate(seed)


def test_the_simulation_notices_a_missing_fdatasync(stage):
    with pytest.raises(BrokenPromise):
        for seed in range(20):
            stage.simulate(seed, honest_disk=False)
