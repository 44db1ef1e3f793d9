"""The Python package on an Arrow table: in process against DuckDB, and as a producer against the Rust SDK."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from cluster import up
from datasets import TRADES
from measure import duckdb_view
from paths import BENCHES, CACHE, ROOT, TARGET, python_with
from report import Options, Report
from workloads import BY_NAME

ROWS = 5_000_000


def environment() -> Path:
    python = python_with("python", f"duckdb=={version('duckdb')}")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "pyarrow", ROOT], check=True, stdout=sys.stderr)
    return python


def rust_producer() -> Path:
    build = ["cargo", "build", "--release", "--package", "epzilla-client", "--example", "send_trades"]
    subprocess.run(build, cwd=ROOT, check=True)
    return TARGET / "release/examples/send_trades"


def compare(options: Options) -> Report:
    python, rust, workload, report = environment(), rust_producer(), BY_NAME["sliding"], Report()
    events = TRADES.file(CACHE, options.scale * ROWS / TRADES.events)
    view = duckdb_view("trades", events, TRADES.columns)

    def job(**parts: str) -> Any:
        command, given = [python, BENCHES / "python_job.py"], json.dumps(parts | {"view": view})
        return json.loads(subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout)

    def row(what: str, ours: float, peer: str, theirs: float, ratio: str, target: str) -> None:
        cells = {"What": what, "Python": f"{ours:,.2f}", "Peer": peer, "The peer's": f"{theirs:,.2f}", "Ratio": ratio}
        report.rows.append(cells | {"Target": target})

    query = workload.queries[0].replace("count(*)", "ts, sym, mean", 1)
    runs = [job(rules=str(workload.file()), query=query) for _ in range(options.repeats)]
    report.expect("sliding", runs[0]["count"], runs[0]["due"])
    ours, theirs = (median(run[side] for run in runs) for side in ("ours", "theirs"))
    ratio = report.at_most("sliding on Arrow, over DuckDB", ours / theirs, 0.5)
    row("sliding, CPU s", ours, "DuckDB", theirs, ratio, "at most 0.5")

    rates: dict[str, list[float]] = {"python": [], "rust": []}
    millions = options.scale * ROWS / 1e6
    for side in list(rates) * options.repeats:
        with up(options.binary, CACHE) as system:
            system.run("apply", BY_NAME["filter"].file())
            if side == "python":
                seconds = job(config=str(system.folder))["seconds"]
            else:
                seconds = float(subprocess.check_output([rust, system.folder / "epzilla.toml", events]))
            rates[side].append(millions / seconds)
    ours, theirs = median(rates["python"]), median(rates["rust"])
    ratio = report.at_least("the producer's rate, over the Rust SDK's", ours / theirs, 0.8)
    row("Sending, million events/s", ours, "Rust SDK", theirs, ratio, "at least 0.8")
    return report
