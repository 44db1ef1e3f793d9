"""Payments as a service logs them, and the questions that a fraud team asks of them."""

import csv
import random
from collections.abc import Iterator
from itertools import accumulate

from datasets import START_MS, Dataset, cached, rfc_3339
from paths import CACHE
from workload import Workload

CARDS = 200_000
SHOPS = 20_000
SPAN_MS = 12 * 86_400_000
DISORDER_MS = 5_000
COUNTRIES = ["DE", "FR", "GB", "US", "NL", "ES", "IT", "PL", "BR", "JP", "NG", "IN"]


def skewed(rng: random.Random, choices: int, count: int) -> list[int]:
    """Zipf's law with the exponent 0.7, in which the rank of a number does not show."""
    numbers = rng.sample(range(choices), choices)
    return rng.choices(numbers, cum_weights=list(accumulate(rank**-0.7 for rank in range(1, choices + 1))), k=count)


def lines(count: int) -> Iterator[str]:
    rng = random.Random(11)
    cards, shops = skewed(rng, CARDS, count), skewed(rng, SHOPS, count)
    for number, (card, shop) in enumerate(zip(cards, shops, strict=True)):
        time = rfc_3339(START_MS + number * SPAN_MS // count - rng.randrange(DISORDER_MS))
        country = rng.choice(COUNTRIES) if rng.random() < 0.05 else COUNTRIES[card % len(COUNTRIES)]
        device = f',"device":"{rng.choice(["ios", "android", "web"])}"' if rng.random() < 0.6 else ""
        yield (
            f'{{"id":"pay_{rng.getrandbits(80):020x}","ts":"{time}","card":"card_{card:06}",'
            f'"amount":{rng.lognormvariate(3.3, 1.1):.2f}{device},'
            f'"merchant":{{"id":"shop_{shop}","country":"{country}","mcc":{5_000 + shop % 900}}}}}\n'
        )


PAYMENTS = Dataset(
    "payments",
    1_000_000,
    {
        "ts": "TIMESTAMP",
        "card": "VARCHAR",
        "amount": "DECIMAL(12,2)",
        "device": "VARCHAR",
        "merchant": "STRUCT(id VARCHAR, country VARCHAR, mcc BIGINT)",
    },
    lines,
    declared="""ts TIMESTAMP, card VARCHAR, amount DECIMAL(12,2), device VARCHAR, shop VARCHAR FROM 'merchant.id',
        country VARCHAR FROM 'merchant.country', mcc BIGINT FROM 'merchant.mcc',
        WATERMARK FOR ts AS ts - INTERVAL '5' SECOND""",
    selected="* EXCLUDE (merchant), merchant.id AS shop, merchant.country AS country, merchant.mcc AS mcc",
)


def holders() -> dict[str, str]:
    rng = random.Random(12)
    rows = ((f"card_{card:06}", rng.choice(COUNTRIES), rng.randrange(200, 2_000)) for card in range(CARDS))
    path = cached(CACHE / "holders.csv", lambda out: csv.writer(out).writerows([("card", "home", "ceiling"), *rows]))
    return {"holders": str(path)}


def last(length: str) -> str:
    return f"(PARTITION BY card ORDER BY ts RANGE BETWEEN INTERVAL {length} PRECEDING AND CURRENT ROW)"


def both(name: str, query: str) -> Workload:
    """For a query that both programs take as it is."""
    return Workload(name, PAYMENTS, [query], [f"SELECT count(*) FROM ({query})"], peak_mib=256)


def windows(minutes: list[int]) -> Workload:
    """A trigger for each length. Its limit grows with the length, so that few payments pass it."""
    sums = [(f"sum(amount) OVER {last(f'{length} MINUTE')}", 1_500 + 10 * length) for length in minutes]
    columns = ", ".join(f"{total} > {limit} AS w{n}" for n, (total, limit) in enumerate(sums))
    counts = " + ".join(f"count(*) FILTER (w{n})" for n in range(len(sums)))
    return Workload(
        f"windows-{len(minutes)}",
        PAYMENTS,
        [f"SELECT ts, card, {total} AS spent FROM payments QUALIFY spent > {limit}" for total, limit in sums],
        [f"SELECT {counts} FROM (SELECT {columns} FROM payments)"],
        peak_mib=256,
    )


WORKLOADS = [
    both(
        "profile",
        f"""SELECT ts, card, amount, count(*) OVER {last("1 HOUR")} AS hourly,
            sum(amount) OVER {last("1 DAY")} AS daily, avg(amount) OVER {last("7 DAY")} AS usual
            FROM payments QUALIFY hourly >= 3 AND daily > 1000 AND amount > 5.00001 * usual""",
    ),
    both(
        "shops",
        f"""SELECT ts, card, count(DISTINCT shop) OVER {last("1 DAY")} AS shops
            FROM payments QUALIFY shops = 10""",
    ),
    both(
        "travel",
        """SELECT ts, card, country, lag(country) OVER w AS before, lag(ts) OVER w AS since FROM payments
           WINDOW w AS (PARTITION BY card ORDER BY ts, amount)
           QUALIFY country <> before AND ts - since < INTERVAL 10 MINUTE""",
    ),
    Workload(
        "crowds",
        PAYMENTS,
        [
            """SELECT shop, window_end, count(DISTINCT card) AS cards FROM TUMBLE(payments, ts, INTERVAL 1 HOUR)
               GROUP BY shop, window_end HAVING cards >= 12"""
        ],
        [
            """SELECT count(*) FROM (FROM payments SELECT shop GROUP BY shop, date_trunc('hour', ts)
               HAVING count(DISTINCT card) >= 12)"""
        ],
    ),
    Workload(
        "hop",
        PAYMENTS,
        [
            """SELECT shop, window_end, sum(amount) AS total FROM HOP(payments, ts, INTERVAL 5 MINUTE, INTERVAL 1 HOUR)
               GROUP BY shop, window_end HAVING total > 1500"""
        ],
        [
            """SELECT count(*) FROM (SELECT shop FROM payments, range(12) r(later)
               GROUP BY shop, epoch_ms(ts) // 300000 + later HAVING sum(amount) > 1500)""",
            """WITH panes AS (
                 SELECT shop, epoch_ms(ts) // 300000 AS pane, sum(amount) AS part FROM payments GROUP BY ALL)
               SELECT count(*) FROM (SELECT shop FROM panes, range(12) r(later)
               GROUP BY shop, pane + later HAVING sum(part) > 1500)""",
        ],
    ),
    Workload(
        "lookup",
        PAYMENTS,
        ["SELECT ts, card, amount, home FROM payments JOIN holders USING (card) WHERE amount > ceiling"],
        ["SELECT count(*) FROM payments JOIN holders USING (card) WHERE amount > ceiling"],
        setup=f"CREATE VIEW holders AS FROM read_csv('{CACHE / 'holders.csv'}')",
        declarations="CREATE TABLE holders (card VARCHAR PRIMARY KEY, home VARCHAR, ceiling BIGINT);",
        tables=holders,
        peak_mib=128,
    ),
    windows(list(range(48, 1_441, 48))),
]
BY_NAME = {workload.name: workload for workload in WORKLOADS}
