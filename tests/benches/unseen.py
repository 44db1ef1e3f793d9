"""Workloads that show whether speed carries over. Measure them, but never profile them or tune for them."""

import json
import random
from collections.abc import Iterator

from datasets import START_MS, Dataset, rfc_3339
from workload import Workload

TRUCKS = 30_000


def lines(count: int) -> Iterator[str]:
    """Reports from trucks, ten to a tenth of a second, written by two versions of their software."""
    rng = random.Random(21)
    for number in range(count):
        truck = min(rng.randrange(TRUCKS), rng.randrange(TRUCKS))
        report = {
            "time": rfc_3339(START_MS + number // 10 * 100 - 1_000 * (truck % 3)).replace("Z", "+00:00"),
            "truck": truck,
            "depot": f"{['north', 'south', 'harbour', 'airport'][truck % 4]}-{truck % 150}",
            "position": {"lat": round(48 + rng.random() * 4, 6), "lon": round(7 + rng.random() * 6, 6)},
            "speed": round(max(0, rng.gauss(60, 25)), 1),
            "engine": {"celsius": rng.randrange(70, 110), "codes": rng.sample(["P0128", "P0300"], rng.random() < 0.1)},
            "door": "open" if rng.random() < 0.02 else "closed",
        }
        if truck % 5 == 0:
            report = {"version": 2} | dict(sorted(report.items()))
        yield json.dumps(report) + "\n"


REPORTS = Dataset(
    "reports",
    1_000_000,
    {
        "time": "TIMESTAMP",
        "truck": "BIGINT",
        "depot": "VARCHAR",
        "speed": "DOUBLE",
        "engine": "STRUCT(celsius BIGINT)",
        "door": "VARCHAR",
    },
    lines,
    declared="""ts TIMESTAMP FROM 'time', truck BIGINT, depot VARCHAR, speed DOUBLE,
        celsius BIGINT FROM 'engine.celsius', door VARCHAR, WATERMARK FOR ts AS ts - INTERVAL '3' SECOND""",
    selected="time AS ts, truck, depot, speed, engine.celsius AS celsius, door",
)


def both(name: str, query: str) -> Workload:
    return Workload(name, REPORTS, [query], [f"SELECT count(*) FROM ({query})"], peak_mib=256)


WORKLOADS = [
    both(
        "overheating",
        """SELECT ts, truck, min(celsius) OVER w AS least, count(*) OVER w AS seen FROM reports
           WINDOW w AS (PARTITION BY truck ORDER BY ts RANGE BETWEEN INTERVAL 15 MINUTE PRECEDING AND CURRENT ROW)
           QUALIFY least > 95 AND seen > 3""",
    ),
    both(
        "outliers",
        """SELECT ts, depot, speed, avg(speed) OVER w AS mean, stddev(speed) OVER w AS spread FROM reports
           WINDOW w AS (PARTITION BY depot ORDER BY ts RANGE BETWEEN INTERVAL 5 MINUTE PRECEDING AND CURRENT ROW)
           QUALIFY speed > mean + 3 * spread""",
    ),
    both(
        "depots",
        """SELECT depot, date_trunc('minute', ts) AS minute, max(speed) AS top, avg(celsius) AS warmth FROM reports
           GROUP BY depot, date_trunc('minute', ts) HAVING top > 130""",
    ),
    both(
        "doors",
        """SELECT a.truck, a.ts, b.speed FROM reports a JOIN reports b
           ON b.truck = a.truck AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL 2 MINUTE
           WHERE a.door = 'open' AND b.speed > 50""",
    ),
    both("speeding", "SELECT ts, truck, speed FROM reports WHERE speed * 0.621 > 75 AND depot LIKE 'harbour%'"),
]
