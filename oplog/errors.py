"""Exceptions, named for who is at fault."""


class PiError(Exception):
    """A problem that the user can act on: what is wrong, and the next move."""

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UserError(PiError):
    """The usage, input or configuration is wrong. Nothing was changed."""


class CorruptLog(PiError):
    """A log, a blob or the pinned base is not what was written."""


class StorageError(PiError):
    """The disk refused a write. Everything logged before that is intact."""
