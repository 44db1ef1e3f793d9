"""The memory that a key takes, and that many windows over one history take."""

from collections.abc import Iterator

import payments
from datasets import START_MS
from measure import Epzilla, count_lines, measure
from paths import CACHE
from report import Options, Report

KEYS = 10_000_000
KEY_BYTES = 120
LENGTHS = list(range(441, 1_441))
TIMES_THE_LONGEST = 5

STREAM = "CREATE STREAM s (ts TIMESTAMP FORMAT 'epoch_ms', k VARCHAR, n BIGINT, WATERMARK FOR ts AS ts);"
BY_KEY = "PARTITION BY k ORDER BY ts"
# None gives an alert. Each has its share of the keys, and whether the target is for it.
QUERIES = {
    "`lag`": (f"SELECT k FROM s QUALIFY lag(n) OVER ({BY_KEY}) > n", 1, True),
    "a count over a day": (
        f"SELECT k FROM s QUALIFY count(*) OVER ({BY_KEY} RANGE INTERVAL 1 DAY PRECEDING) > 1",
        1,
        True,
    ),
    "a fixed window": (
        "SELECT k FROM TUMBLE(s, ts, INTERVAL 1 DAY) GROUP BY k, window_end HAVING count(*) > 1",
        0.2,
        False,
    ),
    "a join": (
        "SELECT a.k FROM s a JOIN s b ON b.k = a.k AND b.ts > a.ts AND b.ts < a.ts + INTERVAL 1 DAY",
        0.2,
        False,
    ),
}


def strangers(count: int) -> Iterator[bytes]:
    """Events a millisecond apart, each with a key of its own."""
    for first in range(0, count, 10_000):
        numbers = range(first, min(count, first + 10_000))
        yield b"".join(b'{"ts":%d,"k":"card_%09d","n":%d}\n' % (START_MS + n, n, n % 1_000) for n in numbers)


def compare(options: Options) -> Report:
    report, rules, judged = Report(), CACHE / "keys.sql", []
    command = [str(options.binary), "run", str(rules), "--input", "s=-", "--threads", "1"]
    for name, (query, share, has_target) in QUERIES.items():
        rules.write_text(f"{STREAM} CREATE TRIGGER t AS {query};")
        keys = max(1, round(KEYS * share * options.scale))
        few, many = (measure(command, strangers(count), count_lines) for count in (1, keys))
        report.expect(name, many.count, 0)
        size, what = (many.peak_mib - few.peak_mib) * 2**20 / keys, f"Peak bytes for each of {keys:,} keys of {name}"
        cell = report.judge(what, f"{size:.0f}", size < KEY_BYTES or not has_target, f"under {KEY_BYTES}")
        judged += [cell] * has_target
        report.rows.append({"Measure": what, "Result": cell})
    report.sum_up("Bytes for a key with one row, in `lag` or a count", judged, f"under {KEY_BYTES}")

    events = payments.PAYMENTS.file(CACHE, options.scale)
    longest, every = (
        Epzilla.of(options.binary, payments.windows(it), events).on_file(1) for it in (LENGTHS[-1:], LENGTHS)
    )
    what = f"Peak memory of {len(LENGTHS):,} lengths of window, over the longest alone"
    cell = report.at_most(what, every.peak_mib / longest.peak_mib, TIMES_THE_LONGEST)
    report.rows.append({"Measure": what, "Result": cell})
    report.sum_up(what, [cell], f"at most {TIMES_THE_LONGEST}")
    return report
