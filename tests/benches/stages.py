"""What one trigger gains from further nodes, if it has two keys or none."""

import contextlib
import hashlib
import random
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cluster import System, up
from elastic import EVENTS_A_FILE, has_room, node
from load import wait_until
from measure import RunError
from paths import CACHE
from report import Measure, Readings
from throttle import throttled

# The first files are not timed: the balancer spreads the trigger meanwhile.
FIRST_FILES = 16
TIMED_FILES = 48
NODE_SHARE = 0.12
STREAM = """CREATE STREAM payments (
  ts TIMESTAMP, card INT, shop INT, amount DOUBLE, text VARCHAR, WATERMARK FOR ts AS ts);\n"""
SCORE = r"length(regexp_replace(text, '([a-f]+)([0-9]{1,2})', '\2', 'g'))"
TWO_KEYS = f"""CREATE TRIGGER outlier AS SELECT card, shop,
    median(amount) OVER by_card AS own, sum({SCORE}) OVER by_card AS score,
    median(amount) OVER by_shop AS usual, stddev(amount) OVER by_shop AS spread FROM payments
  WINDOW by_card AS (PARTITION BY card ORDER BY ts RANGE INTERVAL '2' MINUTE PRECEDING),
    by_shop AS (PARTITION BY shop ORDER BY ts RANGE INTERVAL '2' MINUTE PRECEDING)
  QUALIFY own > usual + spread AND score > 600;"""
NO_KEY = f"""CREATE TRIGGER total AS SELECT count(*), sum({SCORE}), max(amount)
  FROM TUMBLE(payments, ts, INTERVAL '10' SECOND) GROUP BY window_end;"""


@dataclass(frozen=True)
class Outcome:
    elapsed_s: float
    digest: bytes
    largest_share: float


def payment_files() -> list[Path]:
    rng, folder = random.Random(21), CACHE / "stages"
    folder.mkdir(exist_ok=True)
    files = [folder / f"{number}.csv" for number in range(FIRST_FILES + TIMED_FILES)]
    for number, file in enumerate(files):
        start = 1_767_225_600_000 + number * EVENTS_A_FILE
        rows = (
            f"{start + n},{rng.randrange(5000)},{rng.randrange(1000)},"
            f"{rng.uniform(1, 100):.2f},{rng.randbytes(24).hex()}\n"
            for n in range(EVENTS_A_FILE)
        )
        file.write_text("ts,card,shop,amount,text\n" + "".join(rows))
    return files


def has_reached(system: System, position: int) -> bool:
    time.sleep(0.1)
    status = system.status()
    lags = [member["lag"] for member in status["members"] if member["role"] == "accumulator"]
    return bool(status["position"] - max(lags) >= position)


def work_off(system: System, files: list[Path]) -> float:
    started = time.monotonic()
    for file in files:
        system.run("send", "payments", file)
        wait_until("the nodes have nearly caught up", lambda: has_room(system))
    end = system.status()["position"]
    wait_until("all alerts are there", lambda: has_reached(system, end))
    return time.monotonic() - started


def run_on(binary: Path, trigger: str, files: list[Path], nodes: int) -> Outcome:
    with up(binary, CACHE) as system, contextlib.ExitStack() as stack:
        rules = system.folder / "rules.sql"
        rules.write_text(STREAM + trigger)
        system.run("apply", rules)
        pids = [stack.enter_context(node(system, f"worker-{n}", "--cluster", "a")) for n in range(nodes)]
        # That of `up` has a thread for each core.
        system.run("drain", "node-1")
        with throttled(pids, NODE_SHARE):
            work_off(system, files[:FIRST_FILES])
            elapsed_s = work_off(system, files[FIRST_FILES:])
        state = Counter[str]()
        for shard in system.status()["shards"]:
            state[shard["nodes"][0]] += shard["state_bytes"]
        lines = system.run("tail", "--from", "start", "--no-follow").splitlines()
    if not lines:
        raise RunError("the trigger gave no alert")
    alerts = "".join(line.rpartition(',"cursor"')[0] for line in lines)
    return Outcome(elapsed_s, hashlib.sha256(alerts.encode()).digest(), max(state.values()) / max(state.total(), 1))


def on_one_and_four(binary: Path, trigger: str) -> tuple[Outcome, Outcome]:
    files = payment_files()
    one, four = (run_on(binary, trigger, files, nodes) for nodes in (1, 4))
    if one.digest != four.digest:
        raise RunError("four nodes have given other alerts than one")
    return one, four


def two_keys(binary: Path) -> Readings:
    one, four = on_one_and_four(binary, TWO_KEYS)
    yield Measure("A trigger with two keys on one node", "s"), one.elapsed_s
    yield Measure("On four nodes, over that", "×", 0.333), four.elapsed_s / one.elapsed_s
    yield Measure("The most of its state that one of them holds", "%", 35), 100 * four.largest_share


def no_key(binary: Path) -> Readings:
    one, four = on_one_and_four(binary, NO_KEY)
    yield Measure("A total over all keys on one node", "s"), one.elapsed_s
    yield Measure("That total on four nodes, over that", "×"), four.elapsed_s / one.elapsed_s
