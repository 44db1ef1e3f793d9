"""What a small change to a query or a file costs."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import payments
from against_duckdb import ratio
from datasets import NEEDLES, cached
from measure import Epzilla
from paths import CACHE
from report import Options, Report
from workload import Workload
from workloads import BY_NAME

MOST = 1.2

Events = list[dict[str, Any]]


def rewritten(plain: Path, name: str, change: Callable[[Events], Events]) -> Path:
    def lines() -> list[str]:
        with plain.open(encoding="utf-8") as events:
            # Numbers keep their spelling, behind a mark that no text has.
            changed = change([json.loads(line, parse_float=lambda text: f"#{text}#") for line in events])
        return [json.dumps(it, separators=(",", ":")).replace('"#', "").replace('#"', "") + "\n" for it in changed]

    return cached(plain.with_name(f"{plain.stem}-{name}.jsonl"), lambda out: out.writelines(lines()))


def with_idle(workload: Workload, count: int) -> Workload:
    """With so many more operators, which no payment reaches."""
    idle = "SELECT card FROM payments WHERE mcc = {} QUALIFY lag(amount) OVER (PARTITION BY card ORDER BY ts) > 5"
    triggers = [*workload.triggers, *map(idle.format, range(count))]
    return replace(workload, name=f"{workload.name}-idle-{count}", triggers=triggers)


def compare(options: Options) -> Report:
    report, travel, text = Report(), payments.BY_NAME["travel"], BY_NAME["text"]
    plain, logs = (it.dataset.file(CACHE, options.scale) for it in (travel, text))
    in_order = rewritten(plain, "sorted", lambda events: sorted(events, key=lambda it: it["ts"]))
    wider = rewritten(plain, "wider", lambda events: [it | {"terminal": f"t{n % 977}"} for n, it in enumerate(events)])
    turned = rewritten(plain, "turned", lambda events: [dict(reversed(it.items())) for it in events])
    regexes = [f"SELECT ts, host, message FROM logs WHERE message ~* '{needle}'" for needle in NEEDLES]
    changes = {
        **{
            f"Operator number {count + 2}, which is idle": (
                (with_idle(travel, count), plain),
                (with_idle(travel, count + 1), plain),
            )
            for count in (0, 3, 31)
        },
        "A field that is not read": ((travel, plain), (travel, wider)),
        "The keys in reverse order": ((travel, plain), (travel, turned)),
        "Up to 5 s of disorder": ((travel, in_order), (travel, plain)),
        "`~*` in place of `contains`, in text": ((text, logs), (replace(text, name="regexes", triggers=regexes), logs)),
    }
    for name, cases in changes.items():
        before, after = (Epzilla.of(options.binary, workload, events) for workload, events in cases)
        pairs = [(before.on_file(1), after.on_file(1)) for _ in range(options.repeats)]
        report.expect(name, pairs[0][1].count, pairs[0][0].count)
        cost = ratio([run for _, run in pairs], [run for run, _ in pairs])
        report.rows.append({"Change": name, "CPU over that before": report.at_most(name, cost, MOST)})
    report.sum_up(
        "CPU after a small change, over that before", report.column("CPU over that before"), f"at most {MOST}"
    )
    return report
