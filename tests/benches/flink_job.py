"""Runs one query on the trades in Flink, with one task slot and on loopback only.

Reads `{"query": SQL, "events": PATH, "folder": PATH}` and prints `{"count": ROWS, "cpu_s": SECONDS}`. Start-up is left
out: the query runs twice on one event first, and the second of those times is subtracted.
"""

import json
import os
import sys
from pathlib import Path

from pyflink.common import Configuration
from pyflink.java_gateway import get_gateway
from pyflink.table import EnvironmentSettings, TableEnvironment

ADDRESSES = [
    "rest.address",
    "rest.bind-address",
    "jobmanager.rpc.address",
    "jobmanager.bind-host",
    "taskmanager.host",
    "taskmanager.bind-host",
]
SETTINGS = dict.fromkeys(ADDRESSES, "127.0.0.1") | {"parallelism.default": "1", "pipeline.object-reuse": "true"}
TRADES = """CREATE TABLE trades (ts BIGINT, sym STRING, trader STRING, price DOUBLE, qty BIGINT,
  rt AS TO_TIMESTAMP_LTZ(ts, 3), WATERMARK FOR rt AS rt) WITH ('connector' = 'filesystem', 'format' = 'json', {})"""
ALERTS = "CREATE TABLE alerts (ts BIGINT) WITH ('connector' = 'filesystem', 'format' = 'csv', {})"


def path_option(path: Path) -> str:
    return "'path' = '{}'".format(str(path).replace("'", "''"))


def jvm_cpu_s() -> float:
    pid = get_gateway().jvm.java.lang.management.ManagementFactory.getRuntimeMXBean().getPid()
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(query: str, events: Path, alerts: Path) -> float:
    configuration = Configuration()
    for key, value in SETTINGS.items():
        configuration.set_string(key, value)
    settings = EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(configuration).build()
    tables = TableEnvironment.create(settings)
    tables.execute_sql(TRADES.format(path_option(events)))
    tables.execute_sql(ALERTS.format(path_option(alerts)))
    before = jvm_cpu_s()
    tables.execute_sql(f"INSERT INTO alerts {query}").wait()
    return jvm_cpu_s() - before


def main() -> None:
    # In any other mode, PyFlink starts a server for Python functions that listens on every address.
    os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
    job = json.load(sys.stdin)
    query, events, folder = job["query"], Path(job["events"]), Path(job["folder"])
    with events.open("rb") as lines:
        (folder / "one.jsonl").write_bytes(lines.readline())
    _, start_up_s = (run(query, folder / "one.jsonl", folder / name) for name in ("cold", "warm"))
    cpu_s = run(query, events, folder / "alerts") - start_up_s
    count = sum(part.read_bytes().count(b"\n") for part in (folder / "alerts").glob("part-*"))
    print(json.dumps({"count": count, "cpu_s": cpu_s}))


if __name__ == "__main__":
    main()
