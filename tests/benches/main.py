"""Measures epzilla beside its peers on generated events, and prints a Markdown table for each part.

Exit status: 0 if all is well, 1 if an answer differs or a target is missed, 2 if something could not run.
"""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import against_duckdb
import against_flink
import against_rsigma
import changes
import console
import delivery
import elastic
import faults
import from_python
import growth
import isolation
import late
import memory
import nexmark
import payments
import posts
import small_changes
import stages
import system
import threads
import unseen
from measure import RunError
from paths import CACHE, build
from report import Options, Part, of_trials, table
from workloads import WORKLOADS

TARGETS: dict[str, Part] = {
    "payments": against_duckdb.of_workloads("Payments", payments.WORKLOADS),
    "workloads": against_duckdb.workloads,
    "layouts": against_duckdb.layouts,
    "unseen": against_duckdb.of_workloads("Workloads that are never profiled", unseen.WORKLOADS),
    "nexmark": nexmark.compare,
    "sigma": against_rsigma.compare,
    "memory": memory.compare,
    "threads": threads.compare,
    "small-changes": small_changes.compare,
    "posts": posts.compare,
}
OTHERS: dict[str, Part] = {
    "flink": against_flink.compare,
    "python": from_python.compare,
    "growth": of_trials(growth.triggers, growth.keys, growth.networks, growth.aggregates, growth.header),
    "system": of_trials(system.start, system.flow, system.latency, system.live_change),
    "failover": of_trials(faults.failover),
    "soak": of_trials(faults.soak, once=True),
    "scaling": of_trials(elastic.large_move, elastic.sizes),
    "isolation": of_trials(isolation.slow, isolation.greedy, isolation.table, isolation.checkpoint),
    "changes": of_trials(changes.threshold, changes.warm_up, changes.decide),
    "late": of_trials(late.corrections),
    "delivery": of_trials(delivery.webhook),
    "console": of_trials(console.questions),
    "phased": of_trials(elastic.phased, once=True),
    "stages": of_trials(stages.two_keys, stages.no_key, once=True),
}
PARTS = TARGETS | OTHERS


def parse_arguments() -> argparse.Namespace:
    names = [workload.name for workload in (*payments.WORKLOADS, *WORKLOADS, *unseen.WORKLOADS)]
    parser = argparse.ArgumentParser(prog="tests/benches/run", description=__doc__)
    parts = f"any of {', '.join(TARGETS)} (the default), or of {', '.join(OTHERS)}"
    parser.add_argument("parts", nargs="*", metavar="PART", help=parts)
    only = "narrows each part that has several workloads to this one; may be repeated"
    parser.add_argument("--only", action="append", default=[], choices=names, help=only)
    scale = "multiplies the events of flink and the default parts; under 1, a missed target is no failure"
    parser.add_argument("--scale", type=float, default=1.0, help=scale)
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("--sigma", type=Path, metavar="FOLDER", help="the Sigma rules for Windows process events")
    parser.add_argument("--binary", type=Path, help="measure this program instead of making a release build")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"no part is called {unknown[0]}; choose from {', '.join(PARTS)}")
    if not 0 < arguments.scale <= 100 or arguments.repeats < 1:
        parser.error("--scale must be above 0 and at most 100, and --repeats at least 1")
    return arguments


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{model}, {os.cpu_count()} cores, {platform.system()}; DuckDB {version('duckdb')}"


def run_part(name: str, options: Options, summary: list[dict[str, str]]) -> int:
    """Adds to the summary, and gives its exit status."""
    print(f"running {name}", file=sys.stderr)
    try:
        report = PARTS[name](options)
    except (RunError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {name}: {error}", file=sys.stderr)
        return 2
    if report.rows:
        print(f"## {name}\n\n{table(report.rows)}\n", flush=True)
    summary += report.summary
    failures = dict.fromkeys(report.wrong + (report.missed if options.scale >= 1 else []))
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


def main() -> int:
    arguments = parse_arguments()
    try:
        CACHE.mkdir(parents=True, exist_ok=True)
        binary = arguments.binary.resolve() if arguments.binary else build()
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    options = Options(binary, arguments.scale, arguments.repeats, arguments.only, arguments.sigma)
    summary: list[dict[str, str]] = []
    statuses = [run_part(name, options, summary) for name in arguments.parts or TARGETS]
    if summary:
        print(f"## targets\n\n{table(summary)}\n")
    print(f"{machine()}; scale {options.scale:g}, median of {options.repeats}. Bold figures miss their target.")
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
