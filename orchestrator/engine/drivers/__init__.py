"""The ways in which a lane can do its work. `LaneSpec.driver` picks a row of the table."""

from orchestrator.engine.drivers.command import CommandDriver
from orchestrator.engine.drivers.interface import LaneDriver
from orchestrator.engine.drivers.model import ModelDriver

DRIVERS: dict[str, LaneDriver] = {"model": ModelDriver(), "command": CommandDriver()}
