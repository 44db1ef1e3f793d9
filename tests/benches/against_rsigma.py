"""Sigma's rules for process events, beside rsigma. Each rule must match as often in both."""

import json
import subprocess
from collections import Counter
from typing import IO

from against_duckdb import ratio
from measure import Run, RunError, cpu_s, measure, peak_mib
from paths import CACHE, installed
from processes import PROCESSES
from report import Options, Report

CRATE = "rsigma@0.23.0"
MODES = ["", "--cross-rule-ac", "--bloom-prefilter", "--cross-rule-ac --bloom-prefilter"]
CPU_RATIO = 0.25


def matching(command: list[str], path: list[str]) -> tuple[Run, Counter[str]]:
    """With the matches by the rule's id, which is at that path in each line."""
    matches: Counter[str] = Counter()

    def count(out: IO[bytes]) -> int:
        for found in map(json.loads, out):
            for key in path:
                found = found[key]
            matches[found] += 1
        return matches.total()

    return measure(command, [], count), matches


def compare(options: Options) -> Report:
    if options.sigma is None:
        raise RunError("give `--sigma FOLDER`, with rules/windows/process_creation of github.com/SigmaHQ/sigma")
    report, events, rules = Report(), PROCESSES.file(CACHE, options.scale), CACHE / "sigma.sql"
    converted = subprocess.check_output([options.binary, "sigma", options.sigma, "--stream", "events"])
    rules.write_bytes(converted)
    ours = [str(options.binary), "run", str(rules), "--input", f"events={events}", "--threads", "1"]
    rsigma = str(installed(CRATE, "--locked", "--features", "daachorse-index"))
    plain = [rsigma, "engine", "eval", "-q", "-r", str(options.sigma), "-e", f"@{events}", "--input-format", "json"]
    mode = min(MODES, key=lambda mode: matching([*plain, *mode.split()], ["rule_id"])[0].cpu_s)
    our_runs, their_runs = [], []
    for _ in range(options.repeats):
        theirs, due = matching([*plain, *mode.split()], ["rule_id"])
        run, found = matching(ours, ["labels", "id"])
        report.wrong += [f"the rule {rule} matches another number of events" for rule in (due - found) + (found - due)]
        our_runs.append(run)
        their_runs.append(theirs)
    row = {
        "Rules": f"{converted.count(b'CREATE TRIGGER'):,}",
        "Matches": f"{our_runs[0].count:,}",
        "CPU s": f"{cpu_s(our_runs):.2f}",
        "rsigma CPU s": f"{cpu_s(their_runs):.2f}",
        "Its fastest mode": f"`{mode}`" if mode else "the default",
        "Ratio": report.at_most("sigma: CPU over rsigma's", ratio(our_runs, their_runs), CPU_RATIO),
        "Peak MiB": f"{peak_mib(our_runs):.0f}",
        "rsigma peak MiB": f"{peak_mib(their_runs):.0f}",
    }
    report.rows.append(row)
    report.sum_up("Sigma's process rules: CPU over rsigma's", [row["Ratio"]], f"at most {CPU_RATIO}")
    return report
