"""YAML that people write, read into a model. A mistake is named with its file, its line and the nearest valid name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from lanes.files.yaml_limits import YamlTooLarge, check_yaml
from oplog import UserError, nearest

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class YamlDocument:
    path: Path
    root: yaml.Node | None
    data: object

    @classmethod
    def read(cls, path: Path) -> "YamlDocument":
        try:
            check_yaml(content := path.read_bytes())
            root = yaml.compose(content, yaml.SafeLoader)
            _refuse_repeated_keys(root, set())
            return cls(path, root, yaml.safe_load(content))
        except ValueError as error:
            raise UserError(
                f"{path}: {error}.", hint="Put a value that only looks like a date in quotes."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.", hint="Check the file's name.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "Indent with spaces, begin each step with a dash, and quote a value that begins with { or holds a colon."
            if isinstance(error, YamlTooLarge):
                hint = "Write it with less nesting and fewer aliases."
            raise UserError(f"{path}:{line}: {error.problem}.", hint=hint) from None
        except yaml.YAMLError as error:
            raise UserError(f"{path}: {str(error).splitlines()[0]}.", hint="Save it as UTF-8.") from None

    def as_model(self, model: type[M], keys: Iterable[str]) -> M:
        """Validate the document. `keys` are all the valid keys at any depth, from which a correction is suggested."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the spelling is what needs fixing.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place = fault["loc"]
        if fault["type"] == "extra_forbidden":
            raise self.unknown(place, "key", str(place[-1]), keys)
        problem = "It must be a mapping of keys to values" if fault["type"] == "model_type" else fault["msg"]
        raise self.error(
            place, f"{'.'.join(map(str, place)) or 'the file'}: {problem}.", "See docs/extending.md."
        )

    def unknown(self, place: Sequence[str | int], kind: str, name: str, valid: Iterable[str]) -> UserError:
        near = nearest(name, valid)
        hint = f"The nearest is {near!r}." if near else "Remove it."
        return self.error(place, f"there is no {kind} {name!r}.", hint)

    def error(self, place: Sequence[str | int], problem: str, hint: str) -> UserError:
        node, line = self.root, 0
        for step in place:
            if isinstance(node, yaml.MappingNode) and (
                pairs := [pair for pair in node.value if pair[0].value == step]
            ):
                node, line = pairs[0][1], pairs[0][0].start_mark.line
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
        return UserError(f"{self.path}:{line + 1}: {problem}", hint=hint)


def _refuse_repeated_keys(node: yaml.Node | None, visited: set[int]) -> None:
    """YAML lets the last of two equal keys win, so a forgotten dash would drop a whole step in silence."""
    if not isinstance(node, yaml.MappingNode | yaml.SequenceNode) or id(node) in visited:
        return
    visited.add(id(node))
    keys = set[str]()
    for item in node.value:
        key, value = item if isinstance(item, tuple) else (None, item)
        if key is not None and str(key.value) in keys:
            raise yaml.MarkedYAMLError(
                problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark
            )
        keys.update([] if key is None else [str(key.value)])
        _refuse_repeated_keys(value, visited)
