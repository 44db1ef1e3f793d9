"""The same events, written in other ways."""

import csv
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from datasets import cached

Events = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class Layout:
    name: str
    suffix: str
    write: Callable[[Events, IO[str]], None]

    def file(self, plain: Path) -> Path:
        with plain.open(encoding="utf-8") as lines:
            path = plain.with_name(f"{plain.stem}-{self.write.__name__}{self.suffix}")
            return cached(path, lambda out: self.write(map(json.loads, lines), out))


COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
SPACED = json.JSONEncoder(ensure_ascii=False, sort_keys=True)


def spaced(events: Events, out: IO[str]) -> None:
    out.writelines(SPACED.encode(event) + "\n" for event in events)


def shuffled(events: Events, out: IO[str]) -> None:
    rng = random.Random(5)
    out.writelines(COMPACT.encode(dict(rng.sample(list(event.items()), len(event)))) + "\n" for event in events)


def unknown(events: Events, out: IO[str]) -> None:
    rng = random.Random(6)
    for number, event in enumerate(events):
        before = {"id": number, "origin": {"site": rng.choice(["ams", "lisbon"]), "hops": [1, rng.randrange(500)]}}
        after = {"note": 'sent "again"'} if rng.random() < 0.1 else {}
        out.write(COMPACT.encode(before | event | after) + "\n")


def table(events: Events, out: IO[str]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    for number, event in enumerate(events):
        writer.writerows([event.keys(), event.values()] if number == 0 else [event.values()])


LAYOUTS = [
    Layout("Sorted keys, spaces", ".jsonl", spaced),
    Layout("Shuffled keys", ".jsonl", shuffled),
    Layout("Unknown fields", ".jsonl", unknown),
    Layout("CSV", ".csv", table),
]
