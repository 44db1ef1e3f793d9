"""One measurement in an environment that has the Python package. It reads its job as JSON, and prints its readings."""

import json
import sys
import time
from typing import Any

import duckdb

import epzilla


def main() -> None:
    job = json.load(sys.stdin)
    database = duckdb.connect(config={"threads": 1})
    database.execute(f"SET enable_progress_bar = false; {job['view']}")
    table = database.sql("SELECT * FROM trades").to_arrow_table()
    database.execute("DROP VIEW trades")
    database.register("trades", table)
    readings: dict[str, Any] = {}
    if "config" in job:
        producer, started = epzilla.connect(job["config"]).producer(rejects="raise"), time.monotonic()
        producer.send("trades", table)
        readings = {"count": producer.flush().accepted, "seconds": time.monotonic() - started}
    else:
        started = time.process_time()
        count = epzilla.run(job["rules"], {"trades": table}, threads=1, rejects="raise").to_arrow().num_rows
        between = time.process_time()
        due = database.sql(job["query"]).to_arrow_table().num_rows
        readings = {"count": count, "due": due, "ours": between - started, "theirs": time.process_time() - between}
    json.dump(readings, sys.stdout)


if __name__ == "__main__":
    main()
