"""`run` and what goes with it."""

import doctest
import json
import pickle
import random
import signal
import threading
import warnings
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import epzilla

START = datetime(2026, 3, 1, tzinfo=UTC)
STREAM = "CREATE STREAM pays (ts TIMESTAMP, card VARCHAR, amount BIGINT, WATERMARK FOR ts AS ts);"
SPENT = """CREATE TRIGGER spent WITH (severity = 'high') AS
    SELECT card, sum(amount) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '1' MINUTE PRECEDING) AS total
    FROM pays QUALIFY total > 100;"""


def pays(*seconds):
    return [{"ts": START + timedelta(seconds=second), "card": "a", "amount": 60} for second in seconds]


def test_the_examples_in_the_docstrings():
    for module in (epzilla, epzilla._engine):
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed


def test_any_kind_of_input_gives_the_alerts_of_the_command(root, tmp_path, printed_ids):
    rules, events = root / "examples/card-fraud", root / "examples/card-fraud/payments.jsonl"
    expected = printed_ids("run", rules, "--input", f"payments={events}")
    dicts = [json.loads(line) for line in events.read_text().splitlines()]
    pq.write_table(pa.Table.from_pylist(dicts), tmp_path / "all.parquet")
    frame = pd.DataFrame(dicts).assign(ts=lambda it: pd.to_datetime(it.ts))
    for data in (events, str(tmp_path / "all.parquet"), dicts, frame, pl.DataFrame(dicts), [frame[:4], frame[4:]]):
        for given in (rules, str(rules / "rules.sql"), (rules / "rules.sql").read_text()):
            assert [alert.id for alert in epzilla.run(given, {"payments": data})] == expected != []


def test_an_alert_has_its_parts():
    (alert,) = epzilla.run([STREAM, SPENT], {"pays": pays(0, 30, 200)})
    assert (alert.trigger, alert.time) == ("spent", START + timedelta(seconds=30))
    assert (alert.row, alert.labels, len(alert.id)) == ({"card": "a", "total": 120}, {"severity": "high"}, 32)


def test_an_inferred_stream_has_the_delay_that_its_data_needs():
    seconds = list(range(0, 300_000, 30))
    random.Random(1).shuffle(seconds)
    frame = pd.DataFrame(pays(*seconds)).assign(updated_at=START)
    result = epzilla.run(SPENT, {"pays": frame})
    assert len(result) == len(seconds) - 1
    assert epzilla.run([result.declarations, SPENT], {"pays": frame}) == result
    assert epzilla.infer("pays", frame) == result.declarations


@pytest.mark.parametrize("spell", [datetime.isoformat, datetime.timestamp, lambda it: int(it.timestamp() * 1000)])
def test_times_in_text_or_numbers_are_found(spell):
    rows = [row | {"ts": spell(row["ts"])} for row in pays(30, 0)]
    for data in (rows, pd.DataFrame(rows)):
        assert [alert.time for alert in epzilla.run(SPENT, {"pays": data})] == [START + timedelta(seconds=30)]


def test_a_row_without_its_time_is_a_reject():
    with pytest.warns(epzilla.RejectWarning, match="pays, record 1"):
        assert len(epzilla.run(SPENT, {"pays": pd.DataFrame([{"card": "a", "amount": 1}, *pays(0, 1)])})) == 1


@pytest.mark.parametrize("options", ["", "WITH (state_ttl = '1 day')"])
@pytest.mark.parametrize(
    "query",
    [
        "pays p JOIN cards c ON c.card = p.card",
        "pays p LEFT JOIN cards c ON c.card = p.card WHERE c.card = 'a'",
        "pays p WHERE card IN (SELECT card FROM cards)",
    ],
)
def test_an_input_that_is_looked_up_is_inferred_as_a_table(query, options):
    rules, cards = f"CREATE TRIGGER t {options} AS SELECT p.ts FROM {query}", [{"card": card} for card in "abc"]
    expected = [START, START + timedelta(seconds=1)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        for more in ({}, {"opened": datetime(2020, 1, 1)}):
            result = epzilla.run(rules, {"cards": [card | more for card in cards], "pays": pays(0, 1)})
            assert [alert.time for alert in result] == expected
    assert sum("cards has a time column, but is read as a table" in str(it.message) for it in caught) == 1


def test_inputs_without_a_time_are_streams_where_triggers_start_from_them():
    rules = "".join(f"CREATE TRIGGER of_{name} AS SELECT * FROM {name};" for name in ("a", "b", "pays"))
    result = epzilla.run(rules, {"a": [{"x": 1}], "b": [{"y": 2}], "pays": pays(0)})
    assert result.counts == {"of_a": 1, "of_b": 1, "of_pays": 1}


def test_the_time_column_among_several():
    frame = pd.DataFrame(pays(30, 0, 10)).assign(signup=[START + timedelta(days=n) for n in range(3)])
    assert "WATERMARK FOR ts" in epzilla.run(SPENT, {"pays": frame}).declarations
    rarely = pd.DataFrame({"refunded": [START, None, None], "ts": [START.isoformat()] * 3})
    assert "WATERMARK FOR ts" in epzilla.infer("pays", rarely)


def test_several_inputs_of_a_stream_are_inferred_together(tmp_path):
    frames = [pd.DataFrame(pays(1, 2)), pd.DataFrame(pays(4000, 3)).assign(amount=60.5)]
    for nth, frame in enumerate(frames):
        frame.to_csv(tmp_path / f"{nth}.csv", index=False)
    for data in (frames, sorted(tmp_path.iterdir())):
        assert [alert.row["total"] for alert in epzilla.run(SPENT, {"pays": data})] == [120, 180.5]


def test_two_queries_of_one_database():
    with duckdb.connect() as database:
        inputs = {"s": database.sql("SELECT range AS n FROM range(9)"), "t": database.sql("SELECT 7 AS n")}
        assert [it.row for it in epzilla.run("SELECT n FROM s JOIN t USING (n)", inputs)] == [{"n": 7}]


def test_a_mistake_carries_the_diagnostic_of_the_command(tmp_path, command):
    rules = tmp_path / "rules.sql"
    rules.write_text(STREAM + "\nCREATE TRIGGER t AS SELECT amont FROM pays;")
    for call in (lambda: epzilla.check(rules), lambda: epzilla.run(rules, {}), lambda: epzilla.Engine(rules)):
        with pytest.raises(epzilla.RuleError, match="amount") as raised:
            call()
        assert command("check", rules).stderr.startswith(f"{raised.value}\n")


@pytest.mark.parametrize(
    ("rules", "inputs", "error", "words"),
    [
        ("rulez.sql", {}, epzilla.RuleError, "cannot read the rules in rulez.sql"),
        (STREAM + SPENT, {"pay": pays(0)}, epzilla.InputError, "did you mean pays"),
        (STREAM + SPENT, {"pays": "nowhere.csv"}, FileNotFoundError, "nowhere.csv"),
        (STREAM + SPENT, {"pays": pd.DataFrame(pays(0)).drop(columns="card")}, epzilla.InputError, "no column 'card'"),
        (STREAM + SPENT, {"pays": {"ts": [START]}}, TypeError, "not dict"),
        (STREAM + SPENT, {"pays": [*pays(0), 7]}, TypeError, "record 2: expected a dict, not int"),
        (STREAM + SPENT, pd.DataFrame(pays(0)), TypeError, "inputs must be a dict"),
        (SPENT, {"pays": pd.DataFrame([[1, 2]], columns=["a", "a"])}, epzilla.InputError, "several columns called 'a'"),
        (SPENT, {"pays": pd.Series([1])}, TypeError, "not Series"),
        (SPENT, {"pays": []}, epzilla.InputError, "no columns"),
    ],
)
def test_what_cannot_be_used_is_named(rules, inputs, error, words):
    with pytest.raises(error, match=words):
        epzilla.run(rules, inputs)


def test_rejects_warn_each_time_or_raise():
    rules, inputs = STREAM + SPENT, {"pays": pd.DataFrame(pays(100, 0, 101))}
    with pytest.warns(epzilla.RejectWarning, match="pass sort=True") as caught:
        results = [epzilla.run(rules, inputs) for _ in range(2)]
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert [(it.reason, it.name, it.line) for it in results[0].rejects] == [("late", "pays", 2)]
    with pytest.raises(epzilla.RejectError) as raised:
        epzilla.run(rules, inputs, rejects="raise")
    assert raised.value.result == results[0]
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert epzilla.run(rules, inputs, sort=True, rejects="raise").rejects == []


def test_tables_have_the_types_of_the_query_even_when_empty():
    query = """SELECT amount, amount > 0 AS is_set, amount / 8.0::DOUBLE AS ratio, amount::DECIMAL(9,2) AS exact,
               ts::DATE AS day, ts - ts AS span, ARRAY[card] AS cards, ts AS alert_time FROM pays"""
    full, empty = (epzilla.run(STREAM + query, {"pays": rows}) for rows in ([*pays(0), {"ts": START}], []))
    utc = "timestamp[us, tz=UTC]"
    types = ["int64", "bool", "double", "decimal128(9, 2)", "date32[day]", "duration[us]"]
    types += ["large_list<item: large_string>", utc, utc, "large_string"]
    assert [str(it) for it in full.to_arrow().schema.types] == types
    assert empty.to_arrow().schema == full.to_arrow().schema
    expected = [it.row | {"alert_time_": it.time, "alert_id": it.id} for it in full]
    assert full.to_arrow().to_pylist() == full.to_polars().to_dicts() == expected
    assert [str(it) for it in full.to_pandas().dtypes[:3]] == ["Int64", "boolean", "float64"]


def test_computed_decimals_keep_their_digits():
    result = epzilla.run("SELECT x / 4 AS y FROM s", {"s": [{"x": Decimal("1.10")}, {"x": Decimal("4000")}]})
    assert result.to_arrow()["y"].to_pylist() == [Decimal("0.275"), Decimal(1000)]


def test_a_result_is_a_sequence_that_shows_itself():
    rules = STREAM + SPENT + "CREATE TRIGGER each AS SELECT card FROM pays;"
    result = epzilla.run(rules, {"pays": [row | {"card": "<b>\u202e"} for row in pays(*range(2000))]})
    assert result.counts == {"spent": 1999, "each": 2000}
    assert [result[-1], *result[:4:2]] == [list(result)[place] for place in (-1, 0, 2)]
    page = result._repr_html_()
    assert "<td>&lt;b&gt;\\u202e</td>" in page and "and 1,990 more" in page
    assert repr(result).startswith("<Result: 3,999 alerts from 2 of 2 triggers, 0 rejects")
    assert len(result.to_pandas("EACH")) == len(result["each"]) == 2000
    with pytest.raises(ValueError, match="name one trigger"):
        result.to_arrow()


def test_check_explain_and_why():
    inputs = {"pays": pd.DataFrame(pays(0, 30, 200))}
    assert epzilla.check(SPENT, inputs) == ["spent"]
    assert "card" in epzilla.explain(STREAM + SPENT)
    result = epzilla.run(SPENT, inputs)
    behind = result.why(result[0])
    assert "record 1" in behind and "record 2" in behind and "record 3" not in behind
    assert epzilla.why(SPENT, {"pays": iter(pays(0, 30, 200))}, "spent", id=result[0].id[:8]).count("record") == 2
    assert "record 3" in result.why("spent", key={"card": "a"}, at=START + timedelta(seconds=200))


def endless():
    batch = pa.RecordBatch.from_pylist(pays(0) * 1000)
    return pa.RecordBatchReader.from_batches(batch.schema, iter(lambda: batch, None))


@pytest.mark.parametrize("threads", [1, 2])
def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(threads):
    """Only native code runs, so neither would happen by itself."""
    table = pa.concat_tables([pa.Table.from_pylist(pays(0) * 100_000)] * 100_000)
    running = threading.Event()
    interrupter = threading.Thread(target=lambda: running.wait() and signal.raise_signal(signal.SIGINT))
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        rules = STREAM + "SELECT * FROM pays WHERE amount < 0"
        epzilla.run(rules, {"pays": table}, threads=threads, progress=lambda *_: running.set())
    interrupter.join()


def test_progress_is_shown_and_then_cleared(capsys, monkeypatch):
    class Enough(Exception):
        pass

    def show(line, text, original=epzilla._progress.Line.show):
        original(line, text)
        if text:
            raise Enough

    monkeypatch.setattr(epzilla._progress.Line, "show", show)
    with pytest.raises(Enough):
        epzilla.run(STREAM + "SELECT * FROM pays WHERE amount < 0", {"pays": endless()}, progress=True)
    _, shown, cleared, _ = capsys.readouterr().err.split("\r")
    assert shown.startswith("0 alerts") and cleared == " " * len(shown)


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "frames"])
def test_a_list_of_inputs_has_the_columns_of_all(kind, tmp_path):
    first = {"ts": START, "card": "a", "code": 1, "fee": None, "tip": 2}
    second = {"ts": START + timedelta(seconds=1), "shop": "x", "code": "b7", "fee": 3, "tip": None}
    data = [pd.DataFrame([first]), pd.DataFrame([second])]
    if kind != "frames":
        options = {"json": {"orient": "records", "lines": True, "date_format": "iso"}}.get(kind, {"index": False})
        for nth, frame in enumerate(data):
            typed = frame.astype({"fee": "Int64", "tip": "Int64"})
            getattr(typed, f"to_{kind}")(tmp_path / f"{nth}.{kind}", **options)
        data = sorted(tmp_path.iterdir())
    result = epzilla.run("SELECT * FROM s", {"s": data})
    assert [it.row for it in result] == [first | {"code": "1", "shop": None}, second | {"card": None}]
    assert "sparse" in result.declarations and "sparse" not in epzilla.infer("s", data[:1] * 2)
    table = epzilla.infer("t", data, table=True)
    joined = epzilla.run([table, "SELECT shop FROM e JOIN t USING (code)"], {"e": [{"code": "b7"}], "t": data})
    assert [it.row for it in joined] == [{"shop": "x"}]


def test_files_may_spell_a_header_differently(tmp_path):
    (tmp_path / "a.csv").write_text("Unit Price,n\n1,2\n")
    (tmp_path / "b.csv").write_text("unit_price,N\n1.5,3\n")
    result = epzilla.run("SELECT * FROM s", {"s": sorted(tmp_path.iterdir())})
    assert [it.row for it in result] == [{"unit_price": 1, "n": 2}, {"unit_price": 1.5, "n": 3}]


def test_a_generator_of_frames_is_one_input():
    rows = pays(*range(0, 210, 30))

    def frames():
        yield pd.DataFrame(rows[:2])
        yield pd.DataFrame(rows[:0])
        yield rows[2]
        yield pl.LazyFrame(rows[3:4])
        yield pa.RecordBatch.from_pylist(rows[4:5])
        yield pd.DataFrame(rows[5:], dtype=object)

    expected = epzilla.run([STREAM, SPENT], {"pays": rows})
    assert [it.row["total"] for it in expected] == [120, 180, 180, 180, 180, 180]
    for rules in ([STREAM, SPENT], SPENT):
        assert epzilla.run(rules, {"pays": frames()}) == expected
    engine = epzilla.Engine([STREAM, SPENT])
    engine.push("pays", frames())
    engine.finish()
    assert engine.take() == expected
    with pytest.warns(epzilla.RejectWarning):
        late = epzilla.run([STREAM, SPENT], {"pays": (pd.DataFrame(pays(*it)) for it in [(5, 6), (7, 0)])})
    assert [it.line for it in late.rejects] == [4]


def test_a_result_can_be_pickled(monkeypatch):
    rules = STREAM + SPENT + "CREATE TRIGGER none AS SELECT ts FROM pays WHERE amount < 0;"
    rules += "CREATE TRIGGER each AS SELECT amount::DECIMAL(9,2) AS exact, ARRAY[card] AS cards FROM pays;"
    with pytest.raises(epzilla.RejectError) as raised:
        epzilla.run(rules, {"pays": pays(100, 0, 101)}, rejects="raise")
    result, pickled = raised.value.result, pickle.dumps(raised.value)
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickled).result))
    assert loaded == result and loaded.counts == {"spent": 1, "none": 0, "each": 3}
    assert loaded.rejects == result.rejects and [it.line for it in loaded.rejects] == [2]
    assert all(loaded.to_arrow(name) == result.to_arrow(name) for name in result.counts)
    assert (repr(loaded), loaded._repr_html_()) == (repr(result), result._repr_html_())
    with pytest.raises(epzilla.Error, match="cannot read its inputs again"):
        loaded.why(loaded[0])
    assert "CREATE STREAM pays" in pickle.loads(pickle.dumps(epzilla.run(SPENT, {"pays": pays(0)}))).declarations
    monkeypatch.setattr(epzilla._result.native, "VERSION", "9.9.9")
    with pytest.raises(epzilla.InputError, match="was pickled by epzilla"):
        pickle.loads(pickled)


def test_why_looks_for_signals_also_after_it_has_sorted():
    """A handler runs only when the native code looks for signals, or else once it has returned."""
    rules = STREAM + SPENT
    times = pd.date_range(START, periods=1_500_000, freq="s")[::-1]
    inputs, looks = {"pays": pa.table(pd.DataFrame({"ts": times, "card": "a", "amount": 1}))}, []
    before = signal.signal(signal.SIGVTALRM, lambda *_: looks.append(True))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
    try:
        epzilla.why(rules, inputs, "spent", key="a", sort=True)
        assert len(looks) > 5
        left = [len(looks) // 3]

        def interrupt(*_):
            left[0] -= 1
            if not left[0]:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
                raise KeyboardInterrupt

        signal.signal(signal.SIGVTALRM, interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
        with pytest.raises(KeyboardInterrupt):
            epzilla.why(rules, inputs, "spent", key="a", sort=True)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
