"""Which files define a check: the scripts that its command runs, and well-known build, lint and test configuration."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import translate
from functools import cache

import orjson

from lanes.files import Contents, Tree

SCRIPT_BYTES_MAX = 200_000

_CONFIGURATION = """
    makefile gnumakefile *.mk justfile .justfile taskfile.y*ml rakefile cmakelists.txt cmakepresets.json meson.build
    build.bazel module.bazel .bazelrc .pre-commit-config.yaml .editorconfig .shellcheckrc .clang-tidy .clang-format
    pyproject.toml setup.py setup.cfg tox.ini tox.toml noxfile.py pytest.ini .pytest.ini pytest.toml conftest.py
    sitecustomize.py mypy.ini .mypy.ini pyrightconfig.json ty.toml ruff.toml .ruff.toml .flake8 pylintrc .pylintrc
    .coveragerc package.json tsconfig*.json jsconfig.json deno.json* biome.json* .eslintrc* .eslintignore .oxlintrc.json
    .prettierrc* .prettierignore .stylelintrc* .mocharc* .babelrc* eslint.config.* jest.config.* vitest.config.*
    vite.config.* prettier.config.* babel.config.* playwright.config.* sgconfig.yml .semgrepignore .ignore .rgignore
    cargo.toml clippy.toml .clippy.toml rustfmt.toml .rustfmt.toml rust-toolchain* go.mod go.work .golangci.*
    pom.xml build.gradle* settings.gradle* gradle.properties gradlew mvnw checkstyle.xml
    .rubocop*.yml .rspec phpunit.xml* phpstan.neon* directory.build.props
"""
_INTERPRETER = re.compile(
    r"(ba|z|da|k)?sh|python[\d.]*|node|bun|deno|tsx|ts-node|ruby|perl|php|source|\.|run"
)
_CONFIG_OPTIONS = {"-f", "-c", "-p", "--file", "--config", "--config-file", "--rcfile", "--project", "--ini"}


def is_configuration(path: str) -> bool:
    return bool(_configuration().match(posixpath.basename(path))) or path.endswith(".cargo/config.toml")


def scripts_of(commands: Iterable[str], tree: Tree, contents: Contents) -> set[str]:
    """Find the files that the commands run or read options from, and those that their shell scripts do in turn."""
    found, waiting = set[str](), list(commands)
    while waiting:
        for path in _named_in(waiting.pop(), tree):
            if path not in found and (entry := tree.get(path)):
                found.add(path)
                text = contents.read(entry.oid)[:SCRIPT_BYTES_MAX].decode(errors="replace")
                if entry.mode == "link":
                    waiting.append(shlex.quote(posixpath.join(".", posixpath.dirname(path), text)))
                elif path.endswith("package.json"):
                    with suppress(ValueError, LookupError, TypeError, AttributeError):
                        waiting += map(str, orjson.loads(text.removeprefix("\ufeff"))["scripts"].values())
                elif path.endswith((".sh", ".bash", "akefile")) or re.match(r"#!.*sh\b", text):
                    waiting += text.splitlines()
    return found


def _named_in(command: str, tree: Tree) -> Iterator[str]:
    """Yield the paths that a command may run. Files that it only examines, as in `mypy a.py`, are left out."""
    directory, expects_script, previous = "", True, ""
    for word in _words(command):
        option, _, value = word.partition("=")
        if " " in word and not tree.get(posixpath.normpath(word)):
            # This may be a command within a command, as after `sh -c`.
            yield from _named_in(word, tree)
        elif previous == "cd":
            directory = posixpath.join(directory, word)
        elif previous == "-m" and expects_script:
            yield from (word.replace(".", "/") + ending for ending in (".py", "/__main__.py"))
        elif (
            expects_script
            or previous in _CONFIG_OPTIONS
            or option in _CONFIG_OPTIONS
            or word.endswith((".sh", ".bash"))
        ):
            name = (value or word).lstrip("@")
            yield from (posixpath.normpath(posixpath.join(each, name)) for each in ("", directory))
        yield from {
            "make": ["Makefile"],
            "npm": ["package.json"],
            "yarn": ["package.json"],
            "pnpm": ["package.json"],
        }.get(word, [])
        is_prefix = (
            word.startswith("-") or bool(value) or word in ("!", "env", "exec", "time", "if", "then", "do")
        )
        starts_command = (
            not word.strip("();|&") or _INTERPRETER.fullmatch(posixpath.basename(word)) is not None
        )
        expects_script, previous = starts_command or (expects_script and is_prefix), word


def _words(command: str) -> Iterator[str]:
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    # A single line of a script may end inside quotes. The words before that still count.
    with suppress(ValueError):
        yield from lexer


@cache
def _configuration() -> re.Pattern[str]:
    return re.compile("|".join(map(translate, _CONFIGURATION.split())), re.IGNORECASE)
