"""This module parses PLAN.md."""

import re
from dataclasses import dataclass
from typing import Literal

from oplog import LaneSpec, Plan, storable
from orchestrator.plan.graph import Graph, PlanError
from orchestrator.plan.markdown import PlanLine, PlanSyntaxError, read_lines, unquoted
from orchestrator.plan.section import LANE_KEYS, PLAN_KEYS, Section, read_section

_HEADING = re.compile(r"\s{0,3}(#{1,2})(?!#)(.*)")
_SESSION = re.compile(r"<!--\s*(?:pi\s+)?session:?\s+(\S+?)\s*-->", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PlanFile:
    title: str
    plan: Plan
    session: str | None = None
    """This session wrote the plan, and the plan's lanes inherit its conversation."""


def parse_plan(data: bytes, source: str) -> PlanFile:
    """Parse a plan, or raise a `PlanError` whose message begins with `source` and a line number."""
    try:
        return _parse_lines(list(read_lines(_decoded(data))))
    except PlanSyntaxError as error:
        cause = error.__cause__
        lane = cause.lane if isinstance(cause, PlanError) else None
        raise PlanError(f"{source}:{error.line}: {error.message}", hint=error.hint, lane=lane) from None


def parse_heading(line: PlanLine) -> tuple[int, str]:
    """Return a heading's level (1 for the title, 2 for a lane) and its text. Other lines have level 0."""
    if not (heading := _HEADING.fullmatch(line.text)):
        return 0, ""
    return len(heading[1]), unquoted(re.sub(r"\s#+$", "", heading[2]))


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PlanSyntaxError(line, "This is not UTF-8 text.", "Save the file as UTF-8.") from None


def _parse_lines(lines: list[PlanLine]) -> PlanFile:
    starts = [index for index, line in enumerate(lines) if parse_heading(line)[0] == 2]
    if not starts:
        hint = "Begin each lane with a heading such as `## core`."
        raise PlanSyntaxError(1, "The plan has no lanes.", hint)
    title, top = _read_preamble(lines[: starts[0]])
    lanes = []
    line_of: dict[tuple[str | None, str | None], int] = {(None, "check"): top.line_numbers.get("check", 1)}
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        name, section = parse_heading(lines[start])[1], read_section(lines[start + 1 : end], LANE_KEYS)
        lanes.append(_lane(name, section))
        line_of[name, None] = lines[start].number
        line_of |= {(name, key): number for key, number in section.line_numbers.items()}
    check = top.values.get("check")
    plan = Plan(lanes=tuple(lanes), brief=storable(top.prose), check=check and storable(check))
    try:
        Graph(plan)
    except PlanError as error:
        line_number = line_of.get((error.lane, error.setting), 1)
        raise PlanSyntaxError(line_number, error.message, error.hint) from error
    sessions = (_SESSION.fullmatch(line.text) for line in lines if line.comment)
    return PlanFile(storable(title), plan, next((found[1] for found in sessions if found), None))


def _read_preamble(lines: list[PlanLine]) -> tuple[str, Section]:
    first = next((line for line in lines if line.text and not line.comment), None)
    level, title = parse_heading(first) if first else (0, "")
    return title, read_section((line for line in lines if not (level and line is first)), PLAN_KEYS)


def _lane(name: str, section: Section) -> LaneSpec:
    model = section.values.get("model")
    return LaneSpec(
        name=name,
        task=storable(section.prose),
        files=tuple(section.lists.get("files", ())),
        after=tuple(section.lists.get("after", ())),
        check=section.values.get("check"),
        run=section.values.get("run"),
        context=_context(section),
        model=model and storable(model),
    )


def _context(section: Section) -> Literal["fork", "fresh"]:
    context = section.values.get("context", "fork")
    if context.lower() not in ("fork", "fresh"):
        hint = "Use `fork` to inherit the parent's conversation, or `fresh` to start without it."
        raise PlanSyntaxError(section.line_numbers["context"], f"`context` cannot be {context!r}.", hint)
    return "fresh" if context.lower() == "fresh" else "fork"
