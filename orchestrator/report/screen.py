"""What all text passes through on its way into a report, which is made to be shared."""

from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar, cast

from lanes.files import SecretFiles
from oplog import Value
from orchestrator.api import SessionRecord, redactor_for
from orchestrator.views import safe

TEXT_CHARACTERS_MAX = 20_000

T = TypeVar("T")


class Screen:
    def __init__(self, record: SessionRecord) -> None:
        directories = {directory for job in record.state.jobs for directory in job.base.files_under}
        redactor = redactor_for(record.project.repository.root, directories)
        # Lanes repeat themselves and each other, and one edit's result is the next one's original.
        self.redact = lru_cache(maxsize=256)(redactor)
        self.withholds = SecretFiles().hides
        """Whether a path names a secret file. Such a file may have been exposed to lanes, but not to readers."""

    def text(self, text: str) -> str:
        """Redacted before it is cut, since half a secret would not be recognised."""
        if not text:
            return text
        text = safe(self.redact(text))
        if (excess := len(text) - TEXT_CHARACTERS_MAX) <= 0:
            return text
        half = TEXT_CHARACTERS_MAX // 2
        return f"{text[:half]}\n[{excess:,} characters are left out here. The log has them.]\n{text[-half:]}"

    def throughout(self, value: T) -> T:
        """`value` with every string in it screened, however deep. The keys of a mapping are taken to be ours."""
        return cast(T, self._throughout(value))

    def _throughout(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case list() | tuple():
                return type(value)(map(self._throughout, value))
            case dict():
                return {key: self._throughout(item) for key, item in value.items()}
            case Value():
                return value.model_copy(update=self._throughout(dict(value)))
            case _ if is_dataclass(value) and not isinstance(value, type):
                parts = {each.name: getattr(value, each.name) for each in fields(value)}
                return replace(value, **self._throughout(parts))
            case _:
                return value
