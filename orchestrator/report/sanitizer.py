"""Reports are made to be shared, so all their text is redacted, escaped and limited in length here."""

from functools import lru_cache

from lanes.files import SecretFiles
from orchestrator.api import SessionRecord, redactor_for
from orchestrator.views import safe

TEXT_CHARACTERS_MAX = 20_000


class Sanitizer:
    def __init__(self, record: SessionRecord) -> None:
        directories = {directory for job in record.state.jobs for directory in job.base.files_under}
        project, job = record.project, record.state.job
        redactor = redactor_for(
            project.repository, project.store.blobs, job.started.base, directories, job.settings
        )
        # The cache pays because lanes repeat themselves and each other, and each edit starts from the last one's result.
        self.redact = lru_cache(maxsize=256)(redactor)
        self.secret_files = SecretFiles()
        """The settings may have exposed a secret file to lanes, but the report's readers must never see one."""

    def clean(self, text: str) -> str:
        """Redact the text before cutting it, since half a secret would not be recognised."""
        if not text:
            return text
        text = safe(self.redact(text))
        if (excess := len(text) - TEXT_CHARACTERS_MAX) <= 0:
            return text
        half = TEXT_CHARACTERS_MAX // 2
        return f"{text[:half]}\n[{excess:,} characters are left out here. The log has them.]\n{text[-half:]}"
