"""The interactive interface. Textual has the main thread, and the engine has a trio thread beside it."""

import os
import signal
import sys
from pathlib import Path
from typing import Any

from orchestrator.tui.app import PiApp
from orchestrator.tui.engine import running_engine
from orchestrator.views import with_program_name


def run(directory: Path, settings: dict[str, Any], *, keep_history: bool) -> int:
    """Until the user leaves. Returns the exit status."""
    with running_engine(directory, settings, keep_history=keep_history) as engine:
        app = PiApp(engine, leave_on=(signal.SIGINT, signal.SIGTERM))

        def leave_without_terminal(number: int, _: object) -> None:
            # There is no screen to restore, and Textual would wait for ever to write to it.
            signal.signal(number, signal.SIG_IGN)
            engine.close()
            os._exit(128 + number)

        signal.signal(signal.SIGHUP, leave_without_terminal)
        app.run()
    if engine.conversation.record:
        print(with_program_name("`pi -c` continues this conversation."), file=sys.stderr)
    return app.return_code or 0
