"""Requests with one event each, beside requests that do nothing."""

import re
import shutil
import subprocess
from statistics import median

from cluster import up
from load import apply
from measure import RunError
from paths import CACHE
from report import Options, Report

CONNECTIONS = 64
SECONDS = 5
SHARE = 0.333
POST = """wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = '{"ts":1770000000000,"n":1,"k":2,"v":0.5}'
"""


def load(url: str, *flags: str) -> tuple[int, float]:
    """The answers, and how many came in a second."""
    command = ["wrk", "--threads=1", f"--connections={CONNECTIONS}", f"--duration={SECONDS}", *flags, url]
    told = subprocess.check_output(command, text=True)
    figures = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", told, re.DOTALL)
    if figures is None or "Non-2xx" in told or "Socket errors" in told:
        raise RunError(f"some requests have failed:\n{told}")
    return int(figures[1]), float(figures[2])


def compare(options: Options) -> Report:
    if shutil.which("wrk") is None:
        raise RunError("the load comes from `wrk`: install the package of that name")
    report = Report()
    with up(options.binary, CACHE, "--ha") as system:
        apply(system, "CREATE TRIGGER rare AS SELECT n FROM flow WHERE v > 1;")
        script = system.folder / "post.lua"
        script.write_text(POST)
        url = next(member["http"] for member in system.status()["members"] if member.get("http"))
        pairs = [
            (load(f"{url}/healthz")[1], load(f"{url}/v1/streams/flow/events", f"--script={script}"))
            for _ in range(options.repeats)
        ]
        [stored], answered = [it["events"] for it in system.status()["streams"]], sum(it[0] for _, it in pairs)
        # Those that were under way when the load ended are stored too.
        if not answered <= stored <= answered + CONNECTIONS * options.repeats:
            report.wrong.append(f"{answered:,} events were acknowledged, and {stored:,} are stored")
    what = f"POSTs of one event on {CONNECTIONS} connections, over requests for `/healthz`"
    cell = report.at_least(what, median(posts / idle for idle, (_, posts) in pairs), SHARE)
    rates = median(posts for _, (_, posts) in pairs), median(idle for idle, _ in pairs)
    report.rows.append({"POSTs a second": f"{rates[0]:,.0f}", "`/healthz` a second": f"{rates[1]:,.0f}", "Ratio": cell})
    report.sum_up(what, [cell], "at least a third")
    return report
