"""Running a job of any kind: its rounds, checks, spending and permissions."""

from orchestrator.engine.budget import check_affordable, check_usable, require_model
from orchestrator.engine.context import JobContext
from orchestrator.engine.delivering import deliver_checked
from orchestrator.engine.drivers import DRIVERS, LaneDriver, ModelDriver
from orchestrator.engine.kind import JobKind, JobRequest, JobSetup, KindOf, StartFields
from orchestrator.engine.lifecycle import JobRunner
from orchestrator.engine.permissions import JobPolicy
from orchestrator.engine.rounds import Engine
from orchestrator.engine.toolsets import BASIC_TOOLSET, Toolset
