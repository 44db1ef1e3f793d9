"""How the cost grows with the triggers, the keys, the networks in a table and the aggregates in a query."""

import random
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from datasets import SYMBOLS, TRADES, cached
from measure import Epzilla, Run, RunError, count_lines, measure
from paths import CACHE
from report import Measure, Readings
from workload import Workload
from workloads import BY_NAME

FEW = 100
MANY = 200_000
LAPS = 5
KEYS = 100_000
NETWORKS = 100_000
VISITS = 2_000_000
AGGREGATES = 4_000
HEADER_CELLS = 10_000


def limits(count: int) -> Workload:
    """So many limits on a symbol's price. A hundred can fire. The others have every symbol, and are out of reach."""
    ranges = [(SYMBOLS[n % len(SYMBOLS)], 120 if n < FEW else 200 + n // len(SYMBOLS)) for n in range(count)]
    triggers = [f"SELECT ts, sym, price FROM trades WHERE sym = '{sym}' AND price > {limit}" for sym, limit in ranges]
    return replace(BY_NAME["many"], name=f"limits-{count}", triggers=triggers)


def triggers(binary: Path) -> Readings:
    events = TRADES.file(CACHE, 1.0)

    def runs(count: int) -> tuple[Run, float]:
        """The run, and the microseconds for an event, without compiling."""
        epzilla = Epzilla.of(binary, limits(count), events)
        idle, busy = epzilla.on_pipe(laps=0), epzilla.on_pipe(laps=LAPS)
        return busy, (busy.cpu_s - idle.cpu_s) / (LAPS * TRADES.events) * 1e6

    (few, few_us), (many, many_us) = runs(FEW), runs(MANY)
    if few.count != many.count:
        raise RunError(f"{FEW} triggers gave {few.count:,} alerts, and {MANY:,} gave {many.count:,}")
    yield Measure(f"An event with {FEW} triggers", "µs"), few_us
    yield Measure(f"With {MANY:,} and the same alerts, over that", "×", 2), many_us / few_us
    yield (
        Measure("Peak memory for each further trigger", "KiB", 2),
        (many.peak_mib - few.peak_mib) * 1024 / (MANY - FEW),
    )


def visitors(keys: int) -> Path:
    """Five trades of each trader, a second apart. After them the trader never comes again."""
    line = '{{"ts":{},"sym":"K{}","trader":"K{}","price":{},"qty":{}}}\n'
    trades = ((n, n // 5_000 * 1_000 + n % 1_000) for n in range(5 * keys))
    lines = (line.format(1_770_000_000_000 + n, key, key, 100 + n * 7 % 23, 1 + n * 13 % 997) for n, key in trades)
    return cached(CACHE / f"visitors-{keys}.jsonl", lambda out: out.writelines(lines))


def keys(binary: Path) -> Readings:
    for name in ("sliding", "absence"):
        few, many = (Epzilla.of(binary, BY_NAME[name], visitors(count)).on_file(1) for count in (KEYS, 10 * KEYS))
        yield Measure(f"{name}: CPU for ten times the keys", "×", 12), many.cpu_s / few.cpu_s
        yield (
            Measure(f"{name}: peak memory for them, with as many live at a time", "×", 1.25),
            many.peak_mib / few.peak_mib,
        )


def networks(binary: Path) -> Readings:
    """The networks have every length from /16 to /32, and the addresses are random."""
    draw = random.Random(1)
    lengths = draw.choices(range(16, 33), weights=[1] * 8 + [100] + [10] * 7 + [100], k=NETWORKS)
    nets = (f"{IPv4Network((draw.getrandbits(32), length), strict=False)}\n" for length in lengths)
    table = cached(CACHE / "networks.csv", lambda out: out.writelines(["net\n", *nets]))
    addresses = random.Random(2)
    lines = (f'{{"ip":"{IPv4Address(addresses.getrandbits(32))}"}}\n' for _ in range(VISITS))
    events = cached(CACHE / "visits.jsonl", lambda out: out.writelines(lines))
    rules = CACHE / "networks.sql"
    rules.write_text("""CREATE STREAM visits (ip INET); CREATE TABLE nets (net INET);
        CREATE TRIGGER listed AS SELECT ip, net FROM visits JOIN nets ON ip <<= net;""")
    command = [str(binary), "run", str(rules), "-i", f"nets={table}", "-i", f"visits={events}", "--threads", "1"]
    run = measure([*command, "--output", "jsonl"], [], count_lines)
    yield Measure(f"CPU for an event that is looked up among {NETWORKS:,} networks", "µs", 2), run.cpu_s / VISITS * 1e6


def aggregates(binary: Path) -> Readings:
    def checking_s(count: int) -> float:
        sums = ", ".join(f"sum(n + {number}) FILTER (WHERE n > {number}) AS a{number}" for number in range(count))
        rules = CACHE / "aggregates.sql"
        rules.write_text(f"""CREATE STREAM s (ts TIMESTAMP, n INT, WATERMARK FOR ts AS ts);
            CREATE TRIGGER t AS SELECT {sums} FROM TUMBLE(s, ts, INTERVAL '1' HOUR) GROUP BY window_end;""")
        return measure([str(binary), "check", str(rules)], [], count_lines).cpu_s

    ratio = checking_s(10 * AGGREGATES) / checking_s(AGGREGATES)
    yield Measure(f"CPU to check ten times as many aggregates as {AGGREGATES:,}", "×", 15), ratio


def header(binary: Path) -> Readings:
    def reading_s(count: int) -> float:
        rules, events = CACHE / "wide.sql", CACHE / "wide.csv"
        rules.write_text("CREATE STREAM s (c0 INT); CREATE TRIGGER t AS SELECT c0 FROM s;")
        events.write_text(",".join(f"c{n}" for n in range(count)) + "\n" + ",".join("1" * count) + "\n")
        return measure([str(binary), "run", str(rules), "-i", f"s={events}"], [], count_lines).cpu_s

    ratio = reading_s(10 * HEADER_CELLS) / reading_s(HEADER_CELLS)
    yield Measure(f"CPU to read a CSV header with ten times as many cells as {HEADER_CELLS:,}", "×", 15), ratio
