"""Keep the file tools from every `.env` file, templates and exposed ones included."""

from pathlib import PurePosixPath

from orchestrator.extensions import Block, Call, Extension


def setup(pi: Extension) -> None:
    @pi.on_call
    def guard_env(call: Call) -> Block | None:
        name = PurePosixPath(call.arguments.get("path", "")).name
        return Block(f"{name} is off limits.") if name.startswith(".env") else None
