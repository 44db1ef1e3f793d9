"""What the console's questions cost with 20,000 triggers and 1,000,000 alerts."""

import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from cluster import up
from measure import RunError
from paths import CACHE
from report import Measure, Readings

TRIGGERS = 20_000
ALERTS = 1_000_000
STREAM = "CREATE STREAM e (ts TIMESTAMP FORMAT 'epoch_s', list INT, card VARCHAR, WATERMARK FOR ts AS ts);\n"
# Each with what its answer must hold.
QUESTIONS = {
    "The newest 50 alerts": ("alerts?order=newest&limit=50", f"card-{ALERTS - 1}-x"),
    "The chart of all alerts": ("alerts/counts", f'"total":{ALERTS},'),
    "The oldest alert, by its text": ("alerts?order=newest&limit=50&text=card-0-x", "card-0-x"),
    "A page of triggers, by their alerts": ("status?order=alerts&limit=50", f'"trigger_count":{TRIGGERS}'),
    "One trigger's definition": ("definitions?name=watch_7&columns", "list = 7"),
}


def questions(binary: Path) -> Readings:
    with up(binary, CACHE) as system:
        rules, events = system.folder / "rules.sql", system.folder / "e.csv"
        trigger = "CREATE TRIGGER watch_{0} AS SELECT card FROM e WHERE list = {0};\n"
        rules.write_text(STREAM + "".join(map(trigger.format, range(TRIGGERS))))
        rows = (f"{1_770_000_000 + n},{n % TRIGGERS},card-{n}-x\n" for n in range(ALERTS))
        events.write_text("ts,list,card\n" + "".join(rows))
        system.run("apply", rules)
        system.run("send", "e", events)
        system.run("tail", "--from", "now", "--no-follow")
        url, reading_s = system.status()["http"], system.timed("tail", "--no-follow")
        yield Measure("Reading all alerts with `tail`", "s"), reading_s
        for title, (path, expected) in QUESTIONS.items():
            started = time.monotonic()
            with build_opener(ProxyHandler({})).open(f"{url}/v1/{path}") as response:
                answer = response.read().decode()
            yield Measure(f"{title}, over that", "×"), (time.monotonic() - started) / reading_s
            if expected not in answer:
                raise RunError(f"the answer to {path} lacks {expected}")
