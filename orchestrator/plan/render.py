"""Writing PLAN.md. Each value takes the plainest form that the reader gives back unchanged."""

import re
from collections.abc import Iterator, Sequence

from oplog import LaneSpec
from orchestrator.plan.markdown import Line, Misread, in_backticks, in_fence, in_quotes, lines_of
from orchestrator.plan.parse import PlanFile, heading_of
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
    return next(form for form in forms if heading_of(Line(1, form)) == (level, text))


def _setting(key: str, value: str) -> str:
    forms = [f"- {key}: {form}" for form in _inline_forms(value)]
    if "\n" in value and _is_legible(value):
        forms.insert(0, f"- {key}:\n{in_fence(value, 'sh', indent='  ')}")
    return next(form for form in forms if _read(form).values == {key: value})


def _list(key: str, values: Sequence[str]) -> str:
    items = [_item(value) for value in values]
    inline = f"- {key}: {', '.join(items)}"
    # Items that are plain alone may not be so together: a `{` in one can pair with a `}` in the next.
    if len(inline) <= LIST_CHARACTERS_MAX and _read(inline).lists == {key: list(values)}:
        return inline
    return "\n".join([f"- {key}:", *(f"  - {item}" for item in items)])


def _item(value: str) -> str:
    forms = _inline_forms(value)
    return next(form for form in forms if _read(f"- files:\n  - {form}").lists == {"files": [value]})


def _body(settings: list[str], prose: str, keys: Sequence[str]) -> str:
    if not prose:
        return "\n".join(settings)
    for form in (prose, in_fence(prose, VERBATIM)) if _is_legible(prose) else ():
        body = "\n".join([*settings, "", form])
        if _read(body, keys).prose == prose:
            return body
    return "\n".join([*settings, f"- {keys[-1]}: {in_quotes(prose)}"])


def _inline_forms(text: str) -> Iterator[str]:
    if text.isprintable():
        yield text
        yield in_backticks(text)
    yield in_quotes(text)


def _is_legible(text: str) -> bool:
    """Whether a file can hold `text` as it is: no control character but tab and newline, no stray byte."""
    return not re.search(r"[\0-\x08\x0b-\x1f\x7f\ud800-\udfff]", text)


def _read(text: str, keys: Sequence[str] = LANE_KEYS) -> Section:
    """What the reader makes of `text`: nothing, if it finds a fault or another lane in it."""
    try:
        lines = list(lines_of(text))
        return Section() if any(heading_of(line)[0] == 2 for line in lines) else read_section(lines, keys)
    except Misread:
        return Section()
