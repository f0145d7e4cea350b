"""`{{name}}` in a command. A value reaches it in a variable, so none is ever read as shell."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from oplog import map_strings

PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")

QUOTED_HEREDOC = (
    "a placeholder stands in a quoted here-document, where nothing is filled in.",
    "Write <<EOF without quotes.",
)

_HEREDOC = re.compile(
    r"""(?<!<)<<-?[ \t]*(?P<quote>['"\\]?)(?P<end>\w+)['"]?[^\n]*(?P<body>\n.*?)^\t*(?P=end)$""", re.M | re.S
)
_TOKEN = re.compile(rf"{PLACEHOLDER.pattern}|\n|\$\(|(?<![^\s;])#|[\\'\"`()]")
_REFERENCES = {"'": "'\"${%s}\"'", '"': "${%s}"}


def placeholders_in(value: Any) -> Iterator[str]:
    """Yield the name of each placeholder in a YAML value, at any depth."""
    if isinstance(value, str):
        yield from PLACEHOLDER.findall(value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from placeholders_in(item)


def filled(value: Any, values: Mapping[str, str]) -> Any:
    """Fill a YAML value's placeholders in one pass, so that text which looks like a placeholder stays as it is."""
    return map_strings(value, lambda text: PLACEHOLDER.sub(lambda each: values.get(each[1], each[0]), text))


def quotes_a_placeholder(template: str) -> bool:
    return any(found["quote"] and PLACEHOLDER.search(found["body"]) for found in _HEREDOC.finditer(template))


def bind(template: str, values: Mapping[str, str]) -> str:
    """Return a script in which each placeholder becomes one word, or part of the quoted string around it."""
    variables = {name: f"pi_value_{number}" for number, name in enumerate(values)}
    bodies = dict(found.span("body") for found in _HEREDOC.finditer(template))
    pieces, position, opened = list[str](), 0, [""]
    while token := _TOKEN.search(template, position):
        text, end, quote = token[0], token.end(), opened[-1]
        if text == "\n":
            # In a here-document quotes are plain characters.
            end = bodies.get(token.start(), end)
            text = PLACEHOLDER.sub(
                lambda each: f"${{{variables[each[1]]}}}" if each[1] in variables else each[0],
                template[token.start() : end],
            )
        elif token[1] in variables:
            text = _REFERENCES.get(quote, '"${%s}"') % variables[token[1]]
        elif text == {"(": ")", "$(": ")"}.get(quote, quote):
            opened.pop()
        elif quote == "'" or (quote == '"' and text in ("'", "(", ")", "#")):
            pass
        elif text in ("\\", "#"):
            end = end + 1 if text == "\\" else f"{template}\n".index("\n", end)
            text = template[token.start() : end]
        elif text != ")" and not token[1]:
            opened.append(text)
        pieces += template[position : token.start()], text
        position = end
    used = set(PLACEHOLDER.findall(template))
    settings = [f"{variables[name]}={shlex.quote(value)}\n" for name, value in values.items() if name in used]
    return "".join([*settings, *pieces, template[position:]])
