"""What balancing gains, what a large move costs, and what limits a system's size."""

import contextlib
import hashlib
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from cluster import System, cpu_s, up
from load import apply, longest_gap_ms, steady, wait_until
from measure import RunError
from paths import CACHE
from report import Measure, Readings
from throttle import throttled

TYPES = 20
PHASES = 10
FILES_A_PHASE = 16
EVENTS_A_FILE = 15_000
# With fewer, every node waits for whichever is the slowest at that moment.
FILES_AHEAD = 6
# Low enough that five nodes leave the other roles and the sender a whole core.
NODE_SHARE = 0.12
HEAVY = """CREATE TRIGGER heavy_{0} AS SELECT k, sum({1}) OVER (PARTITION BY k ORDER BY ts ROWS 20 PRECEDING) AS score
  FROM events WHERE type = {0} QUALIFY score > 1340;
"""
SCORE = " + ".join(rf"length(regexp_replace(text, '([a-f]+)([0-9]{{1,{n}}})', '\2', 'g'))" for n in (1, 2))
EVENTS = "CREATE STREAM events (ts TIMESTAMP, type INT, k INT, text VARCHAR, WATERMARK FOR ts AS ts);\n"
STATE_MB = 100


@contextlib.contextmanager
def node(system: System, name: str, *flags: str) -> Iterator[int]:
    """One more node, with one thread. Gives its process's id."""
    words = ["--config", system.folder / "epzilla.toml", "--data", system.folder / name, "--id", name, "--threads", "1"]
    command = [system.binary.with_name("epzilla-node"), *words, *flags]
    with (
        (system.folder / f"logs/{name}.log").open("w") as log,
        subprocess.Popen([str(word) for word in command], stderr=log) as child,
    ):
        try:
            wait_until(f"{name} runs", lambda: child.pid in system.pids())
            yield child.pid
        finally:
            child.terminate()


def phase_files() -> list[Path]:
    rng, folder, files = random.Random(6), CACHE / "phases", list[Path]()
    folder.mkdir(exist_ok=True)
    for _ in range(PHASES):
        width = rng.randint(3, 5)
        first = rng.randint(0, TYPES - width)
        for _ in range(FILES_A_PHASE):
            start = 1_767_225_600_000 + len(files) * EVENTS_A_FILE
            rows = (
                f"{start + n},{first + rng.randrange(width)},{rng.randrange(2000)},{rng.randbytes(24).hex()}\n"
                for n in range(EVENTS_A_FILE)
            )
            files.append(folder / f"{len(files)}.csv")
            files[-1].write_text("ts,type,k,text\n" + "".join(rows))
    return files


def run_phases(binary: Path, files: list[Path], *, balances: bool, spares: int) -> tuple[float, bytes]:
    """The seconds until the last alert, and a digest of the alerts."""
    settings = f"[balance]\nenabled = {str(balances).lower()}\n"
    with up(binary, CACHE, settings=settings) as system, contextlib.ExitStack() as stack:
        rules = system.folder / "rules.sql"
        rules.write_text(EVENTS + "".join(HEAVY.format(kind, SCORE) for kind in range(TYPES)))
        # With one node there is one shard. That of `up` has a thread for each core, so another takes its place.
        system.run("apply", rules)
        pids = [stack.enter_context(node(system, "worker-1", "--cluster", "a"))]
        system.run("drain", "node-1")
        pids += [stack.enter_context(node(system, f"worker-{n}", "--cluster", "a")) for n in range(2, 5)]
        pids += [stack.enter_context(node(system, f"spare-{n}")) for n in range(spares)]
        with throttled(pids, NODE_SHARE):
            started = time.monotonic()
            for file in files:
                system.run("send", "events", file)
                wait_until("the nodes have nearly caught up", lambda: has_room(system))
            alerts = system.run("tail", "--from", "start", "--no-follow")
            elapsed_s = time.monotonic() - started
        without_cursors = "".join(line.rpartition(',"cursor"')[0] for line in alerts.splitlines())
        if not without_cursors:
            raise RunError("the phases gave no alert")
        return elapsed_s, hashlib.sha256(without_cursors.encode()).digest()


def has_room(system: System) -> bool:
    """It pauses if not, since each status takes a little of every node's share."""
    lag = max(member["lag"] or 0 for member in system.status()["members"] if member["role"] == "accumulator")
    if lag >= FILES_AHEAD * EVENTS_A_FILE:
        time.sleep(0.25)
        return False
    return True


def phased(binary: Path) -> Readings:
    files = phase_files()
    ways = [(False, 0), (True, 0), (True, 1)]
    times, digests = zip(*(run_phases(binary, files, balances=on, spares=count) for on, count in ways), strict=True)
    if len(set(digests)) > 1:
        raise RunError("balancing has changed the alerts")
    yield Measure("Ten phases without balancing", "s"), times[0]
    yield Measure("With balancing on four nodes, over that", "×", 0.65), times[1] / times[0]
    yield Measure("With a spare too, over four nodes", "×", 0.95), times[2] / times[1]


def large_move(binary: Path) -> Readings:
    held = """CREATE STREAM bulk (ts TIMESTAMP, k BIGINT, text VARCHAR, WATERMARK FOR ts AS ts);
    CREATE TRIGGER held AS SELECT k FROM bulk QUALIFY lag(text) OVER (PARTITION BY k ORDER BY ts) = text;
    CREATE TRIGGER each AS SELECT n FROM flow WHERE v < 0.2;"""
    rng, bulk = random.Random(1), CACHE / "bulk.csv"
    rows = (f"{1_767_225_600_000 + k},{k},{rng.randbytes(90).hex()}\n" for k in range(STATE_MB * 5_000))
    bulk.write_text("ts,k,text\n" + "".join(rows))
    with up(binary, CACHE, settings='[log]\ncheckpoint_every = "3s"\n') as system:
        apply(system, held)
        system.run("send", "bulk", bulk)
        sent = system.status()["position"]
        wait_until("the state is saved", lambda: (system.status()["checkpoint"] or {}).get("position", 0) >= sent)
        size_mb = max(part.stat().st_size for part in system.folder.glob("dispatcher-1/checkpoints/*/shard-*")) / 1e6
        with node(system, "heir", "--cluster", "a"), steady(system, 10_000) as arrivals:
            gap_ms = longest_gap_ms(arrivals, lambda: system.run("drain", "node-1"), 1)
    if size_mb < STATE_MB:
        raise RunError(f"the state has only {size_mb:.0f} MB")
    yield Measure("State that a drain moves", "MB"), size_mb
    yield Measure("Longest gap in alerts meanwhile", "ms", 250), gap_ms


def role_cpu_s(binary: Path, shards: int, limit: float, events: Path) -> dict[str, float]:
    """For a system whose every shard reads the whole stream, and alerts on the values below `limit`."""
    with up(binary, CACHE, "--nodes", str(shards), settings="[balance]\nenabled = false\n") as system:
        window = "max(v + {0}) OVER (PARTITION BY k ORDER BY ts) AS m"
        trigger = f"CREATE TRIGGER t{{0}} AS SELECT n, {window} FROM flow WHERE v < {limit};"
        apply(system, "".join(trigger.format(n) for n in range(shards)))
        if len(system.status()["shards"]) != shards:
            raise RunError(f"the system does not have {shards} shards")
        pids = {member["role"]: member["pid"] for member in system.status()["members"]}
        before = {role: cpu_s([pid]) for role, pid in pids.items()}
        system.run("send", "flow", events)
        system.run("tail", "--from", "now", "--no-follow")
        return {role: cpu_s([pid]) - before[role] for role, pid in pids.items()}


def replicated_log(binary: Path, events: Path) -> tuple[float, float, int]:
    """The CPU seconds of the leader of three dispatchers and of a follower, and the bytes of the leader's log."""
    with up(binary, CACHE, "--dispatchers", "3") as system:
        apply(system, "CREATE TRIGGER rare AS SELECT n FROM flow WHERE v < 0.001;")
        dispatchers = [member for member in system.status()["members"] if member["role"] == "dispatcher"]
        leader, *followers = sorted(dispatchers, key=lambda member: not member["leader"])
        pids = [[leader["pid"]], [member["pid"] for member in followers]]
        before = [cpu_s(group) for group in pids]
        system.run("send", "flow", events)
        system.run("tail", "--from", "now", "--no-follow")
        leader_s, follower_s = ((cpu_s(group) - start) / len(group) for group, start in zip(pids, before, strict=True))
        return leader_s, follower_s, sum(file.stat().st_size for file in (system.folder / leader["id"]).glob("log/*"))


def sizes(binary: Path) -> Readings:
    rng, events = random.Random(1), CACHE / "flow.jsonl"
    line = '{{"ts":{},"n":{},"k":{},"v":{:.3f}}}\n'
    events.write_text("".join(line.format(1_767_225_600_000 + n, n, n % 997, rng.random()) for n in range(1_000_000)))
    one, eight, loud = (role_cpu_s(binary, *shape, events) for shape in [(1, 0.001), (8, 0.001), (8, 0.125)])
    yield Measure("The log: a dispatcher's CPU time for an event", "µs"), one["dispatcher"]
    leader_s, follower_s, log_bytes = replicated_log(binary, events)
    yield Measure("The same for the leader of three", "µs"), leader_s
    yield Measure("The same for a follower", "µs"), follower_s
    yield Measure("An event in the log", "bytes"), log_bytes / 1e6
    fan_out = (eight["dispatcher"] - one["dispatcher"]) / 7
    yield Measure("The fan-out: the same for each further shard that reads it", "µs"), fan_out
    yield Measure("The merge: an accumulator's CPU time for an alert", "µs"), loud["accumulator"] - eight["accumulator"]
