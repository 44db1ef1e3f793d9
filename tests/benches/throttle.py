"""Holds processes to a share of a core, with stop and continue signals."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator

PERIOD_S = 0.02


def used_s(pid: int) -> float:
    # The id of a process's CPU clock, as `clock_getcpuclockid` makes it on Linux.
    return time.clock_gettime((~pid << 3) | 2)


def keep(pids: list[int], share: float, stop: threading.Event) -> None:
    """Each earns CPU time at the rate `share`, saves up little of it, and is stopped while it is in debt."""
    allowed, stopped, last = {pid: used_s(pid) for pid in pids}, set[int](), time.monotonic()
    while not stop.wait(PERIOD_S / 4):
        now = time.monotonic()
        for pid in pids:
            used = used_s(pid)
            allowed[pid] = min(allowed[pid] + share * (now - last), used + share * PERIOD_S)
            if (used > allowed[pid]) != (pid in stopped):
                stopped ^= {pid}
                os.kill(pid, signal.SIGSTOP if pid in stopped else signal.SIGCONT)
        last = now


@contextlib.contextmanager
def throttled(pids: list[int], share: float) -> Iterator[None]:
    stop = threading.Event()
    keeper = threading.Thread(target=keep, args=(pids, share, stop))
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
