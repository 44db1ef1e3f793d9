"""The seeded inputs, as JSON Lines, and their cache on disk."""

import hashlib
import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# Every line begins with its time, and adding one to the fourth digit moves that time on by more than a file spans.
START_MS = 1_770_000_000_000
LINE_START = b'{"ts":1770'

SYMBOLS = [f"S{number:03}" for number in range(1_000)]


@dataclass(frozen=True)
class Dataset:
    name: str
    events: int
    # Name and type in DuckDB.
    columns: dict[str, str]
    lines: Callable[[int], Iterator[str]]
    # The stream's columns and watermark. By default they are `columns`, of which `ts` is in epoch milliseconds.
    declared: str = ""
    # What DuckDB selects of `columns` to get the stream's.
    selected: str = "*"

    def stream(self) -> str:
        others = "".join(f"{name} {kind}, " for name, kind in self.columns.items() if name != "ts")
        plain = f"ts TIMESTAMP FORMAT 'epoch_ms', {others}WATERMARK FOR ts AS ts"
        return f"CREATE STREAM {self.name} ({self.declared or plain});"

    def file(self, cache: Path, scale: float) -> Path:
        """The events on disk. They are written again only if the first of them change."""
        events = max(1, round(self.events * scale))
        version = hashlib.sha256("".join(self.lines(100)).encode()).hexdigest()[:8]
        return cached(cache / f"{self.name}-{events}-{version}.jsonl", lambda out: out.writelines(self.lines(events)))


def cached(path: Path, write: Callable[[IO[str]], None]) -> Path:
    """Writes the file if it is not there, and never leaves half of it."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        with partial.open("w", encoding="utf-8", newline="") as out:
            write(out)
        partial.rename(path)
    return path


def rfc_3339(epoch_ms: int) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(epoch_ms // 1000))}.{epoch_ms % 1000:03}Z"


def replay(path: Path, laps: int) -> Iterator[bytes]:
    """The file up to ten times over, each lap so much later that no time bound reaches back to the last."""
    for lap in range(laps):
        with path.open("rb") as events:
            while block := events.read(1 << 20) + events.readline():
                yield block.replace(LINE_START, LINE_START[:-1] + b"%d" % lap)


def trades(count: int) -> Iterator[str]:
    rng = random.Random(1)
    cents = dict.fromkeys(SYMBOLS, 10_000)
    for number in range(count):
        symbol = rng.choice(SYMBOLS)
        cents[symbol] += rng.randint(-50, 50)
        yield (
            f'{{"ts":{START_MS + number},"sym":"{symbol}","trader":"T{rng.randrange(10_000):04}",'
            f'"price":{cents[symbol] / 100:.2f},"qty":{rng.randint(1, 1_000)}}}\n'
        )


def invent_words(count: int) -> list[str]:
    rng = random.Random(2)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words: dict[str, None] = {}
    while len(words) < count:
        words["".join(rng.choices(syllables, k=rng.randint(4, 5)))] = None
    return sorted(words)


# The words that triggers look for. One log message in twenty holds one.
# Sorted, because a regex of them all is then many times faster in DuckDB.
NEEDLES = invent_words(2_000)

PHRASES = [
    "request finished",
    "cache miss, asking the origin",
    'header "x-forwarded-for" is absent',
    "opened C:\\data\\spool\\next.tmp",
    "retrying\n\tafter a timeout",
    "Zahlung für Köln bestätigt",
    "接続を再試行しています",
    "délai dépassé côté client",
]


def log_event(rng: random.Random, number: int) -> dict[str, str | int | float | bool]:
    words = rng.choices(PHRASES, k=3)
    if rng.random() < 0.05:
        words.insert(rng.randrange(4), rng.choice(NEEDLES))
    return {
        "ts": START_MS + number,
        "host": f"web-{rng.randrange(200):03}",
        "service": rng.choice(["checkout", "search", "accounts", "media"]),
        "level": rng.choice(["debug", "info", "info", "warn", "error"]),
        "pid": rng.randrange(1, 65_536),
        "region": rng.choice(["eu-west", "us-east", "ap-south"]),
        "trace": f"{rng.getrandbits(64):016x}",
        "account": f"u{rng.randrange(50_000)}",
        "client": f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(256)}",
        "method": rng.choice(["GET", "GET", "POST", "PUT"]),
        "path": f"/api/items/{rng.randrange(100_000)}",
        "status": rng.choice([200, 200, 200, 302, 404, 500]),
        "bytes": rng.randrange(200_000),
        "took_ms": round(rng.expovariate(1 / 40), 2),
        "cached": rng.random() < 0.3,
        "attempt": rng.randint(1, 3),
        "city": rng.choice(["São Paulo", "Zürich", "東京", "Leeds"]),
        "agent": rng.choice(["Mozilla/5.0 (X11; Linux x86_64)", "curl/8.5.0", "shop-app/4.2 (Android 14)"]),
        "build": f"2.{rng.randrange(30)}.{rng.randrange(10)}",
        "message": "; ".join(words),
    }


def logs(count: int) -> Iterator[str]:
    rng = random.Random(3)
    for number in range(count):
        yield json.dumps(log_event(rng, number), ensure_ascii=False, separators=(",", ":")) + "\n"


SQL_TYPES: dict[type, str] = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}

TRADES = Dataset(
    "trades",
    2_000_000,
    {"ts": "BIGINT", "sym": "VARCHAR", "trader": "VARCHAR", "price": "DOUBLE", "qty": "BIGINT"},
    trades,
)
LOGS = Dataset(
    "logs",
    400_000,
    {name: SQL_TYPES[type(value)] for name, value in log_event(random.Random(0), 0).items()},
    logs,
)
