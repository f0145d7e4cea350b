"""Time pi-lanes beside its peers. Exits with 1 if a run failed; a missed target is only reported."""

import argparse
import os
import platform
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .cases import CASES, Case
from .harnesses import HARNESSES, Harness, Setup
from .install import Unavailable
from .measure import measure
from .results import Results, Series
from .targets import OURS
from .workload import RunError, Workload


def main() -> int:
    options = parse_options()
    setup = Setup(options.work.resolve(), locate(options.pi), locate(options.node))
    setup.work.mkdir(parents=True, exist_ok=True)
    cases = [case for case in CASES if not options.only or case.name in options.only]
    wanted = {name for case in cases for name in entrants(case)} - set(options.without)
    harnesses = {name: kind(setup) for name, kind in HARNESSES.items() if name in wanted}
    versions, skipped = install(harnesses.values())
    series: list[Series] = []
    for case in cases:
        series += compare(
            case, [harnesses[name] for name in entrants(case) if name in versions], options.runs
        )
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    results = Results(machine, versions, skipped, cases, series)
    print(results.as_json() if options.json else results.as_markdown())
    return 1 if OURS in skipped or any(each.error for each in series) else 0


def parse_options() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog="python -m scenarios.peers", description=__doc__)
    add = parser.add_argument
    add(
        "--pi", default=Path(sys.executable).with_name("pi-lanes"), metavar="PATH", help="the program to time"
    )
    add("--node", default="node", metavar="PATH", help="Node 22 or later, for Pi and pi-subagents")
    add(
        "--work",
        type=Path,
        default=cache / "pi-lanes-peers",
        metavar="DIR",
        help="for the peers and the runs",
    )
    add("--only", nargs="+", choices=[case.name for case in CASES], metavar="CASE", help="of: %(choices)s")
    add("--without", nargs="+", default=[], choices=HARNESSES, metavar="PEER", help="of: %(choices)s")
    add("--runs", type=int, default=3, metavar="N", help="of each harness on each case (default: 3)")
    add("--json", action="store_true", help="print every run as JSON")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def locate(program: str | Path) -> str:
    """Runs start in another directory, where a relative path would be wrong."""
    found = shutil.which(program)
    return os.path.abspath(found) if found else str(program)


def entrants(case: Case) -> tuple[str, ...]:
    return OURS, "floor", *case.peers


def install(harnesses: Iterable[Harness]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the versions of those that are ready, and why the others are not."""
    versions, skipped = {}, {}
    for harness in harnesses:
        progress(f"Preparing {harness.name}")
        try:
            versions[harness.name] = harness.install()
        except Unavailable as reason:
            skipped[harness.name] = str(reason)
    return versions, skipped


def compare(case: Case, harnesses: list[Harness], runs: int) -> list[Series]:
    """The harnesses take turns, so that a drift in the machine's speed falls on all alike."""
    series = {harness: Series(case, harness.name) for harness in harnesses}
    for harness in harnesses:
        warm_up(harness, case.work)
    for harness in harnesses * runs:
        if (own := series[harness]).error:
            continue
        try:
            own.runs.append(measure(harness, case.work))
        except RunError as error:
            own.error = str(error)
        progress(f"{case.name}, {harness.name}: {own.error or f'{own.runs[-1].wall_s:.2f} s'}")
    return list(series.values())


def warm_up(harness: Harness, work: Workload) -> None:
    """Fills the page cache and the compilers' caches. What fails here is reported by the timed run."""
    with suppress(RunError):
        measure(harness, Workload(lanes=min(work.lanes, 2), turns=3))


def progress(line: str) -> None:
    print(line, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
