"""The append-only Nexmark queries beside DuckDB. Both write their rows as JSON, and the rows must agree."""

import contextlib
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from against_duckdb import ratio
from datasets import START_MS
from measure import ask_duckdb, count_lines, cpu_s, duckdb_view, literal, measure, peak_mib
from paths import CACHE
from report import Options, Report

GENERATOR = "nexmark@0.2.0"
EVENTS = 1_000_000
# Times are in epoch milliseconds.
COLUMNS = {
    "person": "id BIGINT, name VARCHAR, email_address VARCHAR, credit_card VARCHAR, city VARCHAR, state VARCHAR",
    "auction": "id BIGINT, item_name VARCHAR, description VARCHAR, initial_bid BIGINT, reserve BIGINT, "
    "expires BIGINT, seller BIGINT, category BIGINT",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR",
}
TEN = "INTERVAL '10' SECOND"


@dataclass(frozen=True)
class Query:
    name: str
    streams: list[str]
    # Views, and then the query of the trigger.
    ours: list[str]
    duckdb: str


def tumble(stream: str) -> str:
    return f"TUMBLE({stream}, date_time, {TEN})"


QUERIES = [
    Query(
        "q0",
        ["bid"],
        ["SELECT auction, bidder, price, epoch_ms(date_time) AS at_ms, extra FROM bid"],
        "SELECT auction, bidder, price, date_time AS at_ms, extra FROM bid",
    ),
    Query(
        "q1",
        ["bid"],
        ["SELECT auction, bidder, 0.908::DOUBLE * price AS price, epoch_ms(date_time) AS at_ms, extra FROM bid"],
        "SELECT auction, bidder, 0.908::DOUBLE * price AS price, date_time AS at_ms, extra FROM bid",
    ),
    Query(
        "q2",
        ["bid"],
        ["SELECT auction, price FROM bid WHERE auction % 123 = 0"],
        "SELECT auction, price FROM bid WHERE auction % 123 = 0",
    ),
    Query(
        "q5",
        ["bid"],
        [
            f"""counts AS SELECT auction, window_end, count(*) AS bids
                FROM HOP(bid, date_time, INTERVAL '2' SECOND, {TEN}) GROUP BY window_start, window_end, auction""",
            """SELECT auction, bids, epoch_ms(window_end) AS end_ms FROM counts
               QUALIFY bids = max(bids) OVER (PARTITION BY window_end ORDER BY window_end
               RANGE INTERVAL '1' SECOND PRECEDING)""",
        ],
        """WITH panes AS (SELECT auction, date_time // 2000 AS pane, count(*) AS bids FROM bid GROUP BY ALL)
           SELECT auction, sum(bids)::BIGINT AS bids, (pane + later) * 2000 AS end_ms FROM panes, range(1, 6) r(later)
           GROUP BY auction, end_ms QUALIFY sum(panes.bids) = max(sum(panes.bids)) OVER (PARTITION BY end_ms)""",
    ),
    Query(
        "q7",
        ["bid"],
        [
            f"highest AS SELECT window_end, max(price) AS price FROM {tumble('bid')} GROUP BY window_start, window_end",
            f"""SELECT b.auction, b.price, b.bidder, epoch_ms(b.date_time) AS at_ms, b.extra FROM bid b JOIN highest h
                ON b.price = h.price AND b.date_time BETWEEN h.window_end - {TEN} AND h.window_end""",
        ],
        """WITH b AS MATERIALIZED (SELECT auction, price, bidder, date_time, extra FROM bid),
           h AS (SELECT (date_time // 10000 + 1) * 10000 AS end_ms, max(price) AS price FROM b GROUP BY ALL)
           SELECT auction, b.price, bidder, date_time AS at_ms, extra FROM b JOIN h
           ON b.price = h.price AND date_time BETWEEN end_ms - 10000 AND end_ms""",
    ),
    Query(
        "q8",
        ["person", "auction"],
        [
            f"""people AS SELECT id, name, window_end FROM {tumble("person")}
                GROUP BY window_start, window_end, id, name""",
            f"sellers AS SELECT seller, window_end FROM {tumble('auction')} GROUP BY window_start, window_end, seller",
            """SELECT p.id, p.name, epoch_ms(p.window_end) AS end_ms FROM people p JOIN sellers s
               ON s.seller = p.id AND s.window_end = p.window_end""",
        ],
        """SELECT id, name, (p.slot + 1) * 10000 AS end_ms
           FROM (SELECT DISTINCT id, name, date_time // 10000 AS slot FROM person) p
           JOIN (SELECT DISTINCT seller, date_time // 10000 AS slot FROM auction) s
           ON seller = id AND s.slot = p.slot""",
    ),
    Query(
        "q11",
        ["bid"],
        [
            f"""SELECT bidder, count(*) AS bids, epoch_ms(window_start) AS start_ms, epoch_ms(window_end) AS end_ms
                FROM SESSION(bid PARTITION BY bidder, date_time, {TEN}) GROUP BY window_start, window_end, bidder"""
        ],
        """WITH gaps AS (SELECT bidder, date_time,
             date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) > 10000 AS opens FROM bid),
           numbered AS (SELECT *, count(*) FILTER (opens) OVER (PARTITION BY bidder ORDER BY date_time) AS n FROM gaps)
           SELECT bidder, count(*) AS bids, min(date_time) AS start_ms, max(date_time) + 10000 AS end_ms
           FROM numbered GROUP BY bidder, n""",
    ),
]


def generate(count: int) -> dict[str, Path]:
    """A file for each stream. The generator starts at the present time, which is moved to a fixed one."""
    folder = CACHE / f"nexmark-{count}"
    if not folder.exists():
        root = CACHE / "nexmark"
        print(f"  generating events with {GENERATOR}, which cargo builds if need be", file=sys.stderr)
        subprocess.run(["cargo", "install", "--quiet", GENERATOR, "--features", "bin", "--root", root], check=True)
        command = [str(root / "bin/nexmark"), "--no-wait", "--number", str(count)]
        partial = Path(tempfile.mkdtemp(dir=CACHE))
        with contextlib.ExitStack() as stack:
            generator = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            files = {name: stack.enter_context((partial / f"{name}.jsonl").open("w")) for name in COLUMNS}
            shift = None
            for line in generator.stdout or ():
                [(kind, event)] = json.loads(line).items()
                shift = START_MS - event["date_time"] if shift is None else shift
                event |= {key: event[key] + shift for key in ("date_time", "expires") if key in event}
                files[kind.lower()].write(json.dumps(event, separators=(",", ":")) + "\n")
        if generator.returncode != 0:
            raise subprocess.CalledProcessError(generator.returncode, command)
        partial.rename(folder)
    return {name: folder / f"{name}.jsonl" for name in COLUMNS}


def rules(query: Query) -> Path:
    rest = "date_time TIMESTAMP FORMAT 'epoch_ms', extra VARCHAR, WATERMARK FOR date_time AS date_time"
    *views, trigger = query.ours
    statements = [f"STREAM {name} ({COLUMNS[name]}, {rest})" for name in query.streams]
    statements += [*(f"VIEW {view}" for view in views), f"TRIGGER {query.name} AS {trigger}"]
    path = CACHE / f"{query.name}.sql"
    path.write_text("".join(f"CREATE {statement};\n" for statement in statements))
    return path


def view(name: str, events: Path) -> str:
    columns = (column.split() for column in f"{COLUMNS[name]}, date_time BIGINT, extra VARCHAR".split(", "))
    return duckdb_view(name, events, {column: kind for column, kind in columns})


def compare(options: Options) -> Report:
    report, files = Report(), generate(max(1, round(EVENTS * options.scale)))
    for query in QUERIES:
        print(f"  {query.name}", file=sys.stderr)
        inputs = [word for name in query.streams for word in ("--input", f"{name}={files[name]}")]
        command = [str(options.binary), "run", str(rules(query)), *inputs, "--threads", "1", "--output", "jsonl"]
        views = "".join(view(name, files[name]) for name in query.streams)
        copy = f"COPY ({query.duckdb}) TO '/dev/null' (FORMAT json)"
        pairs = [(ask_duckdb(views, copy), measure(command, [], count_lines)) for _ in range(options.repeats)]
        duckdb, ours = (list(runs) for runs in zip(*pairs, strict=True))
        with tempfile.NamedTemporaryFile(dir=CACHE) as alerts:
            subprocess.run(command, stdout=alerts, stderr=subprocess.DEVNULL, check=True)
            tables = f"""CREATE TABLE theirs AS {query.duckdb}; CREATE TABLE ours AS
                SELECT unnest("row") FROM read_json({literal(Path(alerts.name))}, format = 'newline_delimited');"""
            either = "(FROM ours EXCEPT ALL FROM theirs) UNION ALL (FROM theirs EXCEPT ALL FROM ours)"
            if unmatched := ask_duckdb(views + tables, f"SELECT count(*) FROM ({either})").count:
                report.wrong.append(f"{query.name}: {unmatched:,} rows are in only one of the two answers")
        report.rows.append(
            {
                "Query": query.name,
                "Alerts": f"{ours[0].count:,}",
                "CPU s": f"{cpu_s(ours):.2f}",
                "DuckDB CPU s": f"{cpu_s(duckdb):.2f}",
                "Ratio": f"{ratio(ours, duckdb):.2f}",
                "Peak MiB": f"{peak_mib(ours):.0f}",
                "DuckDB peak MiB": f"{peak_mib(duckdb):.0f}",
            }
        )
    return report
