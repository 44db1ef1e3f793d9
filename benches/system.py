"""Measures `epzilla up --ha`, with every process on this machine, and prints a Markdown table. Needs Linux.

Exit status: 0 if all is well, 1 if a count differs or a target is missed, 2 if something could not run.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from cluster import Measure, Readings, cpu_s, memory_mib, up
from elastic import large_move, phased, sizes
from faults import failover, soak
from main import CACHE, build, machine
from measure import RunError, run_duckdb
from workloads import WORKLOADS

IDLE_S = 5
BY_NAME = {workload.name: workload for workload in WORKLOADS}


def rules_file(workload: str) -> Path:
    path = CACHE / f"{workload}.sql"
    path.write_text(BY_NAME[workload].rules(), encoding="utf-8")
    return path


def start(binary: Path) -> Readings:
    many = rules_file("many")
    with up(binary, CACHE, "--ha") as system:
        yield Measure("`up --ha` until it is ready", "s", 5), system.ready_s
        pids = system.pids()
        before = cpu_s(pids)
        time.sleep(IDLE_S)
        yield Measure("Idle, all processes", "% of a core"), (cpu_s(pids) - before) / IDLE_S * 100
        applied_s = system.timed("apply", many)
        yield Measure("Applying 20,000 triggers", "s", 5), applied_s
        yield Measure("The same, until every shard runs them", "s", 5), applied_s + system.timed("tail", "--no-follow")
        yield Measure("Applying them again, unchanged", "s"), system.timed("apply", many)
        yield Measure("Pruning them", "s"), system.timed("apply", rules_file("filter"), "--prune")


def flow(binary: Path) -> Readings:
    workload = BY_NAME["sliding"]
    events = workload.dataset.file(CACHE, 1.0)
    duckdb = run_duckdb(workload, workload.queries[0], events)
    with up(binary, CACHE, "--ha") as system:
        system.run("apply", rules_file(workload.name))
        started = time.monotonic()
        system.run("send", workload.dataset.name, events)
        system.run("advance", "2026-03-01", "--all", "--force")
        alerts = system.run("tail", "--no-follow").count("\n")
        elapsed_s = time.monotonic() - started
        if alerts != duckdb.count:
            raise RunError(f"sliding gave {alerts:,} alerts, not {duckdb.count:,}")
        yield Measure("sliding, from `send` to the last alert", "s"), elapsed_s
        yield Measure("The same, over DuckDB's time on one thread", "×"), elapsed_s / duckdb.cpu_s
        yield Measure("Peak memory meanwhile, all processes", "MiB"), memory_mib(system.pids(), "VmHWM")


TRIALS: dict[str, Callable[[Path], Readings]] = {"start": start, "flow": flow, "failover": failover, "move": large_move, "sizes": sizes, "phased": phased, "soak": soak}
# They take so long that they run once, and only when they are named.
LONG = {"phased", "soak"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run system", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"any of {', '.join(TRIALS)} (default: all but phased and soak)")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("--binary", type=Path, help="measure this program instead of making a release build")
    options = parser.parse_args()
    if unknown := [name for name in options.trials if name not in TRIALS]:
        parser.error(f"no trial is called {unknown[0]}; choose from {', '.join(TRIALS)}")

    readings: dict[Measure, list[float]] = defaultdict(list)
    try:
        CACHE.mkdir(parents=True, exist_ok=True)
        binary = options.binary.resolve() if options.binary else build()
        for name in options.trials or [name for name in TRIALS if name not in LONG]:
            print(f"running {name}", file=sys.stderr)
            repeats = 1 if name in LONG else options.repeats
            for measure, value in (reading for _ in range(repeats) for reading in TRIALS[name](binary)):
                readings[measure].append(value)
    except (RunError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    print("| Measure | Unit | Median | Worst | Target |\n| --- | --- | ---: | ---: | ---: |")
    for measure, values in readings.items():
        target = "" if measure.target is None else f"under {measure.target:g}"
        print(f"| {measure.title} | {measure.unit} | {median(values):.3g} | {max(values):.3g} | {target} |")
    print(f"\n{machine()}; {options.repeats} runs, and 1 of {' and '.join(sorted(LONG))}.")
    missed = [each for each, values in readings.items() if each.target is not None and median(values) >= each.target]
    for measure in missed:
        print(f"failed: {measure.title}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
