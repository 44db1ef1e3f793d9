"""`Engine`."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import epzilla

START = datetime(2026, 3, 1, tzinfo=UTC)
RULES = """
CREATE STREAM orders (ts TIMESTAMP, id BIGINT, state VARCHAR, WATERMARK FOR ts AS ts) WITH (timezone = '+02:00');
CREATE TABLE watched (id BIGINT PRIMARY KEY);
CREATE TRIGGER unpaid AS SELECT o.id FROM orders o WHERE o.state = 'placed' AND NOT EXISTS (
  SELECT 1 FROM orders p WHERE p.id = o.id AND p.state = 'paid' AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '1' MINUTE);
CREATE TRIGGER seen AS SELECT o.id FROM orders o JOIN watched w ON w.id = o.id;
"""


def order(second, id=1, state="placed"):
    return {"ts": START + timedelta(seconds=second), "id": id, "state": state}


@pytest.mark.parametrize("time", [START + timedelta(seconds=61), "2026-03-01T00:01:01Z", datetime(2026, 3, 1, 2, 1, 1)])
def test_a_deadline_fires_when_time_passes_it(time):
    engine = epzilla.Engine(RULES)
    engine.push("orders", order(0))
    engine.advance(datetime(2026, 3, 1, 2, 0, 59), "orders")
    assert engine.take() == []
    engine.advance(time)
    assert [alert.row for alert in engine.take()] == [{"id": 1}]
    assert engine.take() == []


def test_steps_with_saves_between_them_equal_one_run():
    rng = random.Random(2)
    events = [order(second, rng.randrange(20), rng.choice(["placed", "paid"])) for second in range(600)]
    engine, alerts = epzilla.Engine(RULES), []
    for start in range(0, len(events), 50):
        engine.push("orders", events[start])
        engine.push("orders", rng.choice([list, iter, pd.DataFrame])(events[start + 1 : start + 50]))
        alerts += engine.take()
        engine = epzilla.Engine.restore(RULES, engine.save())
    engine.finish()
    assert [*alerts, *engine.take()] == epzilla.run(RULES, {"orders": events, "watched": []}) != []


def test_the_state_that_release_0_2_0_saved():
    """It had the row 2 in its table, and had taken the orders 1 and 2 at the seconds 0 and 10."""
    engine = epzilla.Engine.restore(
        RULES, Path(__file__).with_name("fixtures").joinpath("engine-0.2.0.bin").read_bytes()
    )
    engine.push("orders", order(20, 2, "paid"))
    engine.finish()
    assert [(alert.trigger, alert.row["id"]) for alert in engine.take()] == [("seen", 2), ("unpaid", 1)]


def test_state_of_other_rules_or_with_damage_is_refused():
    state = epzilla.Engine(RULES).save()
    for rules, given in ((RULES.replace("'1' MINUTE", "'2' MINUTE"), state), (RULES, state[:-1])):
        with pytest.raises(epzilla.InputError, match="cannot restore"):
            epzilla.Engine.restore(rules, given)


def test_tables_change_between_events():
    engine = epzilla.Engine(RULES)
    engine.push("watched", [{"id": 1}, {"id": 2}])
    engine.push("orders", order(0, 1))
    engine.execute("DELETE FROM watched WHERE id = 1")
    engine.push("orders", [order(1, 1), order(2, 2)])
    assert [(alert.row["id"], alert.time.second) for alert in engine.take()] == [(1, 0), (2, 2)]


def test_rejects_are_told_once_and_numbered_across_pushes():
    engine = epzilla.Engine(RULES, rejects="raise")
    engine.push("orders", order(10))
    with pytest.raises(epzilla.RejectError, match="record 2"):
        engine.push("orders", [order(0), order(11, state="paid")])
    engine.finish()
    result = engine.take()
    assert (list(result), [reject.line for reject in result.rejects]) == ([], [2])


def test_the_events_before_a_failing_one_are_kept():
    engine = epzilla.Engine(RULES)

    def events():
        yield order(0)
        engine.take()

    with pytest.raises(epzilla.Error, match="called by the data"):
        engine.push("orders", events())
    engine.finish()
    assert len(engine.take()) == 1
