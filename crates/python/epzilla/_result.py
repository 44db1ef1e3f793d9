"""The alerts and rejects of a run, of an engine's steps, or of a query."""

import difflib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self, overload

from _epzilla import native

from . import _display, _frames, _inputs
from ._errors import Error, InputError
from ._inputs import Key, Moment
from ._records import Alert, Reject, Report

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_AT_ONCE = 1024


class _RejectLines(list[str]):
    """The rejects of a result that has been pickled. It gives them as `native.Found` does."""

    def reject_count(self) -> int:
        return len(self)

    def rejects(self, most: int) -> list[str]:
        return self[:most]


class Result(Sequence[Alert]):
    """Alerts, in the order in which the command prints them.

    They become Python objects only as they are read, so `to_arrow` and its relatives are much quicker for many.
    """

    def __init__(
        self,
        found: native.Found,
        declarations: str = "",
        answer: Callable[[_inputs.Question], Report] | None = None,
    ) -> None:
        self._found = found
        self._rejects: native.Found | _RejectLines = found
        self._answer = answer
        self.declarations = Report(declarations)
        """The `CREATE` statements that were inferred from the data. Apply them with the rules to deploy those."""

    def __getstate__(self) -> tuple[str, bytes, list[str], str]:
        """The inputs stay behind, so the result that is loaded has no `why`."""
        rejects = self._rejects.rejects(self._rejects.reject_count())
        return native.VERSION, native.pickle_alerts(self._found), rejects, str(self.declarations)

    def __setstate__(self, state: tuple[str, bytes, list[str], str]) -> None:
        if state[0] != native.VERSION:
            raise InputError(f"this result was pickled by epzilla {state[0]}, and this is {native.VERSION}")
        _, alerts, rejects, declarations = state
        Result.__init__(self, native.unpickle_alerts(alerts), declarations)
        self._rejects = _RejectLines(rejects)

    def __copy__(self) -> Self:
        """It never changes."""
        return self

    def __len__(self) -> int:
        return len(self._found)

    @overload
    def __getitem__(self, index: int) -> Alert: ...
    @overload
    def __getitem__(self, index: slice | str) -> list[Alert]: ...
    def __getitem__(self, index: int | slice | str) -> Alert | list[Alert]:
        """A trigger's name gives its alerts."""
        if isinstance(index, str):
            return self._found.alerts(self._found.places(self._named(index), len(self)))
        if isinstance(index, slice):
            return self._found.alerts(range(len(self))[index])
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no alert {index} among {len(self)}")
        return self._found.alerts([index % len(self)])[0]

    def __iter__(self) -> Iterator[Alert]:
        for start in range(0, len(self), _AT_ONCE):
            yield from self[start : start + _AT_ONCE]

    def __eq__(self, other: object) -> bool:
        """It equals a list of the same alerts."""
        return list(self) == list(other) if isinstance(other, Result | list) else NotImplemented

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of alerts of each trigger."""
        return dict(self._found.counts())

    @cached_property
    def rejects(self) -> list[Reject]:
        """The records that could not be read or were late, and the rows on which a trigger failed."""
        return [Reject._of(line) for line in self._rejects.rejects(self._rejects.reject_count())]

    def to_arrow(self, trigger: str | None = None) -> "pyarrow.Table":
        """The alerts of one trigger: its columns, then `alert_time` and `alert_id`.

        The name may be left out if there is only one trigger.
        """
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self._found.table(self._named(trigger))).read_all()

    def to_polars(self, trigger: str | None = None) -> "polars.DataFrame":
        """As `to_arrow`."""
        import polars

        return polars.DataFrame(self._found.table(self._named(trigger)))

    def to_pandas(self, trigger: str | None = None) -> "pandas.DataFrame":
        """As `to_arrow`. Whole numbers and booleans get a nullable type where some are missing."""
        import pandas

        if importlib.util.find_spec("pyarrow") is None:
            name = self._named(trigger)
            alerts = self._found.alerts(self._found.places(name, len(self)))
            rows = [[*it.row.values(), it.time, it.id, *filter(None, [it.change])] for it in alerts]
            return _frames.to_pandas(self._found.table(name).columns(), rows)
        table = self.to_arrow(trigger)
        frame: pandas.DataFrame = table.to_pandas()
        nullable = {"int64": pandas.Int64Dtype(), "bool": pandas.BooleanDtype()}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count and str(column.type) in nullable:
                frame[name] = column.to_pandas(types_mapper=lambda kind: nullable[str(kind)])
        return frame

    def why(
        self,
        about: Alert | str,
        *,
        id: str | None = None,
        key: Key | None = None,
        at: Moment | None = None,
        within: timedelta | None = None,
    ) -> Report:
        """As `epzilla.why`, with the rules and the inputs of this run. It reads those again."""
        if self._answer is None:
            raise Error("this result cannot read its inputs again; use epzilla.why() or Client.why()")
        return self._answer(_inputs.question(about, id, key, at, within))

    def _named(self, trigger: str | None) -> str:
        fitting = [name for name in self.counts if trigger is None or name.lower() == trigger.lower()]
        if len(fitting) == 1:
            return fitting[0]
        near = difflib.get_close_matches(trigger or "", self.counts, n=10, cutoff=0)
        cause = "name one trigger" if trigger is None else f"there is no trigger called {trigger}"
        raise ValueError(
            f"{cause}; the rules have {', '.join(near) or 'none'}{', ...' if len(self.counts) > 10 else ''}"
        )

    def _headline(self) -> str:
        fired = sum(count > 0 for count in self.counts.values())
        alerts, rejects = _display.counted(len(self), "alert"), _display.counted(self._rejects.reject_count(), "reject")
        return f"{alerts} from {fired:,} of {_display.counted(len(self.counts), 'trigger')}, {rejects}"

    def __repr__(self) -> str:
        shown = [f"\n  {alert!r}" for alert in self[:5]] + ["\n  ..."] * (len(self) > 5)
        return f"<Result: {self._headline()}{''.join(shown)}>"

    def _repr_html_(self) -> str:
        found, rows = self._found, _display.MOST_ROWS
        fired = [(name, count) for name, count in self.counts.items() if count][: _display.MOST_TRIGGERS]
        parts = [_display.alerts(found.alerts(found.places(name, rows)), count) for name, count in fired]
        if count := self._rejects.reject_count():
            parts.append(_display.rejects([Reject._of(line) for line in self._rejects.rejects(rows)], count))
        return _display.page(self._headline(), parts)
