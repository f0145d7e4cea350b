"""This module writes PLAN.md. Each value takes the simplest form that the parser reads back unchanged."""

import re
from collections.abc import Iterator, Sequence

from oplog import LaneSpec
from orchestrator.plan.markdown import PlanLine, PlanSyntaxError, backticked, fenced, in_quotes, read_lines
from orchestrator.plan.parse import PlanFile, parse_heading
from orchestrator.plan.section import LANE_KEYS, PLAN_KEYS, VERBATIM, Section, read_section

LIST_CHARACTERS_MAX = 100


def render_plan(file: PlanFile) -> str:
    plan = file.plan
    settings = [] if plan.check is None else [_setting("check", plan.check)]
    blocks = [
        _heading(1, file.title),
        f"<!-- pi session: {file.session} -->" if file.session else "",
        _body(settings, plan.brief, PLAN_KEYS).lstrip("\n"),
        *map(_lane, plan.lanes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _lane(lane: LaneSpec) -> str:
    lists = {"files": lane.files, "after": lane.after}
    context = None if lane.context == "fork" else lane.context
    values = {"run": lane.run, "check": lane.check, "context": context, "model": lane.model}
    settings = [_list(key, items) for key, items in lists.items() if items]
    settings += [_setting(key, value) for key, value in values.items() if value is not None]
    return f"{_heading(2, lane.name)}\n{_body(settings, lane.task, LANE_KEYS)}"


def _heading(level: int, text: str) -> str:
    forms = (f"{'#' * level} {form}".rstrip() for form in _inline_forms(text))
    return next(form for form in forms if parse_heading(PlanLine(1, form)) == (level, text))


def _setting(key: str, value: str) -> str:
    forms = [f"- {key}: {form}" for form in _inline_forms(value)]
    if "\n" in value and _is_plain_text(value):
        forms.insert(0, f"- {key}:\n{fenced(value, 'sh', indent='  ')}")
    return next(form for form in forms if _parse_back(form).values == {key: value})


def _list(key: str, values: Sequence[str]) -> str:
    items = [_item(value) for value in values]
    inline = f"- {key}: {', '.join(items)}"
    # Items that parse alone may not parse together: a `{` in one can pair with a `}` in the next.
    if len(inline) <= LIST_CHARACTERS_MAX and _parse_back(inline).lists == {key: list(values)}:
        return inline
    return "\n".join([f"- {key}:", *(f"  - {item}" for item in items)])


def _item(value: str) -> str:
    forms = _inline_forms(value)
    return next(form for form in forms if _parse_back(f"- files:\n  - {form}").lists == {"files": [value]})


def _body(settings: list[str], prose: str, keys: Sequence[str]) -> str:
    if not prose:
        return "\n".join(settings)
    if _is_plain_text(prose):
        for form in (prose, fenced(prose, VERBATIM)):
            body = "\n".join([*settings, "", form])
            if _parse_back(body, keys).prose == prose:
                return body
    return "\n".join([*settings, f"- {keys[-1]}: {in_quotes(prose)}"])


def _inline_forms(text: str) -> Iterator[str]:
    if text.isprintable():
        yield text
        yield backticked(text)
    yield in_quotes(text)


def _is_plain_text(text: str) -> bool:
    """Return whether `text` has no undecodable byte, and no control character except tab and newline."""
    return not re.search(r"[\0-\x08\x0b-\x1f\x7f\ud800-\udfff]", text)


def _parse_back(text: str, keys: Sequence[str] = LANE_KEYS) -> Section:
    """Parse `text` as a section. Return an empty section if it has an error or starts another lane."""
    try:
        lines = list(read_lines(text))
        return Section() if any(parse_heading(line)[0] == 2 for line in lines) else read_section(lines, keys)
    except PlanSyntaxError:
        return Section()
