"""From the many things that a caller may pass to the few that the native half takes."""

import dataclasses
import enum
import math
import numbers
import os
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from . import _frames
from ._records import Alert


class ArrowData(Protocol):
    """A table or DataFrame of pandas, Polars, PyArrow, DuckDB or any other library with Arrow's PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyData(Protocol):
    """A `polars.LazyFrame`."""

    def collect(self) -> Any: ...


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


PathLike: TypeAlias = str | os.PathLike[str]
Rules: TypeAlias = PathLike | Sequence[PathLike]
"""SQL text, the path of a file or folder, or a list of those."""
Event: TypeAlias = Mapping[str, Any] | Dataclass
Events: TypeAlias = ArrowData | LazyData | Iterable[Any]
"""A DataFrame, an Arrow table, or an iterable of those or of dicts. Dataclasses, named tuples and Pydantic models
count as dicts."""
Data: TypeAlias = PathLike | Events
Moment: TypeAlias = datetime | date | str | timedelta
"""A text is in ISO 8601, and a `timedelta` is so long before now."""
Key: TypeAlias = Mapping[str, Any] | str | int

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class Sources(NamedTuple):
    paths: list[PathLike]
    texts: list[str]


def sources(rules: Rules) -> Sources:
    found = Sources([], [])
    for each in [rules] if isinstance(rules, str | os.PathLike) else rules:
        if isinstance(each, str) and not _names_a_path(each):
            found.texts.append(each)
        else:
            found.paths.append(Path(each).expanduser())
    return found


def _names_a_path(text: str) -> bool:
    """No statement is a single word, so a mistyped path is reported as a missing file."""
    # `Path.exists` fails on a text that is too long for a name.
    exists = os.path.exists(text)  # noqa: PTH110
    return "\n" not in text and (exists or text.lower().endswith(".sql") or len(text.split()) == 1)


class Input(NamedTuple):
    name: str
    path: PathLike | None
    data: object
    """It has `__arrow_c_stream__`, or gives records."""
    rows: int | None
    pattern: dict[str, object] | None = None
    """If the records are the rows of a table: one that has its columns, and shows their types."""


def inputs(given: Mapping[str, Data] | None) -> list[Input]:
    """A list of files or tables is as many inputs of one stream."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError("inputs must be a dict from the names of streams and tables to their data: {'payments': frame}")
    found = []
    for name, data in (given or {}).items():
        several = isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_whole, data))
        found += [one_input(name, each) for each in (data if several and isinstance(data, Iterable) else [data])]
    return found


def _is_whole(data: object) -> bool:
    is_table = hasattr(data, "__arrow_c_stream__") and not _is_instance(data, "pandas", "Series")
    is_frame = _is_instance(data, "pandas", "DataFrame") or _is_instance(data, "polars", "LazyFrame")
    return is_table or is_frame or isinstance(data, str | os.PathLike)


def one_input(name: str, data: Any) -> Input:
    if isinstance(data, str | os.PathLike):
        return Input(name, Path(data).expanduser(), None, None)
    if _is_instance(data, "pandas", "DataFrame"):
        converted, pattern = _frames.from_pandas(name, data)
        return Input(name, None, converted, len(data), pattern)
    if _is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is_instance(data, "polars", "DataFrame"):
        data = _frames.from_polars(data)
    is_column = _is_instance(data, "pandas", "Series") or _is_instance(data, "polars", "Series")
    if is_column or isinstance(data, Mapping | bytes) or not (_is_whole(data) or isinstance(data, Iterable)):
        kinds = "a DataFrame, an Arrow table, a path, or an iterable of dicts or DataFrames"
        raise TypeError(f"the data of {name} must be {kinds}, not {type(data).__name__}")
    # Others would run a query to tell their length.
    knows_length = type(data).__module__.partition(".")[0] in ("builtins", "polars", "pyarrow")
    return Input(name, None, data, len(data) if knows_length and hasattr(data, "__len__") else None)


def paths(data: Any) -> list[PathLike]:
    """Empty unless it is a path, or a list of nothing else."""
    given = data if isinstance(data, list | tuple) else [data]
    return [Path(it).expanduser() for it in given] if all(isinstance(it, str | os.PathLike) for it in given) else []


def table_among_records(name: str, item: object) -> Input | None:
    """For the native half: an iterable may give DataFrames and tables in place of records."""
    return one_input(name, item) if _is_whole(item) and not isinstance(item, str | os.PathLike) else None


def event(name: str, given: object) -> Input:
    return Input(name, None, (given,), 1)


def events(name: str, data: Any) -> Input:
    """As `one_input`, but it may also be one event."""
    is_one = isinstance(data, Mapping) or _as_dict(data) is not None
    return event(name, data) if is_one else one_input(name, data)


def _is_instance(value: object, module: str, name: str) -> bool:
    """Nobody has one of a library that has not been imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _as_dict(value: Any) -> dict[Any, Any] | None:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping) or _is_instance(value, "pandas", "Series"):
        return dict(value)
    for method in ("_asdict", "model_dump"):
        if hasattr(type(value), method):
            return dict(getattr(value, method)())
    return None


def plain(value: Any) -> object:
    """For the native half: a value of a built-in type in place of one that it does not know."""
    if (members := _as_dict(value)) is not None:
        return members
    if _is_instance(value, "numpy", "generic") or _is_instance(value, "numpy", "ndarray"):
        if value.dtype.kind in "mM":
            value = value.astype(f"{value.dtype.kind}8[us]")
        return float(str(value)) if value.dtype.kind == "f" and value.ndim == 0 else value.tolist()
    match value:
        case _ if "pandas" in sys.modules and value is sys.modules["pandas"].NA:
            return None
        case enum.Enum():
            return value.value
        case Decimal():
            return math.nan if value.is_nan() else float(value)
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return float(value)
        case bytearray() | memoryview():
            return bytes(value)
        case Sequence() | Set() if not isinstance(value, str):
            return list(value)
        case _:
            return "".join(str(value))


def as_datetime(time: Moment) -> datetime:
    if isinstance(time, datetime):
        return time
    if isinstance(time, timedelta):
        return datetime.now(UTC) - time
    if isinstance(time, str | date):
        return datetime.fromisoformat(str(time))
    raise TypeError(f"a time must be a datetime or a text such as '2026-03-01T08:00:00Z', not {type(time).__name__}")


def micros(time: Moment) -> int:
    """Since 1970. A time without a zone is in UTC."""
    time = as_datetime(time)
    return ((time.replace(tzinfo=UTC) if time.utcoffset() is None else time) - EPOCH) // MICROSECOND


def micros_if(time: Moment | None) -> int | None:
    return None if time is None else micros(time)


def names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Question(NamedTuple):
    trigger: str
    id: str | None
    keys: list[str]
    at: int | None
    within: int | None


def question(
    about: Alert | str, id: str | None, key: Key | None, at: Moment | None, within: timedelta | None
) -> Question:
    trigger, id = (about.trigger, about.id) if isinstance(about, Alert) else (about, id)
    if (id is None) == (key is None and at is None):
        raise ValueError("ask about an alert or an id, or else about a key or a time")
    keys = [f"{name}={value}" for name, value in key.items()] if isinstance(key, Mapping) else [str(key)]
    span = None if within is None else abs(within) // MICROSECOND
    return Question(trigger, id, [] if key is None else keys, micros_if(at), span)
