"""`pi audit`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from orchestrator.cli.options import AgentOptions, with_agent_options

if TYPE_CHECKING:
    from orchestrator.record import Record

app = Typer()


@app.command()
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
    """Have read-only lanes examine every file, and say what they did not."""
    from orchestrator.cli.driver import run_job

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


def present(record: "Record", *, to_stdout: bool) -> bool:
    """Show an audit's result, whatever became of its job. Returns whether `--fail-on` matched."""
    from orchestrator.audit import reports
    from orchestrator.audit.outcome import AuditResult
    from orchestrator.cli import terminal
    from orchestrator.result import Result
    from orchestrator.views.summary import cost, missing, next_step

    job, result = record.state.job, Result.of(record)
    assert job.started.audit
    found, delivery = AuditResult.of(job), job.started.audit.delivery
    if to_stdout and not delivery.output:
        terminal.show_bytes(reports.render(found, delivery.format, record.state.id))
    lines = [*missing(result), result.detail, reports.headline(found), f"Cost: {cost(result.usage)}"]
    if any("does not fit" in line for line in lines):
        lines.append("A lower --shard-tokens makes smaller shards.")
    lines += [f"Wrote {record.project.shown(delivery.output)}."] if delivery.output else []
    if delivery.plan and job.finished:
        name = shlex.quote(record.project.shown(delivery.plan))
        lines.append(
            terminal.spell(f"Next: `pi plan --fanout --from {name}`")
            if job.finished.wrote
            else "No finding was confirmed, so there is no plan."
        )
    terminal.say("\n".join(filter(None, [*lines, terminal.spell(next_step(record, result))])))
    return delivery.fail_on is not None and found.reaches(delivery.fail_on)
