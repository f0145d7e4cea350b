"""The commands that look after the stored sessions and the set-up."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, confirm

from oplog import UserError, counted
from orchestrator.api import Project, upkeep
from orchestrator.cli.options import JsonOption, YesOption
from orchestrator.cli.terminal import notify, say, show, show_json
from orchestrator.views import with_program_name


def fsck(
    session: Annotated[str | None, Option(metavar="ID", help="Only this session.")] = None,
    json: JsonOption = False,
) -> None:
    project = Project()
    sessions = [project.store.find_session(session)] if session else project.store.sessions()
    found = [upkeep.examine(project, each) for each in sessions]
    if json:
        show_json(found)
    elif not found:
        show(["This repository has no sessions yet."])
    for health in () if json else found:
        line = f"{health.session}: {'damaged' if health.damage else 'sound'}, {counted(health.ops, 'op')}."
        if health.torn_bytes:
            line += f" It ends in a torn record of {health.torn_bytes} bytes, which replay will set aside."
        show([line, *(f"  {with_program_name(damage)}" for damage in health.damage)])
    raise Exit(1 if any(health.damage for health in found) else 0)


def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    keep_days: Annotated[
        float, Option(min=0, max=36500, metavar="N", help="Keep newer sessions. Default: 14.")
    ] = 14,
    unapplied: Annotated[
        bool, Option("--unapplied", help="Also drop unfinished and unapplied work.")
    ] = False,
    json: JsonOption = False,
) -> None:
    collected = upkeep.collect(Project(), keep_days=keep_days, unapplied=unapplied, dry_run=dry_run)
    if json:
        return show_json(collected)
    show(f"Keeping {session}: {reason}." for session, reason in collected.kept.items())
    show(f"{'Would drop' if dry_run else 'Dropped'} {session}." for session in collected.dropped)
    freed = f"{collected.bytes / 1e6:,.1f} MB, with {counted(len(collected.dropped), 'session')}"
    return show([f"{'Would free' if dry_run else 'Freed'} {freed}."])


def trust(yes: YesOption = False) -> None:
    root = Project().repository.root
    if not (files := upkeep.trust.files(root)):
        return show([f"This project has nothing in {upkeep.trust.DIRECTORY}/."])
    seen = upkeep.trust.fingerprint(root, files)
    say("These files can run code, choose where your requests go, and loosen the sandbox:")
    for path in files:
        say(f"  {path.relative_to(root)}")
    if not yes and not sys.stdin.isatty():
        raise UserError("Trust needs your confirmation.", hint="Read the files, then run `pi trust --yes`.")
    if not yes and not confirm("Trust them?", err=True):
        raise Exit(1)
    upkeep.trust.approve(root, seen)
    return show(["Trusted, until one of them changes."])


def doctor(json: JsonOption = False) -> None:
    diagnosis = upkeep.diagnose(notify)
    return show_json(diagnosis) if json else show(upkeep.explain(diagnosis))


def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="A .jsonl file under ~/.pi/agent/sessions/.")],
    json: JsonOption = False,
) -> None:
    import trio  # The other commands here save about 75 ms without it.

    done = trio.run(upkeep.import_session, Project(), file)
    if json:
        return show_json(done)
    parts = [counted(done.messages, "message")]
    if done.branches > 1:
        parts.append(f"{done.branches:,} branches")
    if done.compactions:
        parts.append(counted(done.compactions, "compaction"))
    imported = f"Imported {', '.join(parts)} as session {done.session}."
    advice = "Next: `pi -c`, `pi run -c TASK` or `pi plan --fanout -c GOAL` goes on from it."
    return show(map(with_program_name, [imported, *done.notes, advice]))
