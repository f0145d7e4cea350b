"""The tools through which a lane gets other lanes to work: `fanout` and `inspect`."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from lanes.files.diff import patch
from lanes.files.redaction import Redactor
from lanes.tools import Arguments, Refusal
from lanes.tools.paging import page
from lanes.tools.tool import Signature
from oplog import LaneSpec, Plan, Settings, UserError
from oplog.words import listed
from orchestrator.budget import check_affordable
from orchestrator.plan import Graph
from orchestrator.record import Record
from orchestrator.state import Lane
from orchestrator.views import digest, transcript

INSPECT_CHARACTERS_MAX = 12_000


class LaneArguments(Arguments):
    name: str
    task: str = ""
    files: tuple[str, ...] | None = Field(None, description="Globs that only this lane may change")
    after: tuple[str, ...] | None = Field(None, description="Lanes whose result it starts from")
    check: str | None = Field(None, description="Command that must pass in the lane")
    run: str | None = Field(None, description="Command to run in place of a model")
    context: Literal["fork", "fresh"] | None = Field(None, description="fresh: without this conversation")
    model: str | None = None


class Fanout(Arguments):
    lanes: tuple[LaneArguments, ...]
    brief: str | None = Field(None, description="What every lane must know")
    check: str | None = Field(None, description="Command that must pass on the combined result")

    def plan(self, host: Lane, settings: Settings) -> Plan:
        """Validated, so that nothing is spent on a plan that cannot finish."""
        specs = tuple(LaneSpec(**lane.model_dump(exclude_none=True)) for lane in self.lanes)
        plan = Plan(lanes=specs, brief=self.brief or "", check=self.check or None)
        try:
            validate(plan, host.children, settings)
        except UserError as error:
            raise Refusal(f"No lane was started. {error.message} {error.hint}".strip()) from None
        return plan


class Inspect(Arguments):
    lane: str
    view: Literal["summary", "transcript", "diff"] | None = None
    search: str | None = Field(None, description="Show only lines with this text")
    offset: NonNegativeInt | None = Field(None, description="First line")

    def look(self, record: Record, host: Lane, redact: Redactor) -> str:
        named = (lane for lane in host.children.values() if lane.id == self.lane)
        lane = host.children.get(self.lane) or next(named, None)
        if lane is None:
            raise Refusal(
                f"You have no lane {self.lane!r}. Your lanes: {listed(list(host.children)) or 'none'}."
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


def validate(plan: Plan, children: dict[str, Lane], settings: Settings) -> None:
    Graph(plan, known=children)
    for model in {spec.model for spec in plan.lanes if spec.model and not spec.run}:
        check_affordable(model, settings)
    # The graph drops edges to earlier rounds, whose work is already in the tree. It has to be.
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
    Fanout,
)
INSPECT = Signature("inspect", "Look at what one of your lanes did.", Inspect)
