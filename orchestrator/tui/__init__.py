"""This package is the interactive interface. Textual has the main thread, and the engine has a trio thread."""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from orchestrator.tui.app import PiApp
from orchestrator.tui.engine_thread import EngineThread
from orchestrator.views import with_program_name


def run(directory: Path, settings: dict[str, Any], *, keep_history: bool) -> int:
    """Run the interface until the user leaves, and return the exit status."""
    with closing(EngineThread(directory, settings, keep_history=keep_history)) as engine:
        app = PiApp(engine, exit_signals=(signal.SIGINT, signal.SIGTERM))

        def exit_on_hangup(number: int, _: object) -> None:
            # There is no screen to restore, and Textual would wait for ever to write to it.
            signal.signal(number, signal.SIG_IGN)
            engine.close()
            os._exit(128 + number)

        signal.signal(signal.SIGHUP, exit_on_hangup)
        app.run()
    if engine.conversation.record:
        print(with_program_name("`pi -c` continues this conversation."), file=sys.stderr)
    return app.return_code or 0
