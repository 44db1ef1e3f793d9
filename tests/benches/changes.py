"""How soon a changed rule is live, how long a new one takes to warm up, and how fast a decision comes."""

import http.client
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from cluster import System, up
from isolation import CALM_MS, PROBE, RATE, START_MS, state_of
from load import Block, apply, lines_of, steady, wait_until
from measure import RunError
from paths import CACHE
from report import Measure, Readings

KEYS = 1_000_000
RETAINED = 10_000_000
RETAINED_KEYS = 100_000
CHANGES = 20
DECISIONS_A_SECOND = 500
DECIDE_S = 20
CALLERS = 8
# Loading the keys may have a shard split.
SETTLE_S = 5

PAYMENTS = """CREATE STREAM payments (ts TIMESTAMP FORMAT 'epoch_ms', card BIGINT, amount BIGINT,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
"""


def spending(bound: int) -> str:
    return f"""CREATE TRIGGER spending AS SELECT card,
      sum(amount) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '1' DAY PRECEDING) AS spent
      FROM payments QUALIFY spent > {bound};"""


def payment(after_ms: int, card: int, amount: int) -> str:
    return f'{{"ts":{START_MS + after_ms},"card":{card},"amount":{amount}}}\n'


def payments(count: int, keys: int) -> Path:
    """One a millisecond."""
    path = CACHE / f"payments-{count}-{keys}.jsonl"
    if not path.exists():
        with path.with_suffix(".part").open("w") as file:
            file.writelines(payment(n, n * 7_919 % keys, n % 90) for n in range(count))
        path.with_suffix(".part").rename(path)
    return path


class Api:
    def __init__(self, system: System) -> None:
        self.connection = http.client.HTTPConnection(system.status()["http"].removeprefix("http://"))

    def call(self, path: str, body: str | None = None) -> Any:
        self.connection.request("GET" if body is None else "POST", path, body and body.encode())
        response = self.connection.getresponse()
        text = response.read()
        if response.status != http.client.OK:
            raise RunError(f"{path} gave {response.status}: {text!r}")
        return json.loads(text)


def load(system: System, keys: int) -> None:
    apply(system, PAYMENTS + spending(10**9))
    system.run("send", "payments", payments(keys, keys))
    system.run("tail", "--no-follow")
    wait_until("it is in its shard", lambda: state_of(system, "spending") == "running")


def change_ms(api: Api, keys: int, step: int) -> float:
    """From the start of an apply until the alert that only its threshold gives."""
    cursor, bound, after_ms = api.call("/v1/alerts?from=now")["next"], 10**8 - step * 1_000, keys + step * 10_000
    started = time.monotonic()
    api.call("/v1/definitions", spending(bound))
    api.call("/v1/streams/payments/events", payment(after_ms, step, bound + 1) + payment(after_ms + 6_000, -1, 0))
    if [alert["row"]["card"] for alert in api.call(f"/v1/alerts?from={cursor}")["alerts"]] != [step]:
        raise RunError("the changed threshold has not given its alert")
    return 1000 * (time.monotonic() - started)


def threshold(binary: Path) -> Readings:
    for keys in (1_000, KEYS):
        with up(binary, CACHE, "--ha") as system:
            load(system, keys)
            api = Api(system)
            times = [change_ms(api, keys, step) for step in range(CHANGES)]
        title = f"From an apply that changes a threshold until its first alert, with {keys:,} keys"
        yield Measure(title, "ms", 100), median(times)
        yield Measure(f"The slowest of {CHANGES} such applies, with {keys:,} keys", "ms", 100), max(times)


def warm_up(binary: Path) -> Readings:
    events, blocks = payments(RETAINED, RETAINED_KEYS), list[Block]()
    with up(binary, CACHE) as system:
        rules = system.folder / "warm.sql"
        rules.write_text(PAYMENTS + spending(10**9))
        started = time.monotonic()
        subprocess.run([binary, "run", rules, f"--input=payments={events}"], check=True, capture_output=True)
        run_s = time.monotonic() - started
        apply(system, PROBE + PAYMENTS)
        system.run("send", "payments", events)
        with steady(system, RATE, blocks):
            started = time.monotonic()
            system.run("apply", rules)
            system.run("tail", "--no-follow", "--trigger", "spending")
            ended = time.monotonic()
            wait_until("it has joined its shard", lambda: state_of(system, "spending") == "running")
            joined = time.monotonic()
            time.sleep(2)
    wall_clock = time.time() - time.monotonic()
    dues = ((json.loads(line)["row"]["due"] / 1000 - wall_clock, arrived) for arrived, line in lines_of(blocks))
    delays = [(due, 1000 * (arrived - due)) for due, arrived in dues]
    yield Measure(f"Warming up from {RETAINED:,} retained events", "s"), ended - started
    yield Measure("That, over the time of `run` for them", "×", 1.5), (ended - started) / run_s
    for title, end in (("The probe's p99 meanwhile", ended), ("The same until the trigger is in its shard", joined)):
        yield Measure(title, "ms", CALM_MS), quantiles([ms for due, ms in delays if started <= due < end], n=100)[-1]


def decide(binary: Path) -> Readings:
    def call_steadily(caller: int) -> list[float]:
        """Each delay counts from when its request was due."""
        api, rng, delays = apis[caller], random.Random(caller), []
        for step in range(caller, DECIDE_S * DECISIONS_A_SECOND, CALLERS):
            due = started + step / DECISIONS_A_SECOND
            time.sleep(max(0, due - time.monotonic()))
            answer = api.call("/v1/streams/payments/decide", payment(KEYS + step, rng.randrange(KEYS), 10**9 + 1))
            delays.append(1000 * (time.monotonic() - due))
            if len(answer["alerts"]) != 1:
                raise RunError(f"a decision is wrong: {answer}")
        return delays

    with up(binary, CACHE, "--ha") as system, ThreadPoolExecutor(CALLERS) as pool:
        load(system, KEYS)
        apis = [Api(system) for _ in range(CALLERS)]
        started = time.monotonic() + SETTLE_S
        delays = [delay for some in pool.map(call_steadily, range(CALLERS)) for delay in some]
    yield Measure(f"A decision, at {DECISIONS_A_SECOND} a second with {KEYS:,} keys: median", "ms"), median(delays)
    yield Measure("Its p99", "ms", 10), quantiles(delays, n=100)[-1]
