"""Putting a lane's files into a command."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

# Linux allows one argument 128 KiB, and `sh -c '… {files}'` makes a whole batch one argument.
BATCH_BYTES_MAX = 96 << 10
_POINTER_BYTES = 8

_PLACEHOLDER = re.compile(r"(?<!\$)\{files\}")
_AS_WORDS = r'"\{files\}"|(?<!\$)\{files\}'
_TOKENS = {
    "": re.compile(rf"\\.|(?<![^\s;])#[^\n]*|'\{{files\}}'|{_AS_WORDS}|['\"`()]", re.DOTALL),
    "'": re.compile(rf"{_AS_WORDS}|'"),
    '"': re.compile(r"""\\"\{files\}\\"|\\.|'\{files\}'|(?<!\$)\{files\}|\$\(|["`]""", re.DOTALL),
}
# Within a longer quotation, as in `sh -c 'fix {files}'`, the names are bound for another shell.
_EXPANSIONS = {"": '"${pi_files[@]}"', "'": "'\"${pi_quoted}\"'", '"': "${pi_quoted}"}
_CLOSES = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")"}


def takes_files(template: str) -> bool:
    return _PLACEHOLDER.search(template) is not None


def expand_files(template: str, paths: Sequence[str]) -> str:
    """A bash script that runs `template` on each batch of `paths`, and exits as the first that failed.

    It may be too long for `bash -c`. Names reach the command in variables, so none is ever read as code.
    """
    if not takes_files(template):
        return template
    command = _with_variables(template)
    # Not `(…) || …`, under which a `set -e` in the command would do nothing.
    lines = [
        "pi_status=0",
        f"pi_batch() {{ (eval {shlex.quote(command)}); pi_status=$((pi_status ? pi_status : $?)); }}",
    ]
    for batch in _batches(paths, BATCH_BYTES_MAX // len(_PLACEHOLDER.findall(template))):
        quoted = f" pi_quoted={shlex.quote(batch)}" if "${pi_quoted}" in command else ""
        lines.append(f"pi_files=({batch}){quoted}; pi_batch")
    return "\n".join([*lines, 'exit "$pi_status"\n'])


def _with_variables(template: str) -> str:
    """Each placeholder gives way to the expansion that suits the quotes it stands in."""
    pieces: list[str] = []
    position, opened = 0, [""]
    while True:
        quote = opened[-1] if opened[-1] in _TOKENS else ""
        if not (token := _TOKENS[quote].search(template, position)):
            return "".join([*pieces, template[position:]])
        text = token[0]
        if text.strip("\\'\"") == "{files}":
            text = _EXPANSIONS[quote]
        elif text == _CLOSES.get(opened[-1]):
            opened.pop()
        elif text in _CLOSES:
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
