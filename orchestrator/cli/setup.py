"""The commands that explain or change the set-up."""

import sys

from typer import Exit, Typer, confirm

from orchestrator.cli.options import JsonOption, YesOption

app = Typer()


@app.command()
def trust(yes: YesOption = False) -> None:
    """Let this project's .pi/lanes/ take effect, as it is now."""
    from oplog import UserError
    from orchestrator import trust
    from orchestrator.cli.terminal import say, show
    from orchestrator.record import Project

    root = Project().repository.root
    if not (files := trust.files(root)):
        return show([f"This project has nothing in {trust.DIRECTORY}/."])
    seen = trust.fingerprint(root, files)
    say("These files can run code, choose where your requests go, and loosen the sandbox:")
    for path in files:
        say(f"  {path.relative_to(root)}")
    if not yes and not sys.stdin.isatty():
        raise UserError("Trust needs your confirmation.", hint="Read the files, then run `pi trust --yes`.")
    if not yes and not confirm("Trust them?", err=True):
        raise Exit(1)
    trust.approve(root, seen)
    return show(["Trusted, until one of them changes."])


@app.command()
def doctor(json: JsonOption = False) -> None:
    """Explain the set-up: the model, the back end, what it enforces and what it does not."""
    from orchestrator.cli.terminal import say, show, show_json, spell
    from orchestrator.doctor import diagnose, explain

    diagnosis = diagnose(lambda notice: say(spell(notice)))
    if json:
        show_json(diagnosis)
    else:
        show(explain(diagnosis))
