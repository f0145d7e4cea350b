"""`pi audit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from orchestrator.cli.options import AgentOptions, with_agent_options


@with_agent_options
def audit(
    options: AgentOptions,
    question: Annotated[str, Argument(metavar="QUESTION", help="What to look for.")],
    paths: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these files.")] = None,
    format: Annotated[
        Literal["md", "json", "sarif"] | None, Option(help="Default: by the name of -o, or md.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="In place of stdout.")
    ] = None,
    fail_on: Annotated[
        Literal["low", "medium", "high", "critical"] | None, Option(help="Exit with 4 from this severity up.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="REV", help="Only what changed since the merge base.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Hide this earlier report's findings.")
    ] = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="Keep reusable results here.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Reuse nothing.")] = False,
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="Write a plan that fixes the confirmed findings.")
    ] = None,
    shard_tokens: Annotated[
        int | None, Option(min=500, metavar="N", help="Files for one lane. Default: 32000.")
    ] = None,
) -> None:
    from orchestrator.cli.running import run_job  # Help and completion save 0.2 s without the engine.

    by_name: dict[str, Literal["json", "sarif"]] = {".json": "json", ".sarif": "sarif"}
    chosen: Literal["md", "json", "sarif"] = format or (
        "json" if options.json else by_name.get(output.suffix if output else "", "md")
    )
    run_job(
        replace(options, json=False),
        lambda pi: pi.audit(
            question,
            paths=paths or (),
            format=chosen,
            output=output,
            fail_on=fail_on,
            since=since,
            baseline=baseline,
            cache=cache,
            fresh=fresh,
            plan=plan,
            shard_tokens=shard_tokens,
        ),
    )
