"""What a second thread gains, beside what a second process gains on this machine."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import payments
import workloads
from measure import Epzilla
from paths import CACHE
from report import Options, Report

SPEED_UP = 1.6
SHARE_OF_PROCESSES = 0.9


def twice_s(epzilla: Epzilla) -> float:
    """The time that two runs take side by side."""
    started = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(epzilla.on_file, [1, 1]))
    return time.monotonic() - started


def compare(options: Options) -> Report:
    report = Report()
    for workload in options.chosen([*payments.WORKLOADS, *workloads.WORKLOADS]):
        print(f"  {workload.name}", file=sys.stderr)
        epzilla = Epzilla.of(options.binary, workload, workload.dataset.file(CACHE, options.scale))
        rounds = [(epzilla.on_file(1), epzilla.on_file(2), twice_s(epzilla)) for _ in range(options.repeats)]
        for one, two, _ in rounds:
            report.expect(f"{workload.name} on two threads", two.count, one.count)
        threads = median(one.wall_s / two.wall_s for one, two, _ in rounds)
        processes = median(2 * one.wall_s / both_s for one, _, both_s in rounds)
        target = round(min(SPEED_UP, SHARE_OF_PROCESSES * processes), 2)
        cell = report.at_least(f"{workload.name}: speed-up on two threads", threads, target)
        report.rows.append({"Workload": workload.name, "Two threads": cell, "Two processes": f"{processes:.2f}"})
    target_text = f"{SPEED_UP}, or {SHARE_OF_PROCESSES} of two processes"
    report.sum_up("Speed-up on two threads", report.column("Two threads"), target_text)
    return report
