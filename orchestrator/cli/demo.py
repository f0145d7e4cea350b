"""`pi demo`."""

import os
from typing import Annotated

from typer import Argument

from orchestrator.cli.options import AgentOptions
from orchestrator.cli.running import run_job
from orchestrator.cli.terminal import notify, show
from orchestrator.demo import set_up_scenario


def demo(
    name: Annotated[str, Argument(metavar="SCENARIO", help="A name, or a TOML file.")] = "rename",
) -> None:
    with set_up_scenario(name) as (scenario, directory, url):
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
        show([f"The model is scripted; all else is real. The scratch repository is {directory}"])
        try:
            run_job(AgentOptions(scenario.settings, yes=True), lambda pi: pi.fanout(scenario.goal), directory)
        finally:
            notify(f"To look inside: `cd {directory}`, then `pi lanes inspect`.")
