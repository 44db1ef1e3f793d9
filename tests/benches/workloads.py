"""The workloads on flat events in perfect order."""

import json
import random
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from datasets import LOGS, NEEDLES, SYMBOLS, TRADES
from workload import Workload


def thresholds(per_symbol: int) -> list[tuple[str, str]]:
    """Symbols with limits from 115 to 135 that no price or mean can equal, so rounding decides no comparison."""
    rng = random.Random(4)
    return [(sym, f"{rng.randint(11_500, 13_500) / 100:.2f}001") for sym in SYMBOLS for _ in range(per_symbol)]


def threshold_table(limits: list[tuple[str, str]]) -> str:
    symbols, above = (f"unnest(string_split('{' '.join(column)}', ' '))" for column in zip(*limits, strict=True))
    return f"CREATE TABLE rules AS SELECT {symbols} AS sym, {above}::DOUBLE AS above"


def means(reach: str) -> str:
    frame = f"PARTITION BY sym ORDER BY ts RANGE BETWEEN {reach} PRECEDING AND CURRENT ROW"
    return f"(SELECT ts, sym, avg(price) OVER ({frame}) AS mean FROM trades) m"


def valleys(events: Path, laps: int) -> int:
    """Writes each symbol's moves as letters, and counts the matches of a regex, which prefers them as SQL does."""
    prices: dict[str, list[float]] = defaultdict(list)
    with events.open(encoding="utf-8") as lines:
        for trade in map(json.loads, lines):
            prices[trade["sym"]].append(trade["price"])
    steps = (pairwise(series * laps) for series in prices.values())
    moves = ("".join("d" if now < then else "u" if now > then else "=" for then, now in each) for each in steps)
    # A symbol's first trade is no move, so it can only be the `A`.
    return sum(len(re.findall(".d+u+[d=]", "?" + letters)) for letters in moves)


OUR_MEANS = means("INTERVAL '10' SECOND")
DUCKDB_MEANS = means("10000")
DUCKDB_SLIDING = f"SELECT count(*) FROM {DUCKDB_MEANS} WHERE mean > 120.00001"
MANY = thresholds(20)
SHARED = thresholds(1)

WORKLOADS = [
    Workload(
        "filter",
        TRADES,
        ["SELECT ts, sym, price, qty FROM trades WHERE qty > 995 AND price > 105"],
        ["SELECT count(*) FROM trades WHERE qty > 995 AND price > 105"],
    ),
    Workload(
        "many",
        TRADES,
        [f"SELECT ts, sym, price FROM trades WHERE sym = '{sym}' AND price > {limit}" for sym, limit in MANY],
        [
            "SELECT count(*) FROM trades t JOIN rules r ON t.sym = r.sym AND t.price > r.above",
            """SELECT count(*) FROM trades t JOIN rules r ON t.sym = r.sym AND t.price > r.above
               WHERE t.price > (SELECT min(above) FROM rules)""",
        ],
        setup=threshold_table(MANY),
        peak_mib=150,
    ),
    Workload(
        "sliding",
        TRADES,
        [f"SELECT ts, sym, mean FROM {OUR_MEANS} WHERE mean > 120.00001"],
        [DUCKDB_SLIDING],
    ),
    Workload(
        "join",
        TRADES,
        [
            """SELECT a.trader, a.ts AS large, b.ts AS small FROM trades a JOIN trades b
               ON b.trader = a.trader AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '5' SECOND
               WHERE a.qty > 950 AND b.qty < 50"""
        ],
        [
            """WITH t AS MATERIALIZED (SELECT ts, trader, qty FROM trades WHERE qty > 950 OR qty < 50)
               SELECT count(*) FROM t a JOIN t b ON b.trader = a.trader AND b.ts > a.ts AND b.ts <= a.ts + 5000
               WHERE a.qty > 950 AND b.qty < 50"""
        ],
    ),
    Workload(
        "absence",
        TRADES,
        [
            """SELECT a.trader, a.ts FROM trades a WHERE a.qty > 990 AND NOT EXISTS (
               SELECT 1 FROM trades b
               WHERE b.trader = a.trader AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '10' SECOND)"""
        ],
        [
            """WITH t AS MATERIALIZED (SELECT ts, trader, qty FROM trades)
               SELECT count(*) FROM t a WHERE a.qty > 990 AND NOT EXISTS (
               SELECT 1 FROM t b WHERE b.trader = a.trader AND b.ts > a.ts AND b.ts <= a.ts + 10000)""",
            """WITH t AS MATERIALIZED (SELECT ts, trader, qty FROM trades)
               SELECT (SELECT count(*) FROM t WHERE qty > 990) - count(DISTINCT a.ts) FROM t b JOIN t a
               ON b.trader = a.trader AND b.ts > a.ts AND b.ts <= a.ts + 10000 WHERE a.qty > 990""",
            """SELECT count(*)
               FROM (SELECT qty, lead(ts) OVER (PARTITION BY trader ORDER BY ts) - ts AS gap FROM trades)
               WHERE qty > 990 AND (gap IS NULL OR gap > 10000)""",
        ],
    ),
    Workload(
        "pattern",
        TRADES,
        [
            """SELECT * FROM trades MATCH_RECOGNIZE (
               PARTITION BY sym ORDER BY ts
               MEASURES A.ts AS started, LAST(B.price) AS bottom, D.ts AS ended
               PATTERN (A B+ C+ D)
               DEFINE B AS price < PREV(price), C AS price > PREV(price), D AS price <= PREV(price))"""
        ],
        [DUCKDB_SLIDING],
        count=valleys,
    ),
    Workload(
        "shared",
        TRADES,
        [f"SELECT ts, sym, mean FROM {OUR_MEANS} WHERE sym = '{sym}' AND mean > {limit}" for sym, limit in SHARED],
        [f"SELECT count(*) FROM {DUCKDB_MEANS} JOIN rules r ON m.sym = r.sym AND m.mean > r.above"],
        setup=threshold_table(SHARED),
    ),
    Workload(
        "text",
        LOGS,
        [f"SELECT ts, host, message FROM logs WHERE contains(message, '{needle}')" for needle in NEEDLES],
        [
            f"""WITH hits AS MATERIALIZED (
                SELECT message FROM logs WHERE regexp_matches(message, '{"|".join(NEEDLES)}'))
                SELECT count(*) FROM hits JOIN rules ON contains(message, needle)""",
            "SELECT count(*) FROM logs JOIN rules ON contains(message, needle)",
        ],
        setup=f"CREATE TABLE rules AS SELECT unnest({NEEDLES}) AS needle",
    ),
]
BY_NAME = {workload.name: workload for workload in WORKLOADS}
