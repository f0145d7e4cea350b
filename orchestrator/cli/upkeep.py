"""The commands that look after the stored sessions."""

from typing import Annotated

from typer import Exit, Option, Typer

from orchestrator.cli.options import JsonOption

app = Typer()


@app.command()
def fsck(
    session: Annotated[str | None, Option(metavar="ID", help="Only this session.")] = None,
    json: JsonOption = False,
) -> None:
    """Verify the logs, their blobs and their bases."""
    from oplog.words import counted
    from orchestrator.cli.terminal import show, show_json, spell
    from orchestrator.fsck import examine
    from orchestrator.record import Project

    project = Project()
    sessions = [project.store.find_session(session)] if session else project.store.sessions()
    found = [examine(project, each) for each in sessions]
    if json:
        show_json(found)
    for health in () if json else found:
        torn = f" It ends in a torn record of {health.torn_bytes} bytes, which replay will set aside." * bool(
            health.torn_bytes
        )
        show(
            [
                f"{health.session}: {'damaged' if health.damage else 'sound'}, {counted(health.ops, 'op')}.{torn}"
            ]
        )
        show(f"  {spell(damage)}" for damage in health.damage)
    if not found and not json:
        show(["This repository has no sessions yet."])
    raise Exit(1 if any(health.damage for health in found) else 0)


@app.command()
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
    """Free the space of old sessions and of rebuildable caches."""
    from oplog.words import counted
    from orchestrator.cli.terminal import show, show_json
    from orchestrator.gc import collect
    from orchestrator.record import Project

    collected = collect(Project(), keep_days=keep_days, unapplied=unapplied, dry_run=dry_run)
    if json:
        return show_json(collected)
    show(f"Keeping {session}: {reason}." for session, reason in collected.kept.items())
    show(f"{'Would drop' if dry_run else 'Dropped'} {session}." for session in collected.dropped)
    freed = f"{collected.bytes / 1e6:,.1f} MB, with {counted(len(collected.dropped), 'session')}"
    return show([f"{'Would free' if dry_run else 'Freed'} {freed}."])
