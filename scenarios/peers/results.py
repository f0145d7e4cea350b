"""What was measured, as Markdown or JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field

from .cases import Case
from .measure import Measurement
from .targets import Verdict


@dataclass
class Series:
    """The runs of one harness on one case. One error voids them all."""

    case: Case
    harness: str
    runs: list[Measurement] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> Measurement | None:
        return None if self.error else Measurement.median(self.runs)


@dataclass(frozen=True)
class Results:
    machine: str
    versions: dict[str, str]
    skipped: dict[str, str]
    cases: Sequence[Case]
    series: list[Series]

    def verdicts(self) -> list[tuple[Case, Verdict]]:
        medians = {(each.case.name, each.harness): each.median for each in self.series if each.median}
        return [(case, target.judge(case.name, medians)) for case in self.cases for target in case.targets]

    def as_json(self) -> str:
        series = [
            {
                "case": each.case.name,
                "harness": each.harness,
                "median": each.median,
                "runs": each.runs,
                "error": each.error,
            }
            for each in self.series
        ]
        targets = [{"case": case.name, **asdict(verdict)} for case, verdict in self.verdicts()]
        setting = {"machine": self.machine, "versions": self.versions, "skipped": self.skipped}
        return json.dumps({**setting, "series": series, "targets": targets}, indent=2, default=asdict)

    def as_markdown(self) -> str:
        figures = _table(
            ("work", "harness", "median time", "range", "CPU", "peak memory", "stored", "server's CPU"),
            ((each.case.title, each.harness, *_figures(each)) for each in self.series),
        )
        targets = _table(
            ("work", "pi-lanes", "measured", "target", "result"),
            ((case.title, *_judgement(verdict)) for case, verdict in self.verdicts()),
        )
        notes = [
            f"- {self.machine}",
            *(f"- {name}: {version}" for name, version in self.versions.items()),
            *(f"- {name} was skipped: {reason}" for name, reason in self.skipped.items()),
            *(
                f"- {each.harness} failed on {each.case.name}: {each.error}"
                for each in self.series
                if each.error
            ),
        ]
        return "\n\n".join((figures, targets, "\n".join(notes)))


def _figures(series: Series) -> tuple[str, ...]:
    if not (median := series.median):
        return ("**error**", "", "", "", "", "")
    times = [run.wall_s for run in series.runs]
    return (
        f"{median.wall_s:.2f} s",
        f"{min(times):.2f} to {max(times):.2f}",
        f"{median.cpu_s:.2f} s",
        f"{median.memory_mb:.0f} MB",
        f"{median.stored_mb:.3f} MB",
        f"{median.server_cpu_s:.2f} s",
    )


def _judgement(verdict: Verdict) -> tuple[str, ...]:
    if verdict.value is None:
        return verdict.measure, "", verdict.target, "not measured"
    value = f"{verdict.value:.{0 if verdict.value >= 100 else 2}f}{verdict.unit}"
    return verdict.measure, value, verdict.target, "met" if verdict.met else "**missed**"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))
