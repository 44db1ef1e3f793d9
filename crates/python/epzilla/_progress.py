"""Shows how far a long run is."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float | None, int], object]
"""Is called with the share of the input that has been read, if its size is known, and the number of alerts so far."""

QUIET_SECONDS = 1.0
REDRAW_SECONDS = 0.25
BAR_WIDTH = 20


class Line:
    """One line on standard error, which overwrites itself."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.due = self.began + QUIET_SECONDS
        self.width = 0

    def __call__(self, share: float | None, alerts: int) -> None:
        now = time.monotonic()
        if now >= self.due:
            self.due = now + REDRAW_SECONDS
            bar = "" if share is None else f"[{'#' * round(share * BAR_WIDTH):{BAR_WIDTH}}] {share:4.0%}  "
            self.show(f"{bar}{alerts:,} alerts  {now - self.began:.0f} s")

    def show(self, text: str) -> None:
        print(f"\r{text:{self.width}}", end="" if text else "\r", file=sys.stderr, flush=True)
        self.width = len(text)


@contextmanager
def shown(wish: bool | Progress | None) -> Iterator[Progress | None]:
    if wish is None:
        wish = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if wish is not True:
        yield wish or None
        return
    line = Line()
    try:
        yield line
    finally:
        if line.width:
            line.show("")
