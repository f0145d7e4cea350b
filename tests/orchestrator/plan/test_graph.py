import subprocess
import sys

import pytest

from oplog import LaneSpec, Plan
from orchestrator.plan import LANES_MAX, Graph, PlanError


def lane(name, *after, task="Work.", **fields):
    return LaneSpec(name=name, task=task, after=after, **fields)


def test_order_is_topological_with_ties_in_plan_order():
    graph = Graph(Plan(lanes=(lane("d", "a", "c", "a"), lane("c", "z"), lane("z"), lane("a"), lane("b"))))
    assert [spec.name for spec in graph.order] == ["z", "c", "a", "d", "b"]
    assert (graph.after("d"), graph.ancestors("d")) == (["c", "a"], {"a", "c", "z"})
    assert (graph.after("b"), graph.ancestors("b")) == ([], set())


def test_earlier_rounds_are_not_waited_for_unless_they_run_again():
    graph = Graph(Plan(lanes=(lane("new", "old", "again"), lane("again", "again"))), known={"old", "again"})
    assert (graph.after("new"), graph.after("again")) == (["again"], [])


def test_a_long_chain_meets_no_recursion_limit():
    chain = [lane(str(number), str(number + 1)) for number in range(5000)]
    graph = Graph(Plan(lanes=(*chain, lane("5000"))))
    assert (graph.order[0].name, len(graph.ancestors("0"))) == ("5000", 5000)
    with pytest.raises(PlanError, match=r"cycle: 0 after 1 .* after 9 after … after 0\.$"):
        Graph(Plan(lanes=(*chain, lane("5000", "0"))))


def test_a_plan_without_edges_does_not_load_networkx():
    code = (
        "import sys; from oplog import *; from orchestrator.plan import Graph;"
        "graph = Graph(Plan(lanes=[LaneSpec(name='a', task='x')]));"
        "print(graph.after('a'), graph.ancestors('a'), 'networkx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"[] set() False\n"


@pytest.mark.parametrize(
    ("lanes", "culprit", "text"),
    [
        ([], None, "The plan has no lanes. Add a lane with a name and a task."),
        ([lane("a")] * (LANES_MAX + 1), None, "The plan has 20,001 lanes, and the most is 20,000. Give each"),
        ([lane("a"), lane("a")], "a", "Two lanes are named 'a'. Rename one of them."),
        *(
            ([lane(name)], name, f"{name!r} cannot be a lane's name. Use")
            for name in ("", "-a", " a", "a\nb")
        ),
        ([lane("a", task=" ")], "a", "Lane 'a' has nothing to do. Give it a task, or a `run` command."),
        ([lane("a", run="x\0")], "a", "Lane 'a' has a NUL character in `run`. Remove it."),
        (
            [lane("core"), lane("b", "Cor")],
            "b",
            "Lane 'b' comes after 'Cor', but there is no such lane. Did you mean 'core'?",
        ),
        (
            [lane("core"), lane("b", "x")],
            "b",
            "Lane 'b' comes after 'x', but there is no such lane. Remove it, or name one of: core.",
        ),
        ([lane("a", "a")], "a", "Lanes wait for each other in a cycle: a after a. Remove one of these"),
        (
            [lane("x", "a"), lane("a", "c"), lane("b", "a"), lane("c", "b")],
            "a",
            "Lanes wait for each other in a cycle: a after c after b after a.",
        ),
        *(
            ([lane("a", files=(glob,))], "a", f"Lane 'a' claims {glob!r}, which is not a path within the")
            for glob in ("/src/**", "../x", "src/../../x", "~/x", "C:\\x")
        ),
    ],
)
def test_a_faulty_plan_is_refused(lanes, culprit, text):
    with pytest.raises(PlanError) as caught:
        Graph(Plan(lanes=lanes))
    assert f"{caught.value.message} {caught.value.hint}".startswith(text)
    assert caught.value.lane == culprit
