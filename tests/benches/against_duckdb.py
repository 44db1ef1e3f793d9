"""The workloads beside DuckDB: as they are generated, and in other layouts."""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

from layouts import LAYOUTS
from measure import Epzilla, Run, RunError, cpu_s, peak_mib, run_duckdb
from paths import CACHE
from report import Options, Report
from workload import Workload
from workloads import WORKLOADS

CPU_RATIO = 0.5
SPEED_UP = 1.6
LAPS = 10
# What the allocator, the pipe's timing and noise may add before it counts as more than linear growth.
GROWTH_FACTOR = 1.1
GROWTH_MIB = 2
TIME_FACTOR = 1.2


def yardstick(workload: Workload, events: Path) -> tuple[str, Callable[[int], int]]:
    """DuckDB's fastest query, and the rows that are due by the number of laps. It also fills the page cache."""
    trials = {query: run_duckdb(workload, query, events) for query in workload.queries}
    if len({run.count for run in trials.values()}) > 1:
        raise RunError(f"DuckDB's queries for {workload.name} disagree: {[run.count for run in trials.values()]}")
    fastest = min(trials, key=lambda query: trials[query].cpu_s)
    return fastest, lambda laps: workload.count(events, laps) if workload.count else laps * trials[fastest].count


def ratio(ours: list[Run], theirs: list[Run]) -> float:
    """The median over pairs that ran one after the other, since the machine's speed drifts."""
    return median(one.cpu_s / other.cpu_s for one, other in zip(ours, theirs, strict=True))


def check_counts(report: Report, what: str, workload: Workload, due: int, ours: list[Run], duckdb: list[Run]) -> None:
    """DuckDB's count too, unless it stands in with another question."""
    for run in ours:
        report.expect(what, run.count, due)
    for run in [] if workload.count else duckdb:
        report.expect(f"{what}, in DuckDB,", run.count, due)


def workloads(options: Options) -> Report:
    report = Report()
    for workload in options.chosen(WORKLOADS):
        print(f"  {workload.name}", file=sys.stderr)
        name, events = workload.name, workload.dataset.file(CACHE, options.scale)
        epzilla = Epzilla.of(options.binary, workload, events)
        query, due = yardstick(workload, events)
        rounds = [
            (run_duckdb(workload, query, events), epzilla.on_file(threads=1), epzilla.on_file(threads=2))
            for _ in range(options.repeats)
        ]
        duckdb, ours, two = (list(runs) for runs in zip(*rounds, strict=True))
        short, long = epzilla.on_pipe(laps=1), epzilla.on_pipe(laps=LAPS)
        once = due(1)
        check_counts(report, name, workload, once, [*ours, *two, short], duckdb)
        report.expect(f"{name}, {LAPS} times over,", long.count, due(LAPS))
        speed_up = median(one.wall_s / other.wall_s for one, other in zip(ours, two, strict=True))
        flat_mib = round(short.peak_mib * GROWTH_FACTOR + GROWTH_MIB)
        report.rows.append(
            {
                "Workload": name,
                "Alerts": f"{once:,}",
                "CPU s": f"{cpu_s(ours):.2f}",
                "DuckDB CPU s": f"{cpu_s(duckdb):.2f}",
                "Ratio": report.at_most(f"{name}: CPU over DuckDB's", ratio(ours, duckdb), CPU_RATIO),
                "Peak MiB": report.at_most(f"{name}: peak MiB", peak_mib([*ours, short]), workload.peak_mib, ".0f"),
                "DuckDB peak MiB": f"{peak_mib(duckdb):.0f}",
                "2 threads": report.at_least(f"{name}: speed-up on two threads", speed_up, SPEED_UP),
                f"{LAPS}× events: CPU": report.at_most(
                    f"{name}: CPU for {LAPS} times the events", long.cpu_s / short.cpu_s, LAPS * TIME_FACTOR, ".1f"
                ),
                f"{LAPS}× events: MiB": report.at_most(f"{name}: MiB for them", long.peak_mib, flat_mib, ".0f"),
            }
        )
    return report


def layouts(options: Options) -> Report:
    report = Report()
    for workload in options.chosen(WORKLOADS):
        print(f"  {workload.name}", file=sys.stderr)
        plain = workload.dataset.file(CACHE, options.scale)
        query, due = yardstick(workload, plain)
        row, once = {"Workload": workload.name}, due(1)
        for layout in LAYOUTS:
            events, what = layout.file(plain), f"{workload.name}, {layout.name}"
            epzilla = Epzilla.of(options.binary, workload, events)
            pairs = [(run_duckdb(workload, query, events), epzilla.on_file(threads=1)) for _ in range(options.repeats)]
            duckdb, ours = (list(runs) for runs in zip(*pairs, strict=True))
            check_counts(report, what, workload, once, ours, duckdb)
            row[layout.name] = report.at_most(f"{what}: CPU over DuckDB's", ratio(ours, duckdb), layout.cpu_ratio)
        report.rows.append(row)
    return report
