"""What is done once, in this process: running rules on data, and asking about them."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Literal, NamedTuple

from _epzilla import native

from . import _display, _inputs, _progress
from ._errors import InputError, OnRejects, checked_policy, tell_of_rejects
from ._inputs import Data, Key, Moment, Rules
from ._progress import Progress
from ._records import Alert, Report
from ._result import Result

AtEnd = Literal["close", "hold"]
MOST_THREADS = 256


class Settings(NamedTuple):
    sort: bool
    closes: bool
    threads: int | None
    max_state_rows: int | None


def settings(sort: bool, at_end: AtEnd, threads: int | None, max_state_rows: int | None) -> Settings:
    if at_end not in ("close", "hold"):
        raise ValueError(f"at_end must be 'close' or 'hold', not {at_end!r}")
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS}, not {threads}")
    return Settings(bool(sort), at_end == "close", threads, max_state_rows)


def report(lines: Iterable[str]) -> Report:
    return Report("\n".join(map(_display.printable, lines)))


def run(
    rules: Rules,
    inputs: Mapping[str, Data],
    *,
    sort: bool = False,
    at_end: AtEnd = "close",
    rejects: OnRejects = "warn",
    progress: bool | Progress | None = None,
    threads: int | None = None,
    max_state_rows: int | None = None,
) -> Result:
    """Runs rules over data, and gives the alerts that `epzilla run` would give.

    Args:
        rules: SQL text, the path of a file or folder, or a list of those. A text may end with a bare `SELECT`, which
            is then the only trigger.
        inputs: For each stream or table, a pandas or Polars DataFrame, an Arrow table, the path of a file, or an
            iterable of dicts. One that the rules do not declare is inferred from its data.
        sort: First order each stream by time, so that no event is late.
        at_end: With `"close"` time ends with the input, so windows close and deadlines fire. With `"hold"` it stands
            still, as on a live stream that has gone quiet.
        rejects: Whether rejects give a `RejectWarning` or a `RejectError`.
        progress: By default a run of more than a second shows a bar on a terminal or in a notebook. A function is
            called instead, with the share that is done and the number of alerts.
        threads: The default is one for each core. The result is the same for any number.
        max_state_rows: The most rows that one operator keeps for one of the 256 key slots.

    Raises:
        RuleError: The rules have mistakes.
        InputError: An input cannot be used at all.
    """
    sources, how, policy = (
        _inputs.sources(rules),
        settings(sort, at_end, threads, max_state_rows),
        checked_policy(rejects),
    )
    taken, given = _inputs.inputs(inputs), dict(inputs)
    with _progress.shown(progress) as show:
        found, summary, declarations = native.run(sources, taken, how, show)

    def answer(question: _inputs.Question) -> Report:
        for name, data in given.items():
            if hasattr(data, "__next__"):
                raise InputError(f"the data of {name} could be read only once; pass it to epzilla.why() anew")
        return report(native.why(sources, _inputs.inputs(given), how, question))

    result = Result(found, declarations, answer)
    tell_of_rejects(summary, policy, result)
    return result


def check(rules: Rules, inputs: Mapping[str, Data] | None = None) -> list[str]:
    """Compiles rules, and gives the names of their triggers. `inputs` are needed only for streams to be inferred.

    Raises:
        RuleError: The rules have mistakes.
    """
    return native.explain(_inputs.sources(rules), _inputs.inputs(inputs), False)[0]


def explain(rules: Rules, inputs: Mapping[str, Data] | None = None) -> Report:
    """What the engine makes of rules: each trigger's steps, its key, and what bounds its state."""
    return report(native.explain(_inputs.sources(rules), _inputs.inputs(inputs), True)[1].splitlines())


def infer(name: str, data: Data, *, table: bool = False) -> Report:
    """The `CREATE STREAM`, or the `CREATE TABLE`, that reads this data."""
    return Report(native.declare(_inputs.inputs({name: data}), table))


def why(
    rules: Rules,
    inputs: Mapping[str, Data],
    about: Alert | str,
    *,
    id: str | None = None,
    key: Key | None = None,
    at: Moment | None = None,
    within: timedelta | None = None,
    sort: bool = False,
    at_end: AtEnd = "close",
) -> Report:
    """The events behind an alert, or why a trigger gave none.

    Args:
        about: An alert, or the name of a trigger.
        id: Of one of that trigger's alerts. The first digits will do.
        key: Asks what became of the events with these values, as in `{"card": "c-17"}`. A bare value is the trigger's
            own key.
        at: Looks at the events around this time, and not at the last ones.
        within: How far before and after that time. By default it is as far as the trigger reaches.
    """
    question, how = _inputs.question(about, id, key, at, within), settings(sort, at_end, None, None)
    return report(native.why(_inputs.sources(rules), _inputs.inputs(inputs), how, question))
