"""`{{name}}` in a command. A value reaches it in a variable, so none is ever read as shell."""

import re
import shlex
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")

_TOKEN = re.compile(rf"{PLACEHOLDER.pattern}|\$\(|(?<![^\s;])#|[\\'\"`()]")
_REFERENCES = {"'": "'\"${%s}\"'", '"': "${%s}"}


def bind(template: str, values: Mapping[str, str]) -> str:
    """A script in which each placeholder that `values` names is one word, or part of the quotation around it."""
    variables = {name: f"pi_value_{number}" for number, name in enumerate(values)}
    pieces, position, opened = list[str](), 0, [""]
    while token := _TOKEN.search(template, position):
        text, end, quote = token[0], token.end(), opened[-1]
        if token[1] in variables:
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
