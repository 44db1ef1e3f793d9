"""Rules that are fed step by step."""

from _epzilla import native

from . import _inputs
from ._errors import Error, OnRejects, checked_policy, tell_of_rejects
from ._inputs import Data, Event, Moment, Rules
from ._result import Result
from ._run import settings


class Engine:
    """The engine itself, for embedding and for tests. Only events and `advance` move its time, never the wall clock.

    >>> engine = Engine('''
    ...     CREATE STREAM logins (ts TIMESTAMP, who VARCHAR, WATERMARK FOR ts AS ts);
    ...     CREATE TRIGGER twice AS SELECT who FROM logins
    ...     QUALIFY count(*) OVER (PARTITION BY who ORDER BY ts RANGE INTERVAL '1' MINUTE PRECEDING) = 2;''')
    >>> engine.push("logins", {"ts": "2026-03-01 08:00:10", "who": "ann"})
    >>> engine.push("logins", {"ts": "2026-03-01 08:00:20", "who": "ann"})
    >>> engine.take() == []  # Another event could still come at 08:00:20.
    True
    >>> engine.advance("2026-03-01 08:00:21")
    >>> engine.take()[0].row
    {'who': 'ann'}

    Threads may share one, and then take turns.

    Args:
        rules: As for `run`. They must declare their streams; `infer` can write those statements.
        state: What `save` gave, to go on from there. The rules must be the same.
        rejects: Whether a step with rejects gives a `RejectWarning` or a `RejectError`. It is completed either way.
    """

    def __init__(
        self,
        rules: Rules,
        *,
        state: bytes | None = None,
        rejects: OnRejects = "warn",
        threads: int = 1,
        max_state_rows: int | None = None,
    ) -> None:
        self._policy = checked_policy(rejects)
        self._has_ended = False
        self._native = native.Engine(_inputs.sources(rules), settings(False, "hold", threads, max_state_rows), state)

    def push(self, name: str, data: Event | Data) -> None:
        """Appends one event, or any data that `run` takes. In a table, a row replaces the one with its key.

        If it fails midway the earlier events are kept, and the engine can go on.
        A file is the exception: once its reading is broken off, restore a saved engine.
        """
        if self._has_ended:
            raise Error("time has ended with finish(), so every event would be late; use advance(), or a new engine")
        tell_of_rejects(self._native.push(_inputs.events(name, data)), self._policy)

    def advance(self, time: Moment, stream: str | None = None) -> None:
        """Raises the watermark of one stream or of all, so that windows close and deadlines fire.

        Any later event before that time is late. A time without a zone is read as the stream's own would be.
        """
        is_local = _inputs.as_datetime(time).utcoffset() is None
        tell_of_rejects(self._native.advance(stream, _inputs.micros(time), is_local), self._policy)

    def finish(self) -> None:
        """Ends time: all windows close and all deadlines fire."""
        self._has_ended = True
        tell_of_rejects(self._native.finish(), self._policy)

    def execute(self, statements: str) -> None:
        """Runs `INSERT` and `DELETE` statements on the tables."""
        tell_of_rejects(self._native.execute(statements), self._policy)

    def take(self) -> Result:
        """The alerts and rejects since the last call."""
        found, untold = self._native.take()
        result = Result(found)
        tell_of_rejects(untold, self._policy, result)
        return result

    def save(self) -> bytes:
        """All state: clocks, tables, windows and waits. Alerts are no part of it, so `take` those first."""
        return self._native.save()

    @classmethod
    def restore(cls, rules: Rules, state: bytes) -> "Engine":
        """Short for `Engine(rules, state=state)`."""
        return cls(rules, state=state)
