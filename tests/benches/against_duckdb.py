"""The workloads beside DuckDB: as they are generated, and in other layouts."""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

from layouts import LAYOUTS
from measure import Epzilla, Run, RunError, cpu_s, peak_mib, run_duckdb
from paths import CACHE
from report import Options, Part, Report
from workload import Workload
from workloads import WORKLOADS

CPU_RATIO = 0.5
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


def side_by_side(report: Report, workload: Workload, options: Options) -> tuple[dict[str, str], Callable[[int], int]]:
    """Its row, and the alerts that are due by the number of laps."""
    print(f"  {workload.name}", file=sys.stderr)
    name, events = workload.name, workload.dataset.file(CACHE, options.scale)
    epzilla = Epzilla.of(options.binary, workload, events)
    query, due = yardstick(workload, events)
    pairs = [(run_duckdb(workload, query, events), epzilla.on_file(threads=1)) for _ in range(options.repeats)]
    duckdb, ours = (list(runs) for runs in zip(*pairs, strict=True))
    check_counts(report, name, workload, due(1), ours, duckdb)
    row = {
        "Workload": name,
        "Alerts": f"{ours[0].count:,}",
        "CPU s": f"{cpu_s(ours):.2f}",
        "DuckDB CPU s": f"{cpu_s(duckdb):.2f}",
        "Ratio": report.at_most(f"{name}: CPU over DuckDB's", ratio(ours, duckdb), CPU_RATIO),
        "Peak MiB": report.at_most(f"{name}: peak MiB", peak_mib(ours), workload.peak_mib, ".0f"),
        "DuckDB peak MiB": f"{peak_mib(duckdb):.0f}",
    }
    return row, due


def of_workloads(title: str, all_of_them: list[Workload]) -> Part:
    def part(options: Options) -> Report:
        report = Report()
        report.rows = [side_by_side(report, workload, options)[0] for workload in options.chosen(all_of_them)]
        report.sum_up(f"{title}: CPU over DuckDB's", report.column("Ratio"), f"at most {CPU_RATIO}")
        return report

    return part


def workloads(options: Options) -> Report:
    report = Report()
    for workload in options.chosen(WORKLOADS):
        name, (row, due) = workload.name, side_by_side(report, workload, options)
        epzilla = Epzilla.of(options.binary, workload, workload.dataset.file(CACHE, options.scale))
        short, long = epzilla.on_pipe(laps=1), epzilla.on_pipe(laps=LAPS)
        report.expect(f"{name}, on a pipe,", short.count, due(1))
        report.expect(f"{name}, {LAPS} times over,", long.count, due(LAPS))
        flat_mib, times = round(short.peak_mib * GROWTH_FACTOR + GROWTH_MIB), long.cpu_s / short.cpu_s
        cpu = report.at_most(f"{name}: CPU for {LAPS} times the events", times, LAPS * TIME_FACTOR, ".1f")
        mib = report.at_most(f"{name}: MiB for them", long.peak_mib, flat_mib, ".0f")
        report.rows.append(row | {f"{LAPS}× events: CPU": cpu, f"{LAPS}× events: MiB": mib})
    report.sum_up("Flat events: CPU over DuckDB's", report.column("Ratio"), f"at most {CPU_RATIO}")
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
            row[layout.name] = report.at_most(f"{what}: CPU over DuckDB's", ratio(ours, duckdb), CPU_RATIO)
        report.rows.append(row)
    cells = [cell for layout in LAYOUTS for cell in report.column(layout.name)]
    report.sum_up("The same in other layouts", cells, f"at most {CPU_RATIO}")
    return report
