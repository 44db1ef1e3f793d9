"""A steady stream of events into a running system, and the times at which its alerts arrive."""

import contextlib
import itertools
import os
import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO

from cluster import System
from measure import RunError

STREAM = """CREATE STREAM flow (ts TIMESTAMP FORMAT 'epoch_ms', n BIGINT, k BIGINT, v DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);
"""
STEP_S = 0.005
GIVE_UP_S = 60


def apply(system: System, triggers: str) -> None:
    rules = system.folder / "rules.sql"
    rules.write_text(STREAM + triggers)
    system.run("apply", rules)


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + GIVE_UP_S
    while not condition():
        if time.monotonic() > deadline:
            raise RunError(f"gave up waiting until {what}")
        time.sleep(0.1)


def write_events(pipe: IO[bytes], rate: int, stop: threading.Event) -> None:
    rng, started, a_step = random.Random(1), time.monotonic(), round(rate * STEP_S)
    for step in itertools.count():
        if stop.wait(max(0, started + step * STEP_S - time.monotonic())):
            break
        now, numbers = int(time.time() * 1000), range(step * a_step, (step + 1) * a_step)
        lines = (f'{{"ts":{now},"n":{n},"k":{n % 997},"v":{rng.random():.3f}}}\n' for n in numbers)
        pipe.write("".join(lines).encode())
        pipe.flush()
    pipe.close()


def note_arrivals(pipe: IO[bytes], arrivals: list[float]) -> None:
    while os.read(pipe.fileno(), 1 << 20):
        arrivals.append(time.monotonic())


@contextlib.contextmanager
def steady(system: System, rate: int) -> Iterator[list[float]]:
    """Gives the list to which the time of each arrival of alerts is added."""
    arrivals: list[float] = []
    stop, quiet = threading.Event(), subprocess.DEVNULL
    with (
        subprocess.Popen(system.command("tail", "--from", "now"), stdout=subprocess.PIPE) as tail,
        subprocess.Popen(system.command("send", "flow", "-", "--follow"), stdin=subprocess.PIPE, stderr=quiet) as send,
    ):
        writer = threading.Thread(target=write_events, args=(send.stdin, rate, stop))
        reader = threading.Thread(target=note_arrivals, args=(tail.stdout, arrivals))
        writer.start()
        reader.start()
        try:
            wait_until("alerts flow", lambda: len(arrivals) > 100)
            yield arrivals
            if send.poll() is not None or tail.poll() is not None:
                raise RunError("`send` or `tail` has ended under way")
        finally:
            stop.set()
            writer.join(GIVE_UP_S)
            send.kill()
            tail.terminate()
            reader.join()


def longest_gap_ms(arrivals: list[float], act: Callable[[], object], watch_s: float) -> float:
    """From just before `act` until `watch_s` after it, and until the next alert."""
    first = len(arrivals) - 1
    act()
    time.sleep(watch_s)
    end = time.monotonic()
    wait_until("alerts flow again", lambda: arrivals[-1] > end)
    return 1000 * max(later - earlier for earlier, later in itertools.pairwise(arrivals[first:]))
