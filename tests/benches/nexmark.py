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
from paths import CACHE, installed
from report import Options, Report

GENERATOR = "nexmark@0.2.0"
EVENTS = 1_000_000
CPU_RATIO = 0.75
# Times are in epoch milliseconds.
COLUMNS = {
    "person": "id BIGINT, name VARCHAR, email_address VARCHAR, credit_card VARCHAR, city VARCHAR, state VARCHAR",
    "auction": "id BIGINT, item_name VARCHAR, description VARCHAR, initial_bid BIGINT, reserve BIGINT, "
    "expires BIGINT, seller BIGINT, category BIGINT",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR",
}
TEN = "INTERVAL '10' SECOND"
SIDE_ROWS = ", ".join(f"({key}, '{key}')" for key in range(10_000))
SIDE_INPUT = f"CREATE TABLE side_input (key BIGINT, value VARCHAR); INSERT INTO side_input VALUES {SIDE_ROWS};"
COUNT_CHAR = "CREATE FUNCTION count_char(text, letter) AS length(text) - length(replace(text, letter, ''));"


@dataclass(frozen=True)
class Query:
    name: str
    streams: str
    # Those of the table into which Flink inserts the rows.
    columns: str
    # In Flink's dialect.
    ours: str
    # If it needs another spelling.
    duckdb: str = ""
    # What both declare first.
    prelude: str = ""
    options: str = ""


def windows(shape: str, stream: str, *lengths: str) -> str:
    return f"TABLE({shape}(TABLE {stream}, DESCRIPTOR(dateTime), {', '.join(lengths)}))"


def bucket(seconds: int = 10) -> str:
    return f"time_bucket(INTERVAL {seconds} SECOND, dateTime)"


HOPS = windows("HOP", "bid", "INTERVAL '2' SECOND", TEN)
EDGES = "window_start AS starttime, window_end AS endtime"
CHANNEL_ID = "REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2)"
# A join without time bounds needs a limit for its state, which is longer here than the events last.
FOR_A_DAY = "WITH (state_ttl = '1 day')"

QUERIES = [
    Query("q0", "bid", "auction bidder price at extra", "SELECT auction, bidder, price, dateTime, extra FROM bid"),
    Query(
        "q1", "bid", "auction bidder price at extra", "SELECT auction, bidder, 0.908 * price, dateTime, extra FROM bid"
    ),
    Query("q2", "bid", "auction price", "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0"),
    Query(
        "q3",
        "auction person",
        "name city state id",
        """SELECT P.name, P.city, P.state, A.id FROM auction AS A INNER JOIN person AS P ON A.seller = P.id
           WHERE A.category = 10 AND (upper(P.state) = 'OR' OR upper(P.state) = 'ID' OR upper(P.state) = 'CA')""",
        options=FOR_A_DAY,
    ),
    Query(
        "q5",
        "bid",
        "auction num",
        f"""SELECT each_one.auction, each_one.num
            FROM (SELECT auction, count(*) AS num, {EDGES} FROM {HOPS}
                  GROUP BY auction, window_start, window_end) AS each_one
            JOIN (SELECT max(counted.num) AS maxn, counted.starttime, counted.endtime
                  FROM (SELECT count(*) AS num, {EDGES} FROM {HOPS}
                        GROUP BY auction, window_start, window_end) AS counted
                  GROUP BY counted.starttime, counted.endtime) AS most
            ON each_one.starttime = most.starttime AND each_one.endtime = most.endtime AND each_one.num >= most.maxn""",
        f"""WITH panes AS (SELECT auction, epoch({bucket(2)}) AS pane, count(*) AS bids FROM bid GROUP BY ALL)
            SELECT auction, sum(bids)::BIGINT FROM (SELECT *, pane + 2 * later AS slot FROM panes, range(5) r(later))
            GROUP BY auction, slot QUALIFY sum(bids) = max(sum(bids)) OVER (PARTITION BY slot)""",
    ),
    Query(
        "q7",
        "bid",
        "auction price bidder at extra",
        f"""SELECT B.auction, B.price, B.bidder, B.`dateTime`, B.extra FROM bid B
            JOIN (SELECT MAX(price) AS maxprice, window_end AS `dateTime` FROM {windows("TUMBLE", "bid", TEN)}
                  GROUP BY window_start, window_end) H
            ON B.price = H.maxprice WHERE B.`dateTime` BETWEEN H.`dateTime` - {TEN} AND H.`dateTime`""",
        f"""WITH b AS MATERIALIZED (SELECT auction, price, bidder, dateTime, extra FROM bid),
            h AS (SELECT {bucket()} AS start, max(price) AS price FROM b GROUP BY ALL)
            SELECT b.* FROM b JOIN h ON b.price = h.price AND dateTime BETWEEN start AND start + {TEN}""",
    ),
    Query(
        "q8",
        "person auction",
        "id name at",
        f"""SELECT P.id, P.name, P.starttime
            FROM (SELECT id, name, {EDGES} FROM {windows("TUMBLE", "person", TEN)}
                  GROUP BY id, name, window_start, window_end) P
            JOIN (SELECT seller, {EDGES} FROM {windows("TUMBLE", "auction", TEN)}
                  GROUP BY seller, window_start, window_end) A
            ON P.id = A.seller AND P.starttime = A.starttime AND P.endtime = A.endtime""",
        f"""SELECT p.* FROM (SELECT DISTINCT id, name, {bucket()} AS start FROM person) p
            JOIN (SELECT DISTINCT seller, {bucket()} AS start FROM auction) s ON seller = id AND s.start = p.start""",
    ),
    Query(
        "q10",
        "bid",
        "auction bidder price at extra dt hm",
        """SELECT auction, bidder, price, dateTime, extra,
           DATE_FORMAT(dateTime, 'yyyy-MM-dd'), DATE_FORMAT(dateTime, 'HH:mm') FROM bid""",
        """SELECT auction, bidder, price, dateTime, extra,
           strftime(dateTime, '%Y-%m-%d'), strftime(dateTime, '%H:%M') FROM bid""",
    ),
    Query(
        "q11",
        "bid",
        "bidder bids starttime endtime",
        f"""SELECT B.bidder, count(*), SESSION_START(B.dateTime, {TEN}), SESSION_END(B.dateTime, {TEN})
            FROM bid B GROUP BY B.bidder, SESSION(B.dateTime, {TEN})""",
        f"""WITH gaps AS (SELECT bidder, dateTime,
              dateTime - lag(dateTime) OVER (PARTITION BY bidder ORDER BY dateTime) > {TEN} AS opens FROM bid),
            numbered AS (SELECT *, count(*) FILTER (opens) OVER (PARTITION BY bidder ORDER BY dateTime) AS n FROM gaps)
            SELECT bidder, count(*), min(dateTime), max(dateTime) + {TEN} FROM numbered GROUP BY bidder, n""",
    ),
    # Here and in q13, the event's time stands in for the wall clock.
    Query(
        "q12",
        "bid",
        "bidder bids starttime endtime",
        f"""SELECT bidder, count(*), {EDGES} FROM {windows("TUMBLE", "bid", TEN)}
            GROUP BY bidder, window_start, window_end""",
        f"SELECT bidder, count(*), {bucket()} AS start, start + {TEN} FROM bid GROUP BY bidder, start",
    ),
    Query(
        "q13",
        "bid",
        "auction bidder price at value",
        """SELECT B.auction, B.bidder, B.price, B.dateTime, S.`value` FROM (SELECT *, dateTime AS p_time FROM bid) B
           JOIN side_input FOR SYSTEM_TIME AS OF B.p_time AS S ON mod(B.auction, 10000) = S.key""",
        "SELECT auction, bidder, price, dateTime, value FROM bid JOIN side_input ON auction % 10000 = key",
        prelude=SIDE_INPUT,
    ),
    Query(
        "q14",
        "bid",
        "auction bidder price kind at extra letters",
        """SELECT auction, bidder, 0.908 * price AS price,
             CASE WHEN HOUR(dateTime) >= 8 AND HOUR(dateTime) <= 18 THEN 'dayTime'
                  WHEN HOUR(dateTime) <= 6 OR HOUR(dateTime) >= 20 THEN 'nightTime' ELSE 'otherTime' END,
             dateTime, extra, count_char(extra, 'c')
           FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""",
        prelude=COUNT_CHAR,
    ),
    Query(
        "q20",
        "bid auction",
        "auction bidder price channel url at extra item description initial reserve opened expires seller kind more",
        """SELECT auction, bidder, price, channel, url, B.dateTime, B.extra,
             item_name, description, initial_bid, reserve, A.dateTime, expires, seller, category, A.extra
           FROM bid AS B INNER JOIN auction AS A ON B.auction = A.id WHERE A.category = 10""",
        options=FOR_A_DAY,
    ),
    Query(
        "q21",
        "bid",
        "auction bidder price channel channel_id",
        f"""SELECT auction, bidder, price, channel,
              CASE WHEN lower(channel) = 'apple' THEN '0' WHEN lower(channel) = 'google' THEN '1'
                   WHEN lower(channel) = 'facebook' THEN '2' WHEN lower(channel) = 'baidu' THEN '3'
                   ELSE {CHANNEL_ID} END
            FROM bid WHERE {CHANNEL_ID} IS NOT NULL OR lower(channel) IN ('apple', 'google', 'facebook', 'baidu')""",
    ),
    Query(
        "q22",
        "bid",
        "auction bidder price channel dir1 dir2 dir3",
        """SELECT auction, bidder, price, channel,
           SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4), SPLIT_INDEX(url, '/', 5) FROM bid""",
        "SELECT auction, bidder, price, channel, parts[4], parts[5], parts[6] "
        "FROM (SELECT *, string_split(url, '/') AS parts FROM bid)",
    ),
]


def generate(count: int) -> dict[str, Path]:
    """A file for each stream. The generator starts at the present time, which is moved to a fixed one."""
    folder = CACHE / f"nexmark-{count}"
    if not folder.exists():
        command = [str(installed(GENERATOR, "--features", "bin")), "--no-wait", "--number", str(count)]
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
    rest = "dateTime TIMESTAMP FROM 'date_time' FORMAT 'epoch_ms', extra VARCHAR, WATERMARK FOR dateTime AS dateTime"
    streams = "".join(f"CREATE STREAM {name} ({COLUMNS[name]}, {rest});\n" for name in query.streams.split())
    trigger = f"CREATE TRIGGER {query.name} ({query.columns.replace(' ', ', ')}) {query.options} AS {query.ours};"
    path = CACHE / f"{query.name}.sql"
    path.write_text(f"{streams}{query.prelude}\n{trigger}\n")
    return path


def view(name: str, events: Path) -> str:
    columns = (column.split() for column in f"{COLUMNS[name]}, date_time BIGINT, extra VARCHAR".split(", "))
    raw = duckdb_view(f"raw_{name}", events, {column: kind for column, kind in columns})
    return f"{raw} CREATE VIEW {name} AS SELECT *, epoch_ms(date_time) AS dateTime FROM raw_{name};"


def unmatched(query: Query, views: str, alerts: Path) -> int:
    """How many rows are in only one of the two answers."""
    cells = ", ".join(f"cells ->> '{column}'" for column in query.columns.split())
    read = f"read_json({literal(alerts)}, format = 'newline_delimited', columns = {{'row': 'JSON'}}) alerts(cells)"
    tables = f"""CREATE TABLE theirs AS {query.duckdb or query.ours}; CREATE TABLE ours AS FROM theirs LIMIT 0;
        INSERT INTO ours SELECT {cells} FROM {read};"""
    either = "(FROM ours EXCEPT ALL FROM theirs) UNION ALL (FROM theirs EXCEPT ALL FROM ours)"
    return ask_duckdb(views + tables, f"SELECT count(*) FROM ({either})").count


def compare(options: Options) -> Report:
    report, files = Report(), generate(max(1, round(EVENTS * options.scale)))
    for query in QUERIES:
        print(f"  {query.name}", file=sys.stderr)
        inputs = [word for name in query.streams.split() for word in ("--input", f"{name}={files[name]}")]
        command = [str(options.binary), "run", str(rules(query)), *inputs, "--threads", "1", "--output", "jsonl"]
        views = "".join(view(name, files[name]) for name in query.streams.split()) + query.prelude
        copy = f"COPY ({query.duckdb or query.ours}) TO '/dev/null' (FORMAT json)"
        pairs = [(ask_duckdb(views, copy), measure(command, [], count_lines)) for _ in range(options.repeats)]
        duckdb, ours = (list(runs) for runs in zip(*pairs, strict=True))
        with tempfile.NamedTemporaryFile(dir=CACHE) as alerts:
            subprocess.run(command, stdout=alerts, stderr=subprocess.DEVNULL, check=True)
            if count := unmatched(query, views, Path(alerts.name)):
                report.wrong.append(f"{query.name}: {count:,} rows are in only one of the two answers")
        report.rows.append(
            {
                "Query": query.name,
                "Alerts": f"{ours[0].count:,}",
                "CPU s": f"{cpu_s(ours):.2f}",
                "DuckDB CPU s": f"{cpu_s(duckdb):.2f}",
                "Ratio": report.at_most(f"{query.name}: CPU over DuckDB's", ratio(ours, duckdb), CPU_RATIO),
                "Peak MiB": f"{peak_mib(ours):.0f}",
                "DuckDB peak MiB": f"{peak_mib(duckdb):.0f}",
            }
        )
    report.sum_up("Nexmark: CPU over DuckDB's", report.column("Ratio"), f"at most {CPU_RATIO}")
    return report
