"""The client, against real processes."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import urllib.request
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import islice

import pandas as pd
import pyarrow as pa
import pytest

import epzilla

START = datetime(2026, 3, 1, tzinfo=UTC)
STREAM = """CREATE STREAM pays (ts TIMESTAMP FORMAT 'epoch_ms', card VARCHAR, unit_price DECIMAL(9,2),
    WATERMARK FOR ts AS ts) WITH (idle_timeout = 'never');"""


def big(limit):
    query = f"SELECT card, unit_price FROM pays WHERE unit_price > {limit}"
    return f"CREATE TRIGGER big WITH (severity = 'high') AS {query};"


def pay(second, price=20):
    return {"ts": START + timedelta(seconds=second, microseconds=1), "card": f"c{second}", "unit_price": price}


def test_live_alerts_equal_those_of_a_run(system):
    frame = pd.DataFrame([pay(n, n / 4) for n in range(100)]).rename(columns={"unit_price": "Unit Price"})
    applied = system.apply([STREAM, big(10)])
    assert [(it.name, it.effect) for it in applied.definitions] == [("pays", "created"), ("big", "created")]
    assert system.send("pays", frame).accepted == 100
    alerts = list(system.subscribe("big", start="oldest", follow=False))
    assert alerts == epzilla.run([STREAM, big(10)], {"pays": frame}) != []
    assert list(system.subscribe(start=alerts[9].cursor, follow=False)) == alerts[10:]
    assert list(system.search(labels={"severity": "high"})) == alerts[::-1]
    assert "c41" in system.why(alerts[0])
    assert system.query("SELECT card FROM pays", since=START + timedelta(seconds=98)).to_arrow()[
        "card"
    ].to_pylist() == [
        "c98",
        "c99",
    ]
    assert system.query("SELECT ts FROM pays WHERE unit_price < 0").to_arrow()["ts"].type == pa.timestamp("us", "UTC")
    tried = system.query(big(24.5))
    assert tried.to_pandas().alert_change.value_counts().to_dict() == {"lost": 58, "kept": 1}


def test_a_subscription_goes_on_after_a_timeout_and_from_its_cursor(system):
    system.apply([STREAM, big(10)])
    alerts = system.subscribe()
    with pytest.raises(TimeoutError):
        alerts.next(timeout=0.01)
    system.send("pays", [pay(0), pay(1), pay(2)])
    assert next(alerts).row["card"] == "c0"
    with epzilla.connect(system.config.parent) as other:
        assert [it.row["card"] for it in other.subscribe(start=alerts.cursor, follow=False)] == ["c1", "c2"]


def test_decide_history_rollback_and_status(system):
    system.apply([STREAM, big(10)])
    assert [it.row["unit_price"] for it in system.decide("pays", pay(0, 10.01)).alerts] == [Decimal("10.01")]
    trial = system.apply(big(15), dry_run=True)
    system.apply(big(30))
    with pytest.raises(epzilla.ChangedError):
        system.apply(big(15), if_unchanged=trial.fingerprint)
    assert system.decide("pays", pay(0)).alerts == []
    assert "30" in system.history("big")[0].changes[0].diff
    system.rollback("big")
    with system.producer() as producer:
        assert len(producer.decide("pays", pay(0)).alerts) == producer.taken == 1
    assert len(list(system.subscribe(start="oldest", follow=False))) == 1
    assert {member["role"] for member in system.status()["members"]} >= {"dispatcher", "node"}
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{system.url}/healthz") as answer:
        assert answer.status == 200


def test_tables_and_deadlines(system):
    rules = """CREATE TABLE watched (card VARCHAR PRIMARY KEY, note VARCHAR);
        CREATE TRIGGER hourly AS SELECT count(*) AS n FROM pays p JOIN watched w ON w.card = p.card
        GROUP BY date_trunc('hour', p.ts);"""
    with pytest.warns(epzilla.EpzillaWarning, match="idle_timeout"):
        system.apply([STREAM, rules])
    with system.producer() as producer:
        producer.send("watched", pa.table({"card": ["c0", "c1", "c2"], "note": ["", "", ""]}))
        producer.delete("watched", pd.DataFrame({"card": ["c1"]}))
        assert producer.send("pays", (pay(n) for n in range(3))) == 7
    system.advance(START + timedelta(hours=2))
    assert [alert.row for alert in system.subscribe(start="oldest", follow=False)] == [{"n": 2}]


def test_mistakes_and_rejects_are_told(system):
    with pytest.raises(epzilla.RuleError, match="did you mean"):
        system.apply([STREAM, big(10).replace("card", "cart")])
    system.apply([STREAM, big(10)])
    with pytest.warns(epzilla.EpzillaWarning, match="there is no trigger bigg now"):
        system.subscribe("bigg")
    with pytest.raises(epzilla.InvalidError, match="pays"):
        system.send("pay", pay(0))
    with pytest.raises(epzilla.InputError, match="unit_price"):
        system.send("pays", pd.DataFrame([pay(0)]).drop(columns="unit_price"))
    with pytest.warns(epzilla.RejectWarning, match=r"event 2 \(malformed\)"):
        receipt = system.send("pays", [pay(0), {"ts": "soon"}])
    assert (receipt.accepted, receipt.rejected) == (1, 1)
    assert [(it.reason, it.name) for it in system.rejects(start="oldest", follow=False)] == [("malformed", "pays")]


UNFLUSHED = """
import itertools, multiprocessing, sys, threading
import epzilla

def send(events):
    global producer
    producer = epzilla.connect(sys.argv[1]).producer()
    producer.send("pays", events)

events = [{"ts": 0, "unit_price": 11}] * 9000
"""


@pytest.mark.parametrize(
    "script",
    [
        "send(events)",
        "worker = multiprocessing.get_context('fork').Process(target=send, args=[events]); worker.start()",
        """
sent = threading.Event()
endless = itertools.chain(events, iter(lambda: sent.set() or threading.Event().wait(), 0))
threading.Thread(target=send, args=[endless], daemon=True).start()
sent.wait()""",
    ],
    ids=["main", "worker", "daemon"],
)
def test_a_process_that_ends_without_a_flush_loses_nothing(system, script):
    system.apply([STREAM, big(10)])
    subprocess.run([sys.executable, "-c", UNFLUSHED + script, system.config], check=True)
    assert len(list(system.subscribe(start="oldest", follow=False))) == 9000


def test_a_missing_object_is_no_renamed_field(system):
    rows = [{"m": {"a": 1, "b": {"c": "x"}}}, {"m": {"a": 2, "b": None}}]
    system.apply([epzilla.infer("s", rows), "CREATE TRIGGER t AS SELECT * FROM s;"])
    assert [system.send("s", row).warnings for row in rows] == [[], []]


def test_a_generator_may_use_the_client_that_sends_it(system):
    system.apply([STREAM, big(10), "CREATE STREAM copies (card VARCHAR);"])
    alerts = system.subscribe()
    system.send("pays", [pay(0), pay(1)])
    assert system.send("copies", (alert.row for alert in islice(alerts, 2))).accepted == 2


def test_ctrl_c_ends_a_wait_and_the_subscription_goes_on(system):
    system.apply([STREAM, big(10)])
    alerts = system.subscribe()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        next(alerts)
    system.send("pays", pay(0))
    assert next(alerts).row["card"] == "c0"


def test_asyncio(system):
    async def main():
        async with await epzilla.connect_async(system.config) as client:
            await client.apply([STREAM, big(10)])
            alerts = await client.subscribe()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(alerts), 0.01)
            waiting = asyncio.ensure_future(anext(alerts))
            decisions = await asyncio.gather(*(client.decide("pays", pay(0, price)) for price in range(20)))
            assert [len(it.alerts) for it in decisions] == [0] * 11 + [1] * 9
            async with client.producer() as producer:
                await producer.send("pays", pa.Table.from_pylist([pay(n) for n in range(20_000)]))
            got = [await waiting, *[await anext(alerts) for _ in range(19_999)]]
            # Another task ends a reader that is waiting.
            waiting = asyncio.ensure_future(anext(alerts, None))
            await asyncio.sleep(0)
            await alerts.stop_at_now()
            assert await waiting is None
            return got

    assert [alert.row["card"] for alert in asyncio.run(main())] == [f"c{n}" for n in range(20_000)]


def test_nothing_is_lost_or_repeated_when_the_leaders_die():
    with epzilla.local(ha=True) as system:
        system.apply([STREAM, big(10)])
        alerts = system.subscribe()
        with system.producer() as producer:
            for nth, role in enumerate(["dispatcher", "accumulator", "node"]):
                leader = next(it for it in system.status()["members"] if it["role"] == role and it["leader"])
                producer.send("pays", pd.DataFrame([pay(n) for n in range(nth * 10_000, (nth + 1) * 10_000)]))
                os.kill(leader["pid"], signal.SIGKILL)
        alerts.stop_at_now()
        assert [alert.row["card"] for alert in alerts] == [f"c{n}" for n in range(30_000)]


def test_a_stopped_system_is_unavailable_and_resumes_from_its_folder(tmp_path):
    with epzilla.local(dir=tmp_path) as system:
        system.apply([STREAM, big(10)])
        producer = epzilla.connect(tmp_path, patience=1).producer()
        producer.send("pays", pay(0))
        producer.flush()
    with pytest.raises(epzilla.UnavailableError):
        producer.send("pays", pay(1))
        producer.flush()
    with epzilla.local(dir=tmp_path) as system:
        if producer.taken < 2:
            producer.send("pays", pay(1))
        while True:
            try:
                producer.flush()
                break
            except epzilla.UnavailableError:
                continue
        assert [it.row["card"] for it in system.subscribe(start="oldest", follow=False)] == ["c0", "c1"]


@pytest.mark.skipif(sys.platform != "linux", reason="waits on a pidfd")
def test_a_private_system_ends_with_a_process_that_is_killed(tmp_path):
    import select

    script = "import epzilla, sys; s = epzilla.local(dir=sys.argv[1]); print(flush=True); input()"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "run"], **options) as owner:
        owner.stdout.readline()
        members = [os.pidfd_open(it["pid"]) for it in epzilla.connect(tmp_path / "run").status()["members"]]
        owner.kill()
    for member in members:
        assert select.select([member], [], [], 60)[0]
        os.close(member)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_connects_again(system):
    system.apply([STREAM, big(10)])
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(epzilla.Error, match="connect again"):
                system.status()
            os._exit(epzilla.connect(system.config).send("pays", pay(0)).accepted + 6)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_layout_takes_datetimes_whole_as_a_run_does(system):
    rules = """CREATE STREAM s (at TIMESTAMP FORMAT '%d/%m/%y %H:%M', day DATE FORMAT '%d.%m.%Y')
        WITH (timezone = 'Europe/Berlin'); CREATE TRIGGER t AS SELECT * FROM s;"""
    system.apply(rules)
    repeated_hour, day = datetime(2026, 10, 25, 0, 30, 1, 5, tzinfo=UTC), START.date()
    inputs = [
        [{"at": repeated_hour, "day": day}, {"at": "01/03/26 01:00", "day": "01.03.2026"}, {"at": day, "day": START}],
        pd.DataFrame({"at": [datetime(1950, 3, 1, 1)], "day": [datetime(2026, 3, 1, 0, 30)]}),
    ]
    assert [system.send("s", data).accepted for data in inputs] == [3, 1]
    times = [repeated_hour, START, START - timedelta(hours=1), START.replace(year=1950)]
    expected = [{"at": time, "day": day} for time in times]
    assert [it.row for it in system.subscribe(start="oldest", follow=False)] == expected
    assert [it.row for data in inputs for it in epzilla.run(rules, {"s": data})] == expected
    assert [it.row for it in system.decide("s", inputs[0][0]).alerts] == expected[:1]
    with pytest.raises(epzilla.RejectError, match="does not fit FORMAT"):
        system.send("s", {"at": START.isoformat()}, rejects="raise")


def test_a_producer_takes_several_frames(system):
    system.apply([STREAM, big(10)])
    frames = [pd.DataFrame([pay(n), pay(n + 1)]) for n in (0, 2, 4)]
    assert [system.send("pays", data).accepted for data in (iter(frames[:2]), frames[2:])] == [4, 2]
    assert [it.row["card"] for it in system.subscribe(start="oldest", follow=False)] == [f"c{n}" for n in range(6)]


def test_a_producer_reads_files_as_a_run_does(system, tmp_path):
    rules = """CREATE STREAM s (ts TIMESTAMP FORMAT '%d.%m.%Y %H:%M', price DECIMAL(9,2) FROM 'Unit Price',
        note VARCHAR, twice AS price * 2, WATERMARK FOR ts AS ts)
        WITH (decimal_separator = ',', timezone = '+01:00', idle_timeout = 'never');
        CREATE STREAM j (who VARCHAR FROM 'a.b', skus VARCHAR[] FROM 'lines[0].skus', x DOUBLE, took INTERVAL);
        CREATE STREAM named (note VARCHAR, file VARCHAR METADATA FROM 'filename');
        CREATE STREAM each (skus VARCHAR[] FROM 'lines[*].sku');
        CREATE TABLE t (note VARCHAR, PRIMARY KEY (note));
        CREATE TRIGGER of_s AS SELECT * FROM s; CREATE TRIGGER of_j AS SELECT * FROM j;"""
    system.apply(rules)
    one, other, bad, nested = (tmp_path / name for name in ("1.csv", "2.csv", "bad.csv", "j.json"))
    header = "ts;Unit Price;note\n"
    one.write_text(header + "01.03.2026 01:00;1,125;a\n01.03.2026 01:02;1.000,5;c\n")
    other.write_text(header + "01.03.2026 01:01;;b\n")
    bad.write_text(header + "01.03.2026 01:00;1;a\n" * 50_000 + "01.03.2026 01:00;much;a\n")
    nested.write_text('[{"a": {"b": "ann"}, "lines": [{"skus": ["p", "q"]}], "x": 0.1, "took": "1 month"}]')
    with system.producer() as producer:
        with pytest.raises(epzilla.InputError, match=r"bad\.csv:50002.*much"):
            producer.send("s", bad)
        with pytest.raises(epzilla.InputError, match="file is a file's metadata"):
            producer.send("named", one)
        with pytest.raises(epzilla.InputError, match=r"skus has \[\*\] in its path"):
            producer.send("each", nested)
        with pytest.raises(FileNotFoundError):
            producer.send("s", tmp_path / "none.csv")
        assert producer.send("s", [one, str(other)]) == 3
        assert (producer.send("j", nested), producer.send("t", one), producer.delete("t", other)) == (4, 6, 7)
    alerts = list(system.subscribe("of_s", start="oldest", follow=False))
    assert [(it.time.minute, it.row["price"]) for it in alerts] == [(0, Decimal("1.13")), (1, None), (2, 1000.5)]
    result = epzilla.run(rules, {"s": [one, other], "j": nested})
    assert alerts == result["of_s"]
    (alert,) = system.subscribe("of_j", start="oldest", follow=False)
    assert alert.row == result["of_j"][0].row == {"who": "ann", "skus": ["p", "q"], "x": 0.1, "took": timedelta(30)}
