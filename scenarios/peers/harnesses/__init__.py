"""How to install, configure and start each harness."""

from .base import Harness, Launch, Setup, Site
from .floor import Floor
from .pi_lanes import PiLanes

HARNESSES: dict[str, type[Harness]] = {kind.name: kind for kind in (PiLanes, Floor)}

__all__ = ["HARNESSES", "Harness", "Launch", "Setup", "Site"]
