"""The speed of `epzilla up --ha`, with every process on this machine. Needs Linux."""

import json
import os
import random
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median, quantiles

from cluster import System, cpu_s, memory_mib, up
from growth import FEW, MANY, limits
from load import Block, apply, lines_of, note_arrivals, wait_until
from measure import RunError, run_duckdb
from paths import CACHE
from report import Measure, Readings
from workloads import BY_NAME

IDLE_S = 10
RATE = 50_000
STEP_S = 0.001
WARM_UP_S = 1
LATENCY_S = 10
CHANGES = 9


def start(binary: Path) -> Readings:
    many = BY_NAME["many"].file()
    with up(binary, CACHE, "--ha") as system:
        yield Measure("`up --ha` until it is ready", "s", 5), system.ready_s
        pids = system.pids()
        before = cpu_s(pids)
        time.sleep(IDLE_S)
        yield Measure("Idle, all processes", "% of a core", 5), (cpu_s(pids) - before) / IDLE_S * 100
        applied_s = system.timed("apply", many)
        yield Measure("Applying 20,000 triggers", "s", 5), applied_s
        yield Measure("The same, until every shard runs them", "s", 5), applied_s + system.timed("tail", "--no-follow")


def flow(binary: Path) -> Readings:
    workload = BY_NAME["sliding"]
    events = workload.dataset.file(CACHE, 1.0)
    duckdb = run_duckdb(workload, workload.queries[0], events)
    with up(binary, CACHE, "--ha") as system:
        system.run("apply", workload.file())
        started = time.monotonic()
        system.run("send", workload.dataset.name, events)
        system.run("advance", "2026-03-01", "--all", "--force")
        alerts = system.run("tail", "--no-follow").count("\n")
        elapsed_s = time.monotonic() - started
        if alerts != duckdb.count:
            raise RunError(f"sliding gave {alerts:,} alerts, not {duckdb.count:,}")
        yield Measure("sliding, from `send` to the last alert", "s"), elapsed_s
        yield Measure("The same, over DuckDB's time on one thread", "×", 2), elapsed_s / duckdb.cpu_s
        yield Measure("Peak memory meanwhile, all processes", "MiB"), memory_mib(system.pids(), "VmHWM")


def sync_ms() -> list[float]:
    """The times to append a page to a file and sync it."""
    times = []
    with tempfile.TemporaryFile(dir=CACHE, buffering=0) as file:
        for _ in range(500):
            started = time.monotonic()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            times.append((time.monotonic() - started) * 1000)
    return times


def delays_ms(blocks: list[Block], started: float) -> list[float]:
    """For each alert after the warm-up, from when its event was due until its line was whole."""
    dues = ((arrived, json.loads(line)["row"]["n"] / RATE) for arrived, line in lines_of(blocks))
    return [(arrived - started - due) * 1000 for arrived, due in dues if due >= WARM_UP_S]


def latency(binary: Path) -> Readings:
    rng, a_step, now = random.Random(1), round(RATE * STEP_S), int(time.time() * 1000)
    values = [rng.randrange(1000) for _ in range(RATE * (WARM_UP_S + LATENCY_S))]
    lines = [f'{{"ts":{now + n // a_step},"n":{n},"k":{n % 997},"v":{v}}}\n' for n, v in enumerate(values)]
    steps = ["".join(lines[first : first + a_step]).encode() for first in range(0, len(lines), a_step)]
    blocks: list[Block] = []
    with up(binary, CACHE, "--ha") as system:
        apply(system, "CREATE TRIGGER rare AS SELECT n FROM flow WHERE v < 10;")
        system.run("tail", "--no-follow")
        sending = system.command("send", "flow", "-", "--follow")
        with (
            subprocess.Popen(system.command("tail", "--from", "start"), stdout=subprocess.PIPE) as tail,
            subprocess.Popen(sending, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as send,
        ):
            assert send.stdin
            reader = threading.Thread(target=note_arrivals, args=(tail.stdout, [], blocks))
            reader.start()
            try:
                started = time.monotonic()
                for number, step in enumerate(steps, start=1):
                    time.sleep(max(0, started + number * STEP_S - time.monotonic()))
                    send.stdin.write(step)
                due = sum(value < 10 for value in values)
                wait_until("all alerts are there", lambda: sum(block.count(b"\n") for _, block in blocks) == due)
            finally:
                tail.terminate()
                reader.join()
    delays, syncs = delays_ms(blocks, started), sync_ms()
    yield Measure(f"From send to alert at {RATE:,} events a second, median", "ms"), median(delays)
    yield Measure("The same, 99th percentile", "ms", 20), quantiles(delays, n=100)[-1]
    yield Measure("A sync of this disk, median", "ms"), median(syncs)
    yield Measure("A sync of this disk, 99th percentile", "ms"), quantiles(syncs, n=100)[-1]


def add_one_s(system: System, number: int) -> float:
    """Until it has given an alert."""
    rules, event, sym = system.folder / "one.sql", system.folder / "one.jsonl", f"NEW{number}"
    rules.write_text(f"CREATE TRIGGER new{number} AS SELECT ts FROM trades WHERE sym = '{sym}' AND price > {number};")
    event.write_text(json.dumps({"ts": int(time.time() * 1000), "sym": sym, "trader": "T", "price": 100, "qty": 1}))
    started = time.monotonic()
    system.run("apply", rules)
    system.run("send", "trades", event)
    if (alerts := system.run("tail", "--no-follow").count("\n")) != number + 1:
        raise RunError(f"{number + 1} new triggers gave {alerts} alerts")
    return time.monotonic() - started


def live_change(binary: Path) -> Readings:
    def median_s(count: int) -> float:
        with up(binary, CACHE, "--ha") as system:
            system.run("apply", limits(count).file())
            system.run("tail", "--no-follow")
            return median(add_one_s(system, number) for number in range(CHANGES))

    few_s, many_s = median_s(FEW), median_s(MANY)
    yield Measure(f"Adding a trigger to {FEW}, until its first alert", "ms"), few_s * 1000
    yield Measure(f"Adding one to {MANY:,}, over that", "×", 2), many_s / few_s
