"""Runs epzilla and DuckDB in turn on generated events, compares their counts and prints a Markdown table.

Exit status: 0 if all is well, 1 if a count differs or a target is missed, 2 if something could not run.
"""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from measure import Epzilla, RunError, run_duckdb
from report import LAPS, Result, table
from workloads import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
CACHE = TARGET / "benches"


def parse_options() -> argparse.Namespace:
    names = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(names)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the events; under 1, no target is checked")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("--quick", action="store_true", help="leave out the runs on two threads and through a pipe")
    parser.add_argument("--binary", type=Path, help="measure this program instead of making a release build")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in names]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(names)}")
    if not 0 < options.scale <= 100 or options.repeats < 1:
        parser.error("--scale must be above 0 and at most 100, and --repeats at least 1")
    options.workloads = [workload for workload in WORKLOADS if workload.name in (options.workloads or names)]
    return options


def build() -> Path:
    command = ["cargo", "build", "--release", "--manifest-path", str(ROOT / "cli/Cargo.toml"), "--bins"]
    subprocess.run(command, check=True)
    return TARGET / "release/epzilla"


def compare(workload: Workload, binary: Path, options: argparse.Namespace) -> Result:
    print(f"running {workload.name}", file=sys.stderr)
    events = workload.dataset.file(CACHE, options.scale)
    rules = CACHE / f"{workload.name}.sql"
    rules.write_text(workload.rules(), encoding="utf-8")
    epzilla = Epzilla(binary, rules, workload.dataset.name, events)

    # These trials also bring the file into the page cache.
    trials = {query: run_duckdb(workload, query, events) for query in workload.queries}
    if len({run.count for run in trials.values()}) > 1:
        raise RunError(f"DuckDB's queries for {workload.name} disagree: {[run.count for run in trials.values()]}")
    fastest = min(trials, key=lambda query: trials[query].cpu_s)

    def due(laps: int) -> int:
        return workload.count(events, laps) if workload.count else laps * trials[fastest].count

    result = Result(workload, due)
    for _ in range(options.repeats):
        result.ours.append(epzilla.on_file(threads=1))
        result.duckdb.append(run_duckdb(workload, fastest, events))
        if not options.quick:
            result.two_threads.append(epzilla.on_file(threads=2))
    if not options.quick:
        result.piped = epzilla.on_pipe(laps=1), epzilla.on_pipe(laps=LAPS)
    return result


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())


def machine() -> str:
    return f"{processor()}, {os.cpu_count()} cores, {platform.system()}; DuckDB {version('duckdb')}"


def main() -> int:
    options = parse_options()
    try:
        CACHE.mkdir(parents=True, exist_ok=True)
        binary = options.binary.resolve() if options.binary else build()
        results = [compare(workload, binary, options) for workload in options.workloads]
    except (RunError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    print(table(results))
    print(f"\n{machine()}; scale {options.scale:g}, median of {options.repeats}.")
    faults = [
        f"{result.workload.name}: {fault}"
        for result in results
        for fault in result.wrong_counts() + (result.missed_targets() if options.scale >= 1 else [])
    ]
    for fault in faults:
        print(f"failed: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
