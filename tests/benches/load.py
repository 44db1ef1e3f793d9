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

# Bytes from a pipe, with the time at which they came.
Block = tuple[float, bytes]
# Makes the lines that are due at one time.
Events = Callable[[int, range, random.Random], Iterator[str]]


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


def on_time(due_ms: int, numbers: range, rng: random.Random) -> Iterator[str]:
    """Each event's time is when it was due."""
    return (f'{{"ts":{due_ms},"n":{n},"k":{n % 997},"v":{rng.random():.3f}}}\n' for n in numbers)


def write_events(pipe: IO[bytes], rate: int, events: Events, stop: threading.Event) -> None:
    rng, started, started_at, a_step = random.Random(1), time.monotonic(), time.time(), round(rate * STEP_S)
    for step in itertools.count():
        if stop.wait(max(0, started + step * STEP_S - time.monotonic())):
            break
        now, numbers = int((started_at + step * STEP_S) * 1000), range(step * a_step, (step + 1) * a_step)
        pipe.write("".join(events(now, numbers, rng)).encode())
        pipe.flush()
    pipe.close()


def note_arrivals(pipe: IO[bytes], arrivals: list[float], blocks: list[Block] | None) -> None:
    while block := os.read(pipe.fileno(), 1 << 20):
        arrivals.append(time.monotonic())
        if blocks is not None:
            blocks.append((arrivals[-1], block))


def lines_of(blocks: list[Block]) -> Iterator[Block]:
    """Each with the time at which it was whole."""
    rest = b""
    for arrived, block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        yield from ((arrived, line) for line in lines)


@contextlib.contextmanager
def steady(
    system: System, rate: int, blocks: list[Block] | None = None, events: Events = on_time
) -> Iterator[list[float]]:
    """Gives the list to which the time of each arrival of alerts is added. The alerts themselves go to `blocks`."""
    arrivals: list[float] = []
    stop, quiet = threading.Event(), subprocess.DEVNULL
    with (
        subprocess.Popen(system.command("tail", "--from", "now"), stdout=subprocess.PIPE) as tail,
        subprocess.Popen(system.command("send", "flow", "-", "--follow"), stdin=subprocess.PIPE, stderr=quiet) as send,
    ):
        writer = threading.Thread(target=write_events, args=(send.stdin, rate, events, stop))
        reader = threading.Thread(target=note_arrivals, args=(tail.stdout, arrivals, blocks))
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
