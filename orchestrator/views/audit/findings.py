"""Locating a finding in its file, and combining findings that are about the same line."""

import re
from collections.abc import Container, Iterable, Iterator
from hashlib import sha256
from typing import get_args

from lanes.files import PLACEHOLDER
from oplog import Finding, Severity

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
QUOTE_CHARACTERS_MAX = 200


def is_at_least(severity: Severity, bound: Severity) -> bool:
    return SEVERITIES.index(severity) >= SEVERITIES.index(bound)


def locate(text: str, quote: str, line: int, given: Container[int] = ()) -> int | None:
    """Find the quote's occurrence nearest to `line`, preferring the lines `given`. White space may differ."""
    pattern, places, number, position = r"\s+".join(map(re.escape, quote.split())), [], 1, 0
    for found in re.finditer(pattern, text) if pattern else ():
        number, position = number + text.count("\n", position, found.start()), found.start()
        places.append(number)
    return min(
        places, key=lambda place: (place != line and place not in given, abs(place - line)), default=None
    )


def fingerprint(path: str, shown: list[str], original: list[str], line: int) -> str:
    """Hash the whole line where a quote begins, since two models seldom quote the same part of it."""
    words = shown[line - 1].split() if shown else []
    occurrence = sum(other.split() == words for other in shown[: line - 1])
    if original and (unredacted := original[line - 1].split()) != words:
        # Four digits of the hash tell one key from the next, and are too few to recover either.
        words.append(_digest(unredacted)[:4])
    return _digest([path, str(occurrence), *words])[:24]


def _digest(words: list[str]) -> str:
    return sha256("\0".join(words).encode(errors="surrogateescape")).hexdigest()


def deduplicate(findings: Iterable[Finding]) -> list[Finding]:
    """Keep the most severe finding for each line. A different finding on that line is added to its detail."""
    by_place: dict[str, Finding] = {}
    for finding in sorted(
        findings, key=lambda each: (each.verdict == "refuted", -SEVERITIES.index(each.severity))
    ):
        kept = by_place.setdefault(finding.fingerprint, finding)
        if finding.title != kept.title and finding.title not in kept.detail and finding.verdict != "refuted":
            detail = f"{kept.detail}\n\nAlso reported here: {finding.title}. {finding.detail}"
            by_place[finding.fingerprint] = kept.model_copy(update={"detail": detail})
    return sorted(
        by_place.values(), key=lambda each: (-SEVERITIES.index(each.severity), each.path, each.line)
    )


def of_secret_file(path: str) -> Finding:
    title = "A secret file is tracked by git"
    detail = (
        "Its contents are withheld. Remove it from the repository and its history, and rotate what it holds."
    )
    return _secret(path, 1, "", title, detail, fingerprint(path, [], [], 1))


def of_redactions(path: str, shown: str, original: str) -> Iterator[Finding]:
    """Yield a finding for each run of lines in which a secret was withheld from the model."""
    lines, originals = shown.split("\n"), original.split("\n")
    withheld = [
        line.count(PLACEHOLDER) > was.count(PLACEHOLDER) for line, was in zip(lines, originals, strict=True)
    ]
    for index, line in enumerate(lines):
        if withheld[index] and not (index and withheld[index - 1] and line.strip() == PLACEHOLDER):
            start = max(0, line.index(PLACEHOLDER) - QUOTE_CHARACTERS_MAX // 2)
            quote = line[start : start + QUOTE_CHARACTERS_MAX].strip()
            detail = "Its value is withheld. If it is real, remove it from the repository and its history, and rotate it."
            title = "A key or password is written in the file"
            yield _secret(
                path, index + 1, quote, title, detail, fingerprint(path, lines, originals, index + 1)
            )


def _secret(path: str, line: int, quote: str, title: str, detail: str, fingerprint: str) -> Finding:
    return Finding(
        path=path,
        line=line,
        quote=quote,
        severity="high",
        title=title,
        detail=detail,
        fingerprint=fingerprint,
        verdict="confirmed",
        withheld=True,
        reason="Recognised by its name or form, without a model.",
    )
