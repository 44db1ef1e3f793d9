"""Judges one workload's runs, and prints all of them as a Markdown table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from measure import Run
from workloads import Workload

LAPS = 10
# What the allocator and the pipe's timing may add to the peak before it counts as growth.
GROWTH_FACTOR = 1.1
GROWTH_MIB = 2


@dataclass
class Result:
    workload: Workload
    # The rows that the events must give, by the number of laps.
    due: Callable[[int], int]
    ours: list[Run] = field(default_factory=list)
    duckdb: list[Run] = field(default_factory=list)
    two_threads: list[Run] = field(default_factory=list)
    # Through a pipe: the events once, and `LAPS` times.
    piped: tuple[Run, Run] | None = None

    def cpu_ratio(self) -> float:
        return cpu_s(self.ours) / cpu_s(self.duckdb)

    def wrong_counts(self) -> list[str]:
        once = self.due(1)
        checks = [] if self.workload.count else [("DuckDB", run, once) for run in self.duckdb]
        checks += [("one thread", run, once) for run in self.ours]
        checks += [("two threads", run, once) for run in self.two_threads]
        if self.piped:
            checks += [("a pipe", self.piped[0], once), (f"{LAPS} times the events", self.piped[1], self.due(LAPS))]
        return sorted({f"{what} gave {run.count:,} rows, not {due:,}" for what, run, due in checks if run.count != due})

    def missed_targets(self) -> list[str]:
        target, missed = self.workload.target, []
        if target is None:
            return []
        if self.cpu_ratio() > target.cpu_ratio:
            missed.append(f"{self.cpu_ratio():.2f} times DuckDB's CPU time is over {target.cpu_ratio:.2f}")
        peak = peak_mib([*self.ours, *(self.piped or [])])
        if peak >= target.peak_mib:
            missed.append(f"a peak of {peak:.0f} MiB is not under {target.peak_mib} MiB")
        if self.piped:
            short, long = (run.peak_mib for run in self.piped)
            if long > short * GROWTH_FACTOR + GROWTH_MIB:
                missed.append(f"memory grew from {short:.0f} to {long:.0f} MiB with {LAPS} times the events")
        return missed


def cpu_s(runs: list[Run]) -> float:
    return median(run.cpu_s for run in runs)


def wall_s(runs: list[Run]) -> float:
    return median(run.wall_s for run in runs)


def peak_mib(runs: list[Run]) -> float:
    return max(run.peak_mib for run in runs)


# A column whose cells are all empty was not measured, and is left out.
COLUMNS: dict[str, Callable[[Result], str]] = {
    "Workload": lambda r: r.workload.name,
    "Alerts": lambda r: f"{r.ours[0].count:,}",
    "CPU s": lambda r: f"{cpu_s(r.ours):.2f}",
    "DuckDB CPU s": lambda r: f"{cpu_s(r.duckdb):.2f}",
    "Ratio": lambda r: f"{r.cpu_ratio():.2f}",
    "Peak MiB": lambda r: f"{peak_mib(r.ours):.0f}",
    "DuckDB peak MiB": lambda r: f"{peak_mib(r.duckdb):.0f}",
    f"Piped MiB, 1× / {LAPS}×": lambda r: " / ".join(f"{run.peak_mib:.0f}" for run in r.piped or []),
    "Speed-up on 2 threads": lambda r: f"{wall_s(r.ours) / wall_s(r.two_threads):.2f}" if r.two_threads else "",
}


def table(results: list[Result]) -> str:
    columns = {title: cell for title, cell in COLUMNS.items() if any(map(cell, results))}
    rows = [list(columns), ["---"] + ["---:"] * (len(columns) - 1)]
    rows += [[cell(result) for cell in columns.values()] for result in results]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
