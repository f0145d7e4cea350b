"""Which files define a check: the scripts that its command runs, and well-known build, lint and test configuration."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import orjson

from lanes.files import Contents, Tree
from oplog import Mode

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
_INTERPRETER = re.compile(r"(ba|z|da|k)?sh|python[\d.]*|node|bun|deno|tsx|ts-node|ruby|perl|php|source|\.")
_READ_BY = {"make": ["Makefile"], **{name: ["package.json"] for name in ("npm", "yarn", "pnpm")}}
_DIRECTORY_OPTIONS = {"-C", "--directory", "--prefix", "--cwd", "--dir"}
_CONFIG_OPTIONS = {"-f", "-c", "-p", "--file", "--config", "--config-file", "--rcfile", "--project", "--ini"}


def is_configuration(path: str) -> bool:
    return bool(_configuration().match(posixpath.basename(path))) or path.endswith(".cargo/config.toml")


def scripts_of(commands: Iterable[str], tree: Tree, contents: Contents) -> set[str]:
    """Find the files that the commands run or read options from, and those that their shell scripts do in turn."""
    found, waiting = set[str](), [(command, "") for command in commands]
    while waiting:
        for path in _named_in(*waiting.pop(), tree):
            if path not in found and (entry := tree.get(path)):
                found.add(path)
                text = contents.read(entry.oid)[:SCRIPT_BYTES_MAX].decode(errors="replace")
                waiting += ((line, posixpath.dirname(path)) for line in _commands_in(path, entry.mode, text))
    return found


def _commands_in(path: str, mode: Mode, text: str) -> Iterable[str]:
    if mode == "link":
        return [shlex.quote(text)]
    if path.endswith("package.json"):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return map(str, orjson.loads(text.removeprefix("\ufeff"))["scripts"].values())
    return (
        text.splitlines() if path.endswith((".sh", ".bash", "akefile")) or re.match(r"#!.*sh\b", text) else []
    )


def _named_in(command: str, directory: str, tree: Tree) -> Iterator[str]:
    """Yield the paths that a command may run. Files that it only examines, as in `mypy a.py`, are left out."""
    starts_command, interpreting, previous = True, False, ""
    read_by_tools = list[str]()
    for word in _words(command):
        option, _, value = word.partition("=")
        paths = _files_named(value or word, directory, tree)
        is_config = not _CONFIG_OPTIONS.isdisjoint((previous, option))
        if " " in word and not paths:
            # This may be a command within a command, as after `sh -c`.
            yield from _named_in(word, directory, tree)
        elif previous in ("cd", *_DIRECTORY_OPTIONS) or (value and option in _DIRECTORY_OPTIONS):
            directory = posixpath.join(directory, value or word)
        elif previous == "-m" and interpreting:
            yield from (word.replace(".", "/") + ending for ending in (".py", "/__main__.py"))
            interpreting = False
        elif paths and (
            starts_command
            or interpreting
            or is_config
            or word.startswith(("./", "$"))
            or word.endswith((".sh", ".bash"))
        ):
            yield from paths
            interpreting = False
        else:
            yield from (path for path in paths if (entry := tree.get(path)) and entry.mode == "exec")
        read_by_tools += _READ_BY.get(word.lstrip("@"), ())
        yield from (path for name in read_by_tools for path in _files_named(name, directory, tree))
        is_separator = not word.strip("();|&")
        # An interpreter's script is the first file that is named after it, whatever options come between.
        interpreting = not is_separator and (
            interpreting or _INTERPRETER.fullmatch(posixpath.basename(word)) is not None
        )
        starts_command, previous = is_separator or (starts_command and (bool(value) or word == "!")), word


def _files_named(word: str, directory: str, tree: Tree) -> list[str]:
    """Find the files that a word may mean. In `$ROOT/a/b` or `/repo/a/b`, any trailing part may be the path."""
    parts = word.lstrip("@").split("/")
    names = ("/".join(parts[start:]) for start in range(len(parts) if word.startswith(("$", "/")) else 1))
    paths = (posixpath.normpath(posixpath.join(each, name)) for name in names for each in ("", directory))
    if "*" in word and word.endswith((".sh", ".bash")):
        return [match for path in set(paths) for match in fnmatch.filter(tree.listing(), path)]
    return [path for path in paths if tree.get(path)]


def _words(command: str) -> Iterator[str]:
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    # A single line of a script may end inside quotes. The words before that still count.
    with suppress(ValueError):
        yield from lexer


@cache
def _configuration() -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, _CONFIGURATION.split())), re.IGNORECASE)
