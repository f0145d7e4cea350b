"""The tools through which a lane gets other lanes to work: `fanout` and `inspect`."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from lanes.files import Redactor, patch
from lanes.tools import Arguments, Outcome, Refusal, Signature, Tool, ToolContext
from lanes.tools.paging import page
from oplog import LaneSpec, Plan, Settings, UserError, listed, ops
from orchestrator.engine import DRIVERS, Engine, Toolset, check_affordable, digest
from orchestrator.merging import resolve
from orchestrator.plan import Graph
from orchestrator.session import Lane, SessionRecord
from orchestrator.views import transcript

INSPECT_CHARACTERS_MAX = 12_000
FAILED_CHECKS_MAX = 5
"""After the combined tree has failed the check this many times in a row, the parent gets no more lanes."""


class LaneArguments(Arguments):
    name: str
    task: str = ""
    files: tuple[str, ...] | None = Field(None, description="Globs that only this lane may change")
    after: tuple[str, ...] | None = Field(None, description="Lanes whose result it starts from")
    check: str | None = Field(None, description="Command that must pass in the lane")
    run: str | None = Field(None, description="Command to run in place of a model")
    context: Literal["fork", "fresh"] | None = Field(None, description="fresh: without this conversation")
    model: str | None = None


class FanoutArguments(Arguments):
    lanes: tuple[LaneArguments, ...]
    brief: str | None = Field(None, description="What every lane must know")
    check: str | None = Field(None, description="Command that must pass on the combined result")

    def plan(self, parent: Lane, settings: Settings) -> Plan:
        """Return the plan, validated, so that nothing is spent on a plan that cannot finish."""
        specs = tuple(LaneSpec(**lane.model_dump(exclude_none=True)) for lane in self.lanes)
        plan = Plan(lanes=specs, brief=self.brief or "", check=self.check or None)
        try:
            validate_plan(plan, parent.children, settings)
        except UserError as error:
            raise Refusal(f"No lane was started. {error.message} {error.hint}".strip()) from None
        return plan


class InspectArguments(Arguments):
    lane: str
    view: Literal["summary", "transcript", "diff"] | None = None
    search: str | None = Field(None, description="Show only lines with this text")
    offset: NonNegativeInt | None = Field(None, description="First line")

    def look(self, record: SessionRecord, parent: Lane, redact: Redactor) -> str:
        named = (lane for lane in parent.children.values() if lane.id == self.lane)
        lane = parent.children.get(self.lane) or next(named, None)
        if lane is None:
            raise Refusal(
                f"You have no lane {self.lane!r}. Your lanes: {listed(list(parent.children)) or 'none'}."
            )
        match self.view or ("transcript" if self.search else "summary"):
            case "summary":
                text = digest.summary(lane)
            case "transcript":
                text = transcript.for_model(lane)
            case _:
                text = redact(patch(lane.all_work(), record.contents).decode(errors="replace"))
        if self.search:
            numbered = enumerate(text.split("\n"), 1)
            text = "\n".join(
                f"{number}: {line}" for number, line in numbered if self.search.lower() in line.lower()
            )
        return page(text or "[Nothing.]", self.offset, size=INSPECT_CHARACTERS_MAX)


def validate_plan(plan: Plan, children: dict[str, Lane], settings: Settings) -> None:
    Graph(plan, known=children)
    for model in {spec.model for spec in plan.lanes if spec.model and DRIVERS[spec.driver].uses_model}:
        check_affordable(model, settings)
    # The graph ignores lanes of earlier rounds, which is right only if their work has merged.
    again = {spec.name for spec in plan.lanes}
    for spec in plan.lanes:
        for name in spec.after:
            if name not in again and not children[name].succeeded:
                raise UserError(
                    f"Lane {spec.name} comes after {name}, which has not merged.",
                    hint=f"Continue {name} too.",
                )


FANOUT = Signature(
    "fanout",
    "Run lanes in parallel and merge their work into your files. Returns when all have ended. "
    "Naming an existing lane continues it with a new task.",
    FanoutArguments,
)
INSPECT = Signature("inspect", "Look at what one of your lanes did.", InspectArguments)


def delegation_toolset(*, runs_lanes: bool) -> Toolset:
    """Without `runs_lanes`, a `fanout` call only ends its caller, with the plan as the result."""
    return Toolset([FANOUT, INSPECT], lambda engine: nullcontext(_Delegation(engine, runs_lanes).tools()))


@dataclass(frozen=True)
class _Delegation:
    engine: Engine
    runs_lanes: bool

    def tools(self) -> list[Tool[Any]]:
        return [Tool(FANOUT, self._fanout), Tool(INSPECT, self._inspect)]

    async def _fanout(self, context: ToolContext, arguments: FanoutArguments) -> Outcome | ops.Ended:
        session = self.engine.context.session
        job, caller = session.state.job, session.state.lanes[context.files.lane]
        # After a crash, the call's round may be open already.
        if caller.round is None:
            if caller.depth >= job.settings.depth_max:
                raise Refusal("You cannot fan out further. Do your task yourself.")
            if job.failed_checks >= FAILED_CHECKS_MAX:
                raise Refusal(
                    "The check has failed too often for more lanes. Answer with what is still wrong."
                )
            await resolve.by_parent(
                self.engine.context.merger, caller, self.engine.context.checks.before_merge
            )
            plan = arguments.plan(caller, job.settings)
            if not self.runs_lanes:
                return ops.Ended(lane=caller.id, reason="planned", plan=plan)
            session.append(ops.Planned(lane=caller.id, plan=plan))
        return Outcome(await self.engine.run_round(caller))

    async def _inspect(self, context: ToolContext, arguments: InspectArguments) -> Outcome:
        session = self.engine.context.session
        return Outcome(
            arguments.look(session.record, session.state.lanes[context.files.lane], session.redact)
        )
