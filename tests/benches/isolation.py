"""What a trigger that is too slow or too large costs the others, and what large state costs. Needs Linux."""

import json
import os
import resource
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import quantiles

from cluster import System, memory_mib, up
from load import STREAM, Block, apply, lines_of, steady, wait_until
from measure import RunError, children_cpu_s
from paths import CACHE
from report import Measure, Readings

RATE = 20_000
OVERLOAD = 100
WATCH_S = 15
CALM_MS = 100
NODE_MIB = 300
TABLE_ROWS = 2_000_000
KEYS = 3_000_000
START_MS = 1_767_225_600_000

PROBE = "CREATE TRIGGER probe AS SELECT epoch_ms(ts) AS due FROM flow WHERE v < 0.05;"
WORDS = "CREATE TABLE words (w VARCHAR);"
SLOW = "CREATE TRIGGER slow AS SELECT n FROM flow JOIN words ON contains(CAST(n AS VARCHAR), w);"
BULK = "CREATE STREAM bulk (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts);"
GREEDY = """CREATE TRIGGER greedy AS SELECT k, window_end, count(DISTINCT ts) AS c
  FROM HOP(bulk, ts, INTERVAL '1' MINUTE, INTERVAL '1' DAY) GROUP BY k, window_end HAVING c > 1;"""
# Checkpoints come soon, so that nothing waits for one.
PROMPT = '[log]\ncheckpoint_every = "3s"\n'


def csv(folder: Path, name: str, header: str, rows: Iterable[str]) -> Path:
    path = folder / f"{name}.csv"
    path.write_text(header + "\n" + "".join(row + "\n" for row in rows))
    return path


def words(folder: Path, count: int) -> Path:
    return csv(folder, "words", "w", (f"<{n}>" for n in range(count)))


def bulk(folder: Path, keys: range, time_ms: int = START_MS) -> Path:
    return csv(folder, "bulk", "ts,k", (f"{time_ms},{k}" for k in keys))


def apply_more(system: System, text: str) -> None:
    rules = system.folder / "more.sql"
    rules.write_text(text)
    system.run("apply", rules)


def run_alone(system: System, text: str, **inputs: Path) -> tuple[float, float]:
    """The CPU seconds and the peak MiB that `epzilla run` takes for these rules."""
    rules = system.folder / "alone.sql"
    rules.write_text(text)
    command = [str(system.binary), "run", str(rules), *(f"--input={name}={path}" for name, path in inputs.items())]
    before = children_cpu_s()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise RunError(f"`epzilla run` ended with status {status}")
    return children_cpu_s() - before, usage.ru_maxrss / 1024


def p99_by_second(blocks: list[Block], since: float) -> list[float]:
    """Of the milliseconds from when the probe's events were due until their alerts came."""
    seconds: list[list[float]] = [[] for _ in range(WATCH_S)]
    wall_clock = time.time() - time.monotonic()
    for arrived, line in lines_of(blocks):
        due = json.loads(line)["row"]["due"] / 1000 - wall_clock
        if since <= due < since + WATCH_S:
            seconds[int(due - since)].append((arrived - due) * 1000)
    if not all(seconds):
        raise RunError("the probe's alerts have stopped")
    return [quantiles(delays, n=100)[-1] for delays in seconds]


def watch_probe(system: System, *disturbance: str | Path) -> list[float]:
    blocks: list[Block] = []
    with steady(system, RATE, blocks):
        since = time.monotonic()
        system.run(*disturbance)
        time.sleep(max(0, since + WATCH_S + 2 - time.monotonic()))
        if system.status()["producers_held_back"]:
            raise RunError("producers are held back")
    return p99_by_second(blocks, since)


def calm_after_s(p99s: list[float]) -> int:
    return max((second + 1 for second, p99 in enumerate(p99s) if p99 >= CALM_MS), default=0)


def state_of(system: System, name: str) -> str:
    return str(next(trigger["state"] for trigger in system.status()["triggers"] if trigger["name"] == name))


def nodes(system: System) -> dict[str, int]:
    return {member["id"]: member["pid"] for member in system.status()["members"] if member["role"] == "node"}


def slow(binary: Path) -> Readings:
    with up(binary, CACHE, "--ha") as system:
        events = csv(system.folder, "flow", "ts,n,k,v", (f"{START_MS},{n},0,0" for n in range(1_000)))
        pair_s = run_alone(system, STREAM + WORDS + SLOW, flow=events, words=words(system.folder, 50_000))[0] / 50e6
        count = round(OVERLOAD * (os.cpu_count() or 1) / RATE / pair_s)
        apply(system, PROBE + WORDS)
        system.run("send", "words", words(system.folder, count))
        system.run("tail", "--no-follow")
        (system.folder / "slow.sql").write_text(SLOW)
        p99s = watch_probe(system, "apply", system.folder / "slow.sql")
        if state_of(system, "slow") != "background":
            raise RunError("the slow trigger does not run in the background")
    title = f"Beside a trigger that needs {OVERLOAD} times the CPU: until the probe's p99 stays under {CALM_MS} ms"
    yield Measure(title, "s", 5), calm_after_s(p99s)
    yield Measure("Its highest p99 in any second after the fifth", "ms", CALM_MS), max(p99s[5:])
    yield Measure("The same in the first five", "ms"), max(p99s[:5])


def greedy(binary: Path) -> Readings:
    with up(binary, CACHE, "--ha") as system:
        sample_mib = run_alone(system, BULK + GREEDY, bulk=bulk(system.folder, range(2_000)))[1]
        keys = range(round(10 * NODE_MIB / sample_mib * 2_000))
        for pid in nodes(system).values():
            resource.prlimit(pid, resource.RLIMIT_AS, (NODE_MIB << 20, NODE_MIB << 20))
        before = system.pids()
        apply(system, PROBE + BULK + GREEDY)
        p99s = watch_probe(system, "send", "bulk", bulk(system.folder, keys))
        wait_until("the greedy trigger waits for memory", lambda: state_of(system, "greedy") == "suspended")
        deaths = len(set(before) - set(system.pids()))
        peak_mib = max(memory_mib([pid], "VmHWM") for pid in nodes(system).values())
    yield Measure(f"Beside one that needs ten times a node's {NODE_MIB} MiB: processes that die", "", 1), deaths
    yield Measure("The most that a node takes", "MiB", NODE_MIB), peak_mib
    yield Measure("The probe's highest p99 in any second after the fifth", "ms"), max(p99s[5:])


def table(binary: Path) -> Readings:
    rules = """CREATE TABLE accounts (k BIGINT PRIMARY KEY, name VARCHAR, score INT);
    CREATE TRIGGER known AS SELECT name FROM flow JOIN accounts USING (k) WHERE v < 0.05;"""
    other = "CREATE TRIGGER other AS SELECT k FROM bulk QUALIFY count(*) OVER (PARTITION BY k ORDER BY ts) = 2;"
    with up(binary, CACHE, "--ha", settings=PROMPT) as system:
        apply(system, rules + BULK + other)
        idle = {name: memory_mib([pid]) for name, pid in nodes(system).items()}
        rows = csv(system.folder, "accounts", "k,name,score", (f"{k},holder-{k},{k % 100}" for k in range(TABLE_ROWS)))
        system.run("send", "accounts", rows)
        save(system)
        with steady(system, RATE):
            status = system.status()
        shard = next(trigger["shard"] for trigger in status["triggers"] if trigger["name"] == "known")
        readers = next(set(it["nodes"]) for it in status["shards"] if it["id"] == shard)
        peaks = {name: memory_mib([pid], "VmHWM") for name, pid in nodes(system).items()}
        size_mib = rows.stat().st_size / 2**20
    yield Measure(f"A table of {TABLE_ROWS:,} rows, as CSV", "MiB"), size_mib
    yield Measure("The most that a node takes which reads it", "MiB", 400), max(peaks[name] for name in readers)
    yield (
        Measure("What another node gains meanwhile", "MiB", 10),
        max(peaks[n] - idle[n] for n in peaks.keys() - readers),
    )
    yield Measure("Moves and splits that loading it causes", "", 1), len(status["moves"])


def save(system: System) -> None:
    sent = system.status()["position"]
    wait_until("the state is saved", lambda: (system.status()["checkpoint"] or {}).get("position", 0) >= sent)


def saved_files(system: System) -> dict[tuple[int, int], int]:
    """Their sizes. A file that several checkpoints share counts once."""
    files = (path.stat() for path in system.folder.glob("dispatcher-1/checkpoints/*/*"))
    return {(file.st_ino, file.st_mtime_ns): file.st_size for file in files}


def checkpoint(binary: Path) -> Readings:
    counted = "CREATE TRIGGER third AS SELECT k FROM bulk QUALIFY count(*) OVER (PARTITION BY k ORDER BY ts) = 3;"
    with up(binary, CACHE, settings=PROMPT + "[balance]\nenabled = false\n") as system:
        apply_more(system, BULK + counted)
        idle_mib = memory_mib(list(nodes(system).values()))
        for day, keys in enumerate([range(KEYS), range(0, KEYS, 100)], start=1):
            before = saved_files(system)
            system.run("send", "bulk", bulk(system.folder, keys, START_MS + day * 86_400_000))
            system.run("advance", f"2026-01-{day + 2:02}", "--all")
            save(system)
        written = sum(size for file, size in saved_files(system).items() if file not in before)
        latest = max(system.folder.glob("dispatcher-1/checkpoints/*"), key=lambda folder: int(folder.name))
        state = sum(path.stat().st_size for path in latest.iterdir())
        counted_mib = system.status()["triggers"][0]["state_bytes"] / 2**20
        taken_mib = memory_mib(list(nodes(system).values()), "VmHWM") - idle_mib
    yield Measure(f"The state of {KEYS:,} keys in a checkpoint", "MB"), state / 1e6
    yield Measure("What is written after 1% of them have changed, over that", "×", 0.1), written / state
    yield Measure("The most that the node takes, over the bytes that it counts", "×", 2), taken_mib / counted_mib
