"""How to install, configure and start each harness."""

from .base import Harness, Launch, Setup, Site
from .deep_agents import DeepAgents
from .floor import Floor
from .pi_lanes import PiLanes
from .typescript_pi import Pi, PiSubagents

HARNESSES: dict[str, type[Harness]] = {
    kind.name: kind for kind in (PiLanes, Floor, Pi, PiSubagents, DeepAgents)
}

__all__ = ["HARNESSES", "Harness", "Launch", "Setup", "Site"]
