"""The gap in alerts after a SIGKILL, and a soak on saturated cores."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cluster import System, memory_mib, up
from load import apply, longest_gap_ms, steady, wait_until
from paths import CACHE
from report import Measure, Readings

RATE = 10_000
SOAK_S = 600
SAMPLE_S = 5
EACH = "CREATE TRIGGER each AS SELECT n FROM flow WHERE v < 0.2;"
STATEFUL = """
CREATE TRIGGER mean AS SELECT k, avg(v) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '10' SECOND PRECEDING) AS m
  FROM flow QUALIFY m > 0.57;
CREATE TRIGGER alone AS SELECT n FROM flow a WHERE v > 0.99 AND NOT EXISTS (
  SELECT 1 FROM flow b WHERE b.k = a.k AND b.v < 0.01 AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '5' SECOND);
"""
# Small enough to be reached within the soak's first third.
SOAK_SETTINGS = 'retain_size = "32 MiB"\n[log]\nsegment_size = "4 MiB"\ncheckpoint_every = "10s"\n'


def is_healthy(system: System) -> bool:
    status = system.status()
    return not status["problems"] and all(member["state"] == "live" for member in status["members"])


def failover(binary: Path) -> Readings:
    with up(binary, CACHE, "--ha") as system:
        apply(system, EACH + STATEFUL)
        with steady(system, RATE) as arrivals:

            def gap_ms(is_victim: Callable[[Any], bool]) -> float:
                pid = next(member["pid"] for member in system.status()["members"] if is_victim(member))
                gap = longest_gap_ms(arrivals, lambda: os.kill(pid, signal.SIGKILL), 2)
                wait_until("all is healthy", lambda: is_healthy(system))
                return gap

            def worst_ms(*ids: str) -> float:
                return max(gap_ms(lambda member: member["id"] == each) for each in ids)  # noqa: B023

            yield Measure("Longest gap in alerts, nothing killed", "ms"), longest_gap_ms(arrivals, lambda: None, 2)
            yield Measure("After SIGKILL of a node", "ms", 100), worst_ms("node-1", "node-2", "node-3", "node-4")
            yield Measure("Of an accumulator", "ms", 500), worst_ms("accumulator-1", "accumulator-2")
            leads = gap_ms(lambda member: member["role"] == "dispatcher" and member["leader"])
            yield Measure("Of the leading dispatcher", "ms", 1000), leads


def elections(system: System) -> int:
    return sum(log.read_text().count("` leads ") for log in (system.folder / "logs").iterdir())


def disk_mib(folder: Path) -> float:
    # `du` skips a file that vanishes meanwhile.
    return int(subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout.split()[0]) / 1024


def soak(binary: Path) -> Readings:
    burn = ["timeout", str(SOAK_S), "sh", "-c", "while :; do :; done"]
    with up(binary, CACHE, "--ha", "--no-restart", settings=SOAK_SETTINGS) as system:
        apply(system, EACH + STATEFUL)
        pids, before, samples = system.pids(), elections(system), []
        burners = [subprocess.Popen(burn) for _ in range(os.cpu_count() or 1)]
        try:
            with steady(system, RATE):
                for _ in range(SOAK_S // SAMPLE_S):
                    time.sleep(SAMPLE_S)
                    samples.append((memory_mib(pids), disk_mib(system.folder)))
        finally:
            for burner in burners:
                burner.terminate()
                burner.wait()
        yield Measure("Elections in 10 minutes on saturated cores", "", 1), elections(system) - before
    third = len(samples) // 3
    for name, values in zip(["Memory", "Disk"], zip(*samples, strict=True), strict=True):
        middle, last = max(values[third : 2 * third]), max(values[2 * third :])
        yield Measure(f"{name} of all processes, peak of the last third", "MiB"), last
        yield Measure(f"{name}, the same over that of the middle third", "×", 1.1), last / middle
