"""Five of the workloads beside Flink."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Epzilla, RunError, cpu_s
from paths import BENCHES, CACHE, python_with
from report import Options, Report
from workloads import WORKLOADS

REQUIREMENT = "apache-flink==2.3.0"
TIMES_LESS = 15
QUERIES = {
    "filter": "SELECT ts FROM trades WHERE qty > 995 AND price > 105",
    "sliding": """SELECT ts FROM (SELECT ts, avg(price) OVER (
        PARTITION BY sym ORDER BY rt RANGE BETWEEN INTERVAL '10' SECOND PRECEDING AND CURRENT ROW) AS mean FROM trades)
        WHERE mean > 120.00001""",
    "join": """SELECT a.ts FROM trades a JOIN trades b
        ON b.trader = a.trader AND b.rt > a.rt AND b.rt <= a.rt + INTERVAL '5' SECOND
        WHERE a.qty > 950 AND b.qty < 50""",
    # Flink has no NOT EXISTS over an interval.
    "absence": """SELECT a.ts FROM (SELECT * FROM trades WHERE qty > 990) a LEFT JOIN trades b
        ON b.trader = a.trader AND b.rt BETWEEN a.rt AND a.rt + INTERVAL '10' SECOND AND b.ts > a.ts
        WHERE b.ts IS NULL""",
    "pattern": """SELECT started FROM trades MATCH_RECOGNIZE (
        PARTITION BY sym ORDER BY rt
        MEASURES A.ts AS started, LAST(B.price) AS bottom, D.ts AS ended
        AFTER MATCH SKIP PAST LAST ROW
        PATTERN (A B+ C+ D)
        DEFINE B AS B.price < COALESCE(LAST(B.price, 1), A.price),
               C AS C.price > COALESCE(LAST(C.price, 1), LAST(B.price)),
               D AS D.price <= LAST(C.price))""",
}


def run_flink(python: Path, query: str, events: Path) -> tuple[int, float]:
    """Its rows and its CPU seconds."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        job = json.dumps({"query": query, "events": str(events), "folder": folder})
        command = [str(python), "-B", str(BENCHES / "flink_job.py")]
        done = subprocess.run(command, input=job, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RunError(f"Flink ended with status {done.returncode}:\n{done.stderr[-4_000:]}")
    answer = json.loads(done.stdout.splitlines()[-1])
    return answer["count"], answer["cpu_s"]


def compare(options: Options) -> Report:
    if shutil.which("java") is None:
        raise RunError("Flink needs Java 17 or later: install the package `default-jre-headless`")
    report, python = Report(), python_with("flink", REQUIREMENT)
    for workload in (workload for workload in options.chosen(WORKLOADS) if workload.name in QUERIES):
        print(f"  {workload.name}", file=sys.stderr)
        name, events = workload.name, workload.dataset.file(CACHE, options.scale)
        count, flink_s = run_flink(python, QUERIES[name], events)
        ours = [Epzilla.of(options.binary, workload, events).on_file(threads=1) for _ in range(options.repeats)]
        report.expect(f"{name} in Flink", count, ours[0].count)
        times = report.at_least(f"{name}: Flink's CPU over ours", flink_s / cpu_s(ours), TIMES_LESS, ".0f")
        report.rows.append(
            {"Workload": name, "CPU s": f"{cpu_s(ours):.2f}", "Flink CPU s": f"{flink_s:.1f}", "Times less": times}
        )
    return report
