"""What is particular to pandas and Polars, on the way in and on the way out."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ._errors import InputError

if TYPE_CHECKING:
    import pandas

# Arrow takes a column of objects as it is if they all have one of these types. It would force others into one.
PLAIN_OBJECTS = {str, bytes, bool, int, float, Decimal, date, dict, list}
# By the kind of a NumPy or pandas type.
EXAMPLES = {"b": False, "i": 0, "u": 0, "f": 0.0, "M": datetime(1970, 1, 1, tzinfo=UTC), "m": timedelta()}
# By the name of an Arrow type. The second is for a column with missing values.
PANDAS_TYPES = {
    "Boolean": ("bool", "boolean"),
    "Int64": ("int64", "Int64"),
    "Float64": ("float64", "float64"),
    "Timestamp": ("datetime64[us, UTC]", "datetime64[us, UTC]"),
    "Duration": ("timedelta64[us]", "timedelta64[us]"),
}


def from_pandas(name: str, frame: Any) -> tuple[object, dict[str, object] | None]:
    """An Arrow table, or else the rows as dicts with an example of one. An index counts if it has names or times."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if levels or (frame.index.names == [None] and frame.index.dtype.kind == "M"):
        frame = frame.reset_index(levels or None)
    frame = frame.set_axis([str(label) for label in frame.columns], axis="columns")
    if not frame.columns.is_unique:
        raise InputError(f"{name} has several columns called {frame.columns[frame.columns.duplicated()][0]!r}")
    if (table := _as_arrow(frame)) is not None:
        return table, None
    return _rows(frame), {label: EXAMPLES.get(kind.kind) for label, kind in frame.dtypes.items()}


def _as_arrow(frame: Any) -> object | None:
    for _, column in frame.items():
        if column.dtype == object:
            types = set(map(type, column.dropna().to_numpy()))
            if len(types) > 1 or not all(it in PLAIN_OBJECTS or it.__name__ == "ndarray" for it in types):
                return None
    try:
        import pyarrow

        table = pyarrow.Table.from_pandas(frame, preserve_index=False)
    except (ImportError, ValueError, TypeError, OverflowError, NotImplementedError):
        return None
    return None if any(isinstance(kind, pyarrow.BaseExtensionType) for kind in table.schema.types) else table


def _rows(frame: Any) -> Iterator[dict[str, object]]:
    # A Series would widen its 32-bit floats, and so add digits to them.
    columns = [it.array if str(it.dtype).lower() in ("float16", "float32") else it for _, it in frame.items()]
    labels = list(frame.columns)
    return (dict(zip(labels, row, strict=True)) for row in zip(*columns, strict=True))


def from_polars(frame: Any) -> object:
    """Without the types that it exports in a way of its own."""
    import polars

    def standard(kind: Any) -> Any:
        if isinstance(kind, polars.Struct):
            return polars.Struct({field.name: standard(field.dtype) for field in kind.fields})
        if isinstance(kind, polars.List | polars.Array):
            return kind if standard(kind.inner) == kind.inner else polars.List(standard(kind.inner))
        return {"Null": polars.String, "Int128": polars.Decimal(38, 0)}.get(str(kind), kind)

    def column(series: Any) -> Any:
        if series.dtype == polars.Object:
            return polars.Series(series.name, [None if it is None else str(it) for it in series], polars.String)
        return series.cast(standard(series.dtype))

    return polars.DataFrame([column(series) for series in frame.iter_columns()])


def to_pandas(columns: list[tuple[str, str]], rows: Sequence[Sequence[object]]) -> "pandas.DataFrame":
    """For an installation without PyArrow. Each column has its name and that of its Arrow type."""
    import pandas

    def series(place: int, kind: str) -> Any:
        values = [row[place] for row in rows]
        return pandas.Series(values, dtype=PANDAS_TYPES.get(kind.partition("(")[0], (None, None))[None in values])

    return pandas.DataFrame({name: series(place, kind) for place, (name, kind) in enumerate(columns)})
