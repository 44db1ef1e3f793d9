"""Runs one DuckDB query on one thread, in a process of its own so that its memory can be measured.

Reads `{"setup": SQL, "query": SQL}` and prints `{"count": ROWS, "cpu_s": SECONDS}`. Only the query is timed.
"""

import json
import sys
import time

import duckdb


def main() -> None:
    job = json.load(sys.stdin)
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET enable_progress_bar = false")
    database.execute(job["setup"])
    started = time.process_time()
    [(count,)] = database.execute(job["query"]).fetchall()
    json.dump({"count": count, "cpu_s": time.process_time() - started}, sys.stdout)


if __name__ == "__main__":
    main()
