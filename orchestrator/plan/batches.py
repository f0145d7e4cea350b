"""This module substitutes a lane's files for `{files}` in a shell command."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

# Linux allows one argument 128 KiB, and `sh -c '… {files}'` makes a whole batch one argument.
BATCH_BYTES_MAX = 96 << 10
_POINTER_BYTES = 8

_PLACEHOLDER = re.compile(r"(?<!\$)\{files\}")
_PLACEHOLDER_FORMS = r'"\{files\}"|(?<!\$)\{files\}'
_TOKENS_BY_QUOTE = {
    "": re.compile(rf"\\.|(?<![^\s;])#[^\n]*|'\{{files\}}'|{_PLACEHOLDER_FORMS}|['\"`()]", re.DOTALL),
    "'": re.compile(rf"{_PLACEHOLDER_FORMS}|'"),
    '"': re.compile(r"""\\"\{files\}\\"|\\.|'\{files\}'|(?<!\$)\{files\}|\$\(|["`]""", re.DOTALL),
}
# Inside a longer quoted string, as in `sh -c 'fix {files}'`, a second shell will parse the names.
_EXPANSIONS = {"": '"${pi_files[@]}"', "'": "'\"${pi_quoted}\"'", '"': "${pi_quoted}"}
_CLOSER_OF = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")"}


def takes_files(template: str) -> bool:
    return _PLACEHOLDER.search(template) is not None


def expand_files(template: str, paths: Sequence[str], *, at_least_once: bool = False) -> str:
    """Return a bash script that runs `template` on each batch of `paths`, with the first failure's status.

    The script may be too long for `bash -c`. Names are passed in variables, so none is ever read as code.
    """
    if not takes_files(template):
        return template
    command = _with_variables(template)
    # The status is not caught with `(…) || …`, because that would disable a `set -e` in the command.
    lines = [
        "pi_status=0",
        f"pi_batch() {{ (eval {shlex.quote(command)}); pi_status=$((pi_status ? pi_status : $?)); }}",
    ]
    batches = list(_batches(paths, BATCH_BYTES_MAX // len(_PLACEHOLDER.findall(template))))
    for batch in batches or ([""] if at_least_once else []):
        quoted = f" pi_quoted={shlex.quote(batch)}" if "${pi_quoted}" in command else ""
        lines.append(f"pi_files=({batch}){quoted}; pi_batch")
    return "\n".join([*lines, 'exit "$pi_status"\n'])


def _with_variables(template: str) -> str:
    """Replace each placeholder with the variable expansion that suits the quotes around it."""
    pieces: list[str] = []
    position, opened = 0, [""]
    while True:
        quote = opened[-1] if opened[-1] in _TOKENS_BY_QUOTE else ""
        if not (token := _TOKENS_BY_QUOTE[quote].search(template, position)):
            return "".join([*pieces, template[position:]])
        text = token[0]
        if text.strip("\\'\"") == "{files}":
            text = _EXPANSIONS[quote]
        elif text == _CLOSER_OF.get(opened[-1]):
            opened.pop()
        elif text in _CLOSER_OF:
            opened.append(text)
        pieces += template[position : token.start()], text
        position = token.end()


def _batches(paths: Sequence[str], bytes_max: int) -> Iterator[str]:
    words: list[str] = []
    size = 0
    for path in paths:
        word = shlex.quote(f"./{path}" if path.startswith(("-", "+", "@")) else path)
        cost = len(os.fsencode(word)) + 1 + _POINTER_BYTES
        if words and size + cost > bytes_max:
            yield " ".join(words)
            words, size = [], 0
        words.append(word)
        size += cost
    if words:
        yield " ".join(words)
