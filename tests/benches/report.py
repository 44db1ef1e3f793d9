"""What a part of the benchmarks is given, and what it gives back: a Markdown table, and what went wrong."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from workload import Workload


@dataclass(frozen=True)
class Options:
    binary: Path
    scale: float
    repeats: int
    # The names of the workloads to run; empty for all.
    only: Sequence[str]
    # A folder of Sigma rules for process events.
    sigma: Path | None

    def chosen(self, workloads: Sequence[Workload]) -> list[Workload]:
        return [workload for workload in workloads if not self.only or workload.name in self.only]


@dataclass
class Report:
    # By column title.
    rows: list[dict[str, str]] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    # Its rows in the table of targets.
    summary: list[dict[str, str]] = field(default_factory=list)

    def sum_up(self, what: str, cells: Sequence[str], target: str) -> None:
        """The cells are figures that have been judged."""
        if cells:
            least, *_, most = sorted([*cells, cells[0]], key=lambda cell: float(cell.strip("*")))
            result, met = least if least == most else f"{least} to {most}", sum("*" not in cell for cell in cells)
            self.summary.append({"What": what, "Result": result, "Target": target, "Met": f"{met} of {len(cells)}"})

    def column(self, title: str) -> list[str]:
        return [row[title] for row in self.rows]

    def expect(self, what: str, count: int, due: int) -> None:
        if count != due:
            self.wrong.append(f"{what} gave {count:,} rows, not {due:,}")

    def at_most(self, what: str, value: float, target: float, form: str = ".2f") -> str:
        """The value as a cell, marked if it misses the target."""
        return self.judge(what, f"{value:{form}}", value <= target, f"at most {target:g}")

    def at_least(self, what: str, value: float, target: float, form: str = ".2f") -> str:
        return self.judge(what, f"{value:{form}}", value >= target, f"at least {target:g}")

    def judge(self, what: str, cell: str, is_met: bool, target: str) -> str:
        if is_met:
            return cell
        self.missed.append(f"{what} is {cell}, and should be {target}")
        return f"**{cell}**"


def table(rows: list[dict[str, str]]) -> str:
    titles = list(rows[0])
    lines = [titles, ["---"] + ["---:"] * (len(titles) - 1), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    # What the median must stay under.
    target: float | None = None


Readings = Iterator[tuple[Measure, float]]
Part = Callable[[Options], Report]


def of_trials(*trials: Callable[[Path], Readings], once: bool = False) -> Part:
    """A part that repeats each trial on the binary, and reports the medians of what they read."""

    def part(options: Options) -> Report:
        readings: dict[Measure, list[float]] = defaultdict(list)
        for trial in trials:
            for _ in range(1 if once else options.repeats):
                for measure, value in trial(options.binary):
                    readings[measure].append(value)
        report = Report()
        for measure, values in readings.items():
            middle, target = median(values), measure.target
            goal = "" if target is None else f"under {target:g}"
            cell = report.judge(f"`{measure.title}`", figure(middle), target is None or middle < target, goal)
            row = {"Measure": measure.title, "Unit": measure.unit, "Median": cell, "Worst": figure(max(values))}
            report.rows.append(row | {"Target": goal})
        return report

    return part


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
