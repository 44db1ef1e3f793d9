"""What the values of DataFrames, Arrow tables and dicts mean."""

import dataclasses
import enum
import ipaddress
import math
import random
import sys
import uuid
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import epzilla

NOON = datetime(2026, 7, 1, 12, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


def objects(rows):
    """A frame that goes row by row."""
    return pd.DataFrame(rows, dtype=object).assign(**{"": uuid.UUID(int=0)})


AS_EACH = [pa.Table.from_pylist, pd.DataFrame, pl.DataFrame, objects, list, iter]


def read(data, columns=None, options=""):
    declared = f"CREATE STREAM s ({columns}) {options};" if columns else ""
    return [alert.row for alert in epzilla.run(declared + "SELECT * FROM s", {"s": data})]


@pytest.mark.parametrize("make", AS_EACH)
def test_every_type_comes_back_as_it_went_in(make):
    row = {
        "ts": NOON,
        "yes": True,
        "count": 2**62 + 1,
        "ratio": 0.1,
        "amount": Decimal("12345678901234567.89"),
        "code": "007",
        "Unit Price": "é\n'\"",
        "day": date(2026, 2, 28),
        "took": -timedelta(days=1, microseconds=1),
        "tags": ["a", None],
        "grid": [[1], []],
    }
    (got,) = read(make([row]))
    assert got == row
    assert [type(value) for value in got.values()] == [type(value) for value in row.values()]


@pytest.mark.parametrize("make", AS_EACH)
def test_nan_and_none_are_null(make):
    rows = [
        {"x": 1.0, "name": "a"},
        {"x": math.nan, "name": None},
        {"x": None, "name": "c"},
        {"x": math.inf, "name": ""},
    ]
    assert read(make(rows)) == [rows[0], {"x": None, "name": None}, *rows[2:]]
    assert [it.row["x"] for it in epzilla.run("SELECT x FROM s WHERE x > 100", {"s": make(rows)})] == [math.inf]


def test_the_missing_values_of_pandas_are_null():
    frame = pd.DataFrame({"n": pd.array([1, None], "Int64"), "whole": [2, np.nan], "at": pd.to_datetime([NOON, None])})
    expected = [{"n": 1, "whole": 2, "at": NOON}, {"n": None, "whole": None, "at": None}]
    for data in (frame, frame.to_dict("records"), [row for _, row in frame.iterrows()], frame.itertuples(index=False)):
        assert read(data, 'n BIGINT, whole BIGINT, "at" TIMESTAMP') == expected


@pytest.mark.parametrize("make", AS_EACH)
def test_a_time_without_a_zone_is_in_that_of_its_stream(make):
    naive, aware = [{"ts": datetime(2026, 7, 1, 14)}], [{"ts": NOON.astimezone(ZoneInfo("Asia/Tokyo"))}]
    assert read(make(naive)) == [{"ts": NOON + timedelta(hours=2)}]
    for rows in (naive, aware):
        for column in ("ts TIMESTAMP", "ts TIMESTAMP FORMAT '%d/%m/%Y'", "ts TIMESTAMP FORMAT 'epoch_ms'"):
            assert read(make(rows), column, "WITH (timezone = 'Europe/Berlin')") == [{"ts": NOON}]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_of_any_unit_before_1970(unit):
    then = datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)
    assert read(pa.table({"ts": pa.array([then], pa.timestamp(unit, "UTC"))})) == [{"ts": then}]


def test_categoricals_are_their_values():
    kinds = ["b", None, "a", "b"]
    for frame in (
        pd.DataFrame({"kind": pd.Categorical(kinds)}),
        pl.DataFrame({"kind": kinds}, schema={"kind": pl.Categorical}),
        pl.DataFrame({"kind": kinds}, schema={"kind": pl.Enum(["a", "b"])}).lazy(),
        pa.table({"kind": pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4], kinds)}),
    ):
        assert [row["kind"] for row in read(frame)] == kinds
    assert read(pd.DataFrame({"kind": pd.Categorical([None])}), "kind VARCHAR") == [{"kind": None}]


def test_a_float_is_the_digits_that_it_shows():
    frame = pd.DataFrame({"single": np.array([0.1], "float32"), "amount": [2.675]})
    for data in (frame, [{"single": np.float32(0.1), "amount": np.float64(2.675)}]):
        assert read(data, "single DOUBLE, amount DECIMAL(5,2)") == [{"single": 0.1, "amount": Decimal("2.68")}]


@pytest.mark.parametrize("make", AS_EACH)
def test_nested_columns(make):
    rows = [{"shop": {"name": "a", "geo": {"lat": 1.5}}, "lines": [{"sku": "x"}]}, {"shop": None, "lines": []}]
    assert read(make(rows)) == [
        {"shop_name": "a", "shop_geo_lat": 1.5, "lines": ['{"sku":"x"}']},
        {"shop_name": None, "shop_geo_lat": None, "lines": []},
    ]
    columns = "lat DOUBLE FROM 'shop.geo.lat', skus VARCHAR ARRAY FROM 'lines[*].sku'"
    assert read(make(rows), columns)[0] == {"lat": 1.5, "skus": ["x"]}
    assert read(pd.json_normalize(rows), "lat DOUBLE FROM 'shop.geo.lat'") == [{"lat": 1.5}, {"lat": None}]


def test_slices_and_chunks_keep_their_rows():
    rows = [{"n": n, "text": "x" * (n % 30), "in": {"list": [n] * (n % 3)}} for n in range(9000)]
    expected = [{"n": it["n"], "text": it["text"], "in_list": it["in"]["list"]} for it in rows[5:8500]]
    table = pa.Table.from_pylist(rows)
    assert read(pa.concat_tables([table.slice(5, 10), table.slice(15, 8485)])) == expected
    assert read(pl.DataFrame(rows)[5:8500]) == expected
    assert read(table.slice(5, 8495).to_reader(777)) == expected


def test_an_index_counts_if_it_has_a_name_or_holds_times():
    frame = pd.DataFrame({"x": [1]}, index=pd.DatetimeIndex([NOON]))
    assert read(frame) == [{"index": NOON, "x": 1}]
    assert read(frame.rename_axis("ts")) == [{"ts": NOON, "x": 1}]
    assert read(pd.DataFrame({0: [1, 2]}).iloc[::-1]) == [{"0": 2}, {"0": 1}]
    assert read(pd.DataFrame({"k": ["a"]}).set_index("k", drop=False)) == [{"k": "a"}]


def test_pandas_needs_no_pyarrow(monkeypatch):
    columns = {"ts": [NOON, NOON], "Unit Price": np.array([0.1, np.nan], "float32"), "none": np.nan}
    frame = pd.DataFrame(columns | {"n": pd.array([2**60 + 1, None], "Int64")})
    declared = "CREATE STREAM s (unit_price DOUBLE, n BIGINT);"

    def frames():
        cases = [("", frame), ("", frame[:0]), (declared, frame)]
        return [epzilla.run(rules + "SELECT * FROM s", {"s": data}).to_pandas().iloc[:, :-1] for rules, data in cases]

    expected = frames()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for got, wanted in zip(frames(), expected, strict=True):
        pd.testing.assert_frame_equal(got, wanted)
    with pytest.raises(epzilla.InputError, match="no column 'n'"):
        read(frame.drop(columns="n"), "n BIGINT")


@pytest.mark.parametrize("make", AS_EACH)
def test_an_id_that_has_become_a_float_is_still_its_digits(make):
    assert read(make([{"id": 17.0}, {"id": None}]), "id VARCHAR") == [{"id": "17"}, {"id": None}]


@pytest.mark.parametrize("make", AS_EACH)
def test_a_nested_field_is_not_mistaken_for_a_column_of_a_like_name(make):
    rows = [{"m": {"a": 1}, "m_a": 7, "x.y": {"z": 2}}]
    assert read(make(rows)) == [{"m_a_2": 1, "m_a": 7, "x.y_z": 2}]


@pytest.mark.parametrize("make", [objects, pd.DataFrame, list])
def test_times_of_several_kinds_in_one_column(make):
    given = [date(2026, 7, 1), datetime(2026, 7, 1, 14), 5_000_000_000, NOON, None]
    midnight, early = NOON - timedelta(hours=14), datetime.fromtimestamp(5_000_000, UTC)
    rows = read(make([{"ts": it} for it in given]), "ts TIMESTAMP FORMAT 'epoch_ms'", "WITH (timezone = '+02:00')")
    assert [row["ts"] for row in rows] == [midnight, NOON, early, NOON, None]


def test_the_types_that_only_polars_has():
    key = uuid.UUID(int=7)
    frame = pl.DataFrame([{"none": None, "tags": [], "in": {"none": None}}])
    frame = frame.with_columns(pl.Series("wide", [5], pl.Int128), pl.Series("key", [key], pl.Object))
    assert read(frame) == [{"none": None, "tags": [], "in_none": None, "wide": 5, "key": str(key)}]


def test_an_inferred_type_takes_all_its_values():
    wide = Decimal("20000000000.5")
    table = pa.table({"hash": pa.array([2**64 - 1], pa.uint64()), "wide": pa.array([wide], pa.decimal128(38, 18))})
    assert read(table) == read(table.to_pylist()) == [{"hash": 2**64 - 1, "wide": wide}]


def test_a_column_of_mixed_objects_costs_only_its_bad_rows():
    with pytest.warns(epzilla.RejectWarning, match="record 3: column `n`: 'many'"):
        assert read(pd.DataFrame({"n": [1, "2", "many"]}), "n BIGINT") == [{"n": 1}, {"n": 2}]


def test_other_objects():
    class Level(enum.Enum):
        HIGH = "high"

    @dataclasses.dataclass
    class Event:
        value: object

    key = uuid.UUID(int=7)
    for value, expected in [
        (Level.HIGH, "high"),
        (key, str(key)),
        (ipaddress.ip_address("::1"), "::1"),
        (np.int8(3), 3),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.datetime64("2026-07-01T12:00:00.000000001"), NOON),
        (np.array([1, 2]), [1, 2]),
        ((1, 2.5), [1.0, 2.5]),
        (b"\xff\x00", "ff00"),
        (time(8, 30), "08:30:00"),
        (10**30, str(10**30)),
        (Decimal("NaN"), None),
    ]:
        for event in ({"value": value}, Event(value), namedtuple("Event", "value")(value)):
            assert read([event]) == [{"value": expected}]
    assert read(pd.DataFrame({"key": [key]})) == [{"key": str(key)}]


def test_a_record_that_holds_itself_is_refused():
    event = {}
    event["self"] = event
    with pytest.raises(ValueError, match="nested deeper") as raised:
        read([{"a": 1}, event])
    assert raised.value.__notes__ == ["in s, record 2"]


VALUES = [
    [0, 1, -7, 1772352000, 2**63 - 1],
    [0.0, 1.0, 12.5, -2.675, 1e20, 1772352000.25, math.inf],
    [Decimal("1.00"), Decimal("-12.35"), Decimal("99999.99")],
    [True, False],
    ["", " 12 ", "1,234", "yes", "NA", "2026-03-01 08:00", "10.0.0.1", "5 minutes", "[1]", "Dec 31 23:59:50"],
    [NOON, datetime(1, 1, 1, tzinfo=UTC)],
    [datetime(2026, 10, 25, 2, 30), datetime(2026, 3, 29, 2, 30)],
    [date(2026, 3, 1)],
    [timedelta(seconds=90), timedelta(days=-2, microseconds=5)],
    [[1, None], []],
    [["1", "a"], ["2"]],
]
TYPES = ["BOOLEAN", "BIGINT", "DOUBLE", "DECIMAL", "DECIMAL(5,1)", "VARCHAR", "TIMESTAMP", "DATE", "INTERVAL", "INET"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", ["", "WITH (timezone = 'Europe/Berlin', nullstr = 'NA')", "WITH (nullstr = '-7')"])
@pytest.mark.parametrize("declared", [*TYPES, "BIGINT ARRAY", "VARCHAR ARRAY", "BIGINT NOT NULL"])
def test_arrow_and_dicts_get_the_same_verdicts(declared, options):
    """A batch is converted directly unless some value is in doubt, so each value is tried alone and among others."""
    rules, rng = f"CREATE STREAM s (x {declared}) {options}; SELECT x FROM s", random.Random(1)
    for values in VALUES:
        for chosen in [*([value] for value in values), rng.choices([*values, None], k=12)]:
            rows = [{"x": value} for value in chosen]
            direct, through_json = (epzilla.run(rules, {"s": data}) for data in (pa.Table.from_pylist(rows), rows))
            assert repr(list(direct)) == repr(list(through_json)), chosen
            assert direct.rejects == through_json.rejects, chosen


@pytest.mark.parametrize("key", [uuid.UUID(int=2**127 + 10), uuid.UUID(bytes=b"sixteen letters!")])
def test_an_arrow_uuid_has_its_dashes_at_any_depth(key):
    keys, text = pa.array([key.bytes, None], pa.uuid()), str(key)
    table = pa.table(
        {
            "id": keys,
            "of": pa.StructArray.from_arrays([keys], ["id"]),
            "ids": pa.ListArray.from_arrays([0, 1, 2], keys),
            "named": pa.MapArray.from_arrays([0, 1, 1], pa.array(["k"]), keys[:1]),
        }
    )
    assert read(table) == [
        {"id": text, "of_id": text, "ids": [text], "named": f'{{"k":"{text}"}}'},
        {"id": None, "of_id": None, "ids": [None], "named": "{}"},
    ]
    for columns in ("id VARCHAR, o VARCHAR FROM 'of.id'", "id VARCHAR, o VARCHAR FROM 'named.k'"):
        assert read(table, columns) == [{"id": text, "o": text}, {"id": None, "o": None}]
