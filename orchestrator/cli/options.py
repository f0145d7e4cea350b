"""The options that all commands that run agents share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

from typer import Option

from orchestrator.cli.completion import session_ids

SessionOption = Annotated[
    str | None,
    Option("--session", metavar="ID", help="The session. Default: the newest.", autocompletion=session_ids),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
FollowOption = Annotated[bool, Option("--follow", "-f", help="Go on as the session runs.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
ContinueOption = Annotated[bool, Option("--continue", "-c", help="Continue the newest session's history.")]


@dataclass(frozen=True)
class AgentOptions:
    settings: dict[str, Any] = field(default_factory=dict)
    """This holds only the options that were given, so that the rest can come from config files or the log."""
    yes: bool = False
    json: bool = False
    with_patch: bool = False


def _agent_options(
    model: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help="The model. Default: $PI_MODEL.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Lanes at once. Default: 16.")] = None,
    check: Annotated[str | None, Option(metavar="CMD", help="Must pass on the combined tree.")] = None,
    budget: Annotated[float | None, Option(metavar="USD", help="The session's total. Default: 20.")] = None,
    token_budget: Annotated[
        int | None, Option(min=1, metavar="N", help="The session's total, in tokens.")
    ] = None,
    apply: Annotated[
        bool | None, Option("--apply/--no-apply", help="Apply the result, or leave it for `pi apply`.")
    ] = None,
    yes: YesOption = False,
    json: JsonOption = False,
    protect: Annotated[list[str] | None, Option(metavar="GLOB", help="No agent may change these.")] = None,
    setup: Annotated[str | None, Option(metavar="CMD", help="Runs before a lane's first command.")] = None,
    lane_model: Annotated[str | None, Option(metavar="PROVIDER/NAME", help="The model for lanes.")] = None,
    fallback_model: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help="Used while a model is down.")
    ] = None,
    effort: Annotated[
        str | None, Option(metavar="LEVEL", help="Reasoning effort, such as low or high.")
    ] = None,
    max_output: Annotated[int | None, Option(min=1, metavar="N", help="Tokens in one reply.")] = None,
    temperature: Annotated[float | None, Option(min=0, metavar="T", help="Sent only when given.")] = None,
    request_timeout: Annotated[float | None, Option(metavar="SECONDS", help="For a silent stream.")] = None,
    depth: Annotated[int | None, Option(min=0, metavar="N", help="Levels of lanes. Default: 1.")] = None,
    max_turns: Annotated[int | None, Option(min=1, metavar="N", help="For each lane. Default: 500.")] = None,
    deadline: Annotated[float | None, Option(metavar="SECONDS", help="For each lane. Default: 7200.")] = None,
    command_jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Commands at once. Default: cores.")
    ] = None,
    mode: Annotated[
        Literal["read-only", "confirm", "auto"] | None, Option(help="What agents may do unasked.")
    ] = None,
    backend: Annotated[
        Literal["auto", "overlay", "checkout"] | None, Option(help="Where commands run.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="HOST:PORT", help="Let commands reach this, or a socket.")
    ] = None,
    allow_network: Annotated[bool, Option("--allow-network", help="Let commands reach any host.")] = False,
    allow_read: Annotated[list[str] | None, Option(metavar="PATH", help="Let commands read this.")] = None,
    allow_write: Annotated[list[str] | None, Option(metavar="PATH", help="Let commands write this.")] = None,
    env: Annotated[list[str] | None, Option(metavar="NAME", help="Pass this variable to commands.")] = None,
    expose: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Let lanes see these secret files.")
    ] = None,
    memory: Annotated[int | None, Option(min=1, metavar="MB", help="For each command.")] = None,
    max_processes: Annotated[int | None, Option(min=1, metavar="N", help="For each command.")] = None,
    no_sandbox: Annotated[bool, Option("--no-sandbox", help="Run commands unconfined.")] = False,
) -> AgentOptions:
    sandbox = _given(
        backend=backend,
        confined=False if no_sandbox else None,
        allow_network=allow_network or None,
        allow_hosts=allow_host,
        allow_read=allow_read,
        allow_write=allow_write,
        env=env,
        expose=expose,
        memory_mb=memory,
        processes_max=max_processes,
    )
    settings = _given(
        model=model,
        lane_model=lane_model,
        fallback_model=fallback_model,
        request=_given(
            effort=effort, output_max=max_output, temperature=temperature, timeout_s=request_timeout
        )
        or None,
        budget_usd=budget,
        budget_tokens=token_budget,
        jobs=jobs,
        check=check,
        apply=apply,
        dry_run=False if apply else None,
        setup=setup,
        protect=protect,
        depth_max=depth,
        turns_max=max_turns,
        deadline_s=deadline,
        command_jobs=command_jobs,
        mode=mode,
        sandbox=sandbox or None,
    )
    return AgentOptions(settings, yes, json)


def with_agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the shared options on the command line, in place of the command's `options` parameter."""
    shared = signature(_agent_options).parameters
    own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "options"]
    parameters = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @wraps(command)
    def spread(**given: Any) -> None:
        command(_agent_options(**{name: given.pop(name) for name in shared}), **given)

    spread.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
