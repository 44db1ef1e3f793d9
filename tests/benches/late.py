"""How soon late events give their alerts, and what they cost the punctual ones. Needs Linux."""

import itertools
import json
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import quantiles

import duckdb

from changes import Api
from cluster import System, memory_mib, up
from load import GIVE_UP_S, STREAM, Block, apply, lines_of, steady
from measure import RunError
from paths import CACHE
from report import Measure, Readings

RATE = 50_000
RETAINED = 20_000_000
KEYS = 100_000
HOUR_MS = 3_600_000
DELAY_MS = 1_000
# An event alerts if its `v` is under this.
ALERTING = 0.02
CALM_S, LATE_S, STALE_S = 15, 90, 40
STALE_RATE = 2_000
STALE_RETAINED = 2_000_000
TICK_S = 0.25

# How late an event is, whether it alerts, and the end of its line.
Drawn = tuple[int, bool, str]


def counting(name: str, stream: str) -> str:
    """In these streams `n` is when an event was due to be sent."""
    return f"""CREATE TRIGGER {name} AS SELECT n AS due,
      count(*) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '1' MINUTE PRECEDING) AS c
      FROM {stream} QUALIFY v < {ALERTING} AND c > 0;"""


def now_ms() -> int:
    return int(1000 * time.time())


def load_history(system: System, stream: str, count: int) -> None:
    """Of the last hour, and without an alert."""
    path, start = system.folder / "history.csv", now_ms() - HOUR_MS
    rows = f"SELECT {start} + i * {HOUR_MS} // {count} AS ts, 0 AS n, i * 7919 % {KEYS} AS k, 0.5 AS v"
    duckdb.sql(f"{rows} FROM range({count}) t(i)").write_csv(str(path))
    system.run("send", stream, path)
    path.unlink()


def draw(late_share: float, rng: random.Random) -> Iterator[Drawn]:
    """Beforehand, so that making the events takes little of the machine."""
    lags = (rng.randrange(2 * DELAY_MS, HOUR_MS) if rng.random() < late_share else 0 for _ in range(1_000_003))
    values = ((lag, rng.randrange(1_000) / 1_000) for lag in lags)
    return itertools.cycle([(lag, v < ALERTING, f',"k":{rng.randrange(KEYS)},"v":{v}}}\n') for lag, v in values])


def watch(system: System, seconds: int, act: Callable[[], object]) -> list[float]:
    """Gives the system's memory at each tick."""
    pids, started, sizes = system.pids(), time.monotonic(), []
    for tick in range(round(seconds / TICK_S)):
        time.sleep(max(0, started + tick * TICK_S - time.monotonic()))
        act()
        sizes.append(memory_mib(pids))
    return sizes


def corrections(binary: Path) -> Readings:
    blocks, phases, rng = list[Block](), list[range](), random.Random(2)
    punctual, mixed, stale = (draw(share, rng) for share in (0, 0.01, 1))
    drawn, alerting_late = punctual, 0

    def events(due_ms: int, numbers: range, _: random.Random) -> Iterator[str]:
        nonlocal alerting_late
        some, start = list(itertools.islice(drawn, len(numbers))), f'{{"ts":{due_ms},"n":{due_ms}'
        alerting_late += sum(alerts for lag, alerts, _ in some if lag)
        return iter([f'{{"ts":{due_ms - lag},"n":{due_ms}{rest}' if lag else start + rest for lag, _, rest in some])

    with up(binary, CACHE) as system:
        apply(system, STREAM.replace("flow", "stale") + counting("busy", "flow") + counting("behind", "stale"))
        load_history(system, "stale", STALE_RETAINED)
        load_history(system, "flow", RETAINED)
        system.run("tail", "--no-follow")
        api = Api(system)

        def send_stale() -> None:
            due_ms, some = now_ms(), itertools.islice(stale, round(STALE_RATE * TICK_S))
            lines = (f'{{"ts":{due_ms - lag},"n":{due_ms}{rest}' for lag, _, rest in some)
            api.call("/v1/streams/stale/events", f'{{"ts":{due_ms}}}\n' + "".join(lines))

        def phase(source: Iterator[Drawn], seconds: int, act: Callable[[], object] = lambda: None) -> list[float]:
            """Afterwards it waits until the late events are worked off."""
            nonlocal drawn
            drawn, started = source, now_ms()
            sizes = watch(system, seconds, act)
            drawn, deadline = punctual, time.monotonic() + 3 * GIVE_UP_S
            phases.append(range(started, now_ms()))
            while time.monotonic() < deadline and any(it["late_waiting"] for it in system.status()["streams"]):
                time.sleep(1)
            time.sleep(2)
            return sizes

        with steady(system, RATE, blocks, events):
            phase(punctual, CALM_S)
            sizes = phase(mixed, LATE_S)
            phase(mixed, STALE_S, send_stale)

    wall_clock = time.time() - time.monotonic()
    alerts = [(json.loads(text), 1000 * (arrived + wall_clock)) for arrived, text in lines_of(blocks)]
    if (given := sum("late" in alert and alert["trigger"] == "busy" for alert, _ in alerts)) != alerting_late:
        raise RunError(f"{alerting_late} late events should alert, and {given} have")

    def delays(nth: int, trigger: str, is_late: bool) -> list[float]:
        own = (
            (alert["row"]["due"], at)
            for alert, at in alerts
            if alert["trigger"] == trigger and ("late" in alert) == is_late
        )
        return [at - due for due, at in own if due in phases[nth]]

    calm, loaded, beside = (quantiles(delays(nth, "busy", False), n=100)[-1] - DELAY_MS for nth in range(3))
    middle, last = sizes[len(sizes) // 3 : -len(sizes) // 3], sizes[-len(sizes) // 3 :]
    yield Measure("The slowest late alert", "s", 30), max(delays(1, "busy", True)) / 1000
    yield Measure("The p99 of punctual alerts, beyond the delay, without late events", "ms"), calm
    yield Measure("With them, over that", "×", 2), loaded / calm
    yield Measure("Peak memory in the last third", "MiB"), max(last)
    yield Measure("Over that of the middle third", "×", 1.1), max(last) / max(middle)
    yield (
        Measure("Beside a stream on which every event is late: the slowest late alert", "s", 30),
        max(delays(2, "busy", True)) / 1000,
    )
    yield Measure("The p99 of punctual alerts, over that without late events", "×", 2), beside / calm
    yield Measure("That stream's own slowest alert", "s"), max(delays(2, "behind", True)) / 1000
