"""What an extension imports. It is a Python file with a function `setup(pi: Extension)`."""

from lanes.tools import Arguments, Refusal
from orchestrator.extensions.api import Block, Call, Confirm, Extension, Files, Rewrite

__all__ = ["Arguments", "Block", "Call", "Confirm", "Extension", "Files", "Refusal", "Rewrite"]
