"""The cases, and what pi-lanes must reach in each."""

from dataclasses import dataclass

from .targets import Faster, Share, Target, Under
from .workload import Workload


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    work: Workload
    peers: tuple[str, ...]
    targets: tuple[Target, ...]


CASES = (
    Case("1-turn", "1 turn", Workload(turns=1), ("pi",), (Faster("pi", 1.5),)),
    Case(
        "200-turns",
        "200 turns, one agent",
        Workload(turns=200),
        ("pi",),
        (Faster("pi", 2), Share("memory_mb", "pi", 0.5)),
    ),
    Case(
        "32-lanes", "32 lanes", Workload(lanes=32), ("deepagents", "pi-subagents"), (Faster("deepagents", 5),)
    ),
    Case(
        "large-repo",
        "32 lanes in a 3,700-file repo",
        Workload(lanes=32, bystanders=3700 - 32),
        ("pi-subagents",),
        (Faster("pi-subagents", 30),),
    ),
    Case(
        "256-lanes",
        "256 lanes",
        Workload(lanes=256),
        ("deepagents",),
        (Faster("deepagents", 8), Under("memory_mb", 150), Share("stored_mb", "deepagents", 0.1)),
    ),
    Case(
        "slow-model",
        "256 lanes, 1 s a reply",
        Workload(lanes=256, delay_s=1),
        ("deepagents",),
        (Share("wall_s", "floor", 1.15),),
    ),
    Case(
        "2560-lanes",
        "2,560 lanes",
        Workload(lanes=2560),
        (),
        (Share("wall_s", "pi-lanes", 12, case="256-lanes"), Under("memory_mb", 400)),
    ),
)
