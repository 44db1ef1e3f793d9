"""The values that calls return."""

import json
from dataclasses import dataclass, field, fields
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self


@dataclass(frozen=True, slots=True)
class Alert:
    """One row of a trigger."""

    trigger: str
    id: str
    """The same wherever and however often the alert is computed. It is empty in a decision."""
    time: datetime | None
    """Its event time, in UTC. `None` if its stream has no `WATERMARK`."""
    row: dict[str, Any] = field(hash=False)
    """The selected columns."""
    labels: dict[str, str] = field(hash=False)
    late: bool = field(default=False, repr=False)
    """Whether a late event has added it, in a running system."""
    cursor: str = field(default="", repr=False, compare=False)
    """In a subscription: where to go on after this alert."""
    change: Literal["kept", "gained", "lost"] | None = field(default=None, repr=False)
    """In a back-test: how it compares with the live version of its trigger."""


@dataclass(frozen=True, slots=True)
class Reject:
    """A record that a stream or table rejected, or a row that a trigger or view did."""

    reason: str
    """`malformed`, `late`, `future`, `error`, `limit` or `withdrawn`."""
    message: str
    name: str
    """Of the stream, table, trigger or view."""
    file: str | None
    """A file's path, or the name of another input."""
    line: int | None
    """The line in a file, the number of a row or dict, or the number that a producer gave. All count from 1."""
    record: Any
    """Its text, or its values in a dict."""
    id: str | None = field(default=None, repr=False)
    """Of the alert that it withdraws."""
    cursor: str = field(default="", repr=False, compare=False)

    @classmethod
    def _of(cls, text: str) -> Self:
        it = json.loads(text, parse_float=Decimal)
        name = next(it[kind] for kind in ("stream", "table", "trigger", "view") if kind in it)
        file, line, id, cursor = it.get("file"), it.get("line"), it.get("id"), it.get("cursor", "")
        return cls(it["reason"], it["message"], name, file, line, it["record"], id, cursor)


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of a producer's events since its last flush."""

    accepted: int
    """How many are stored and were not rejected."""
    late: int
    """How many of those came behind their stream's watermark."""
    rejected: int
    rejects: list[Reject]
    """The first 1,000. `Client.rejects` has them all."""
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Decision:
    """What an event would cause at once."""

    alerts: list[Alert]
    """Those that need no later event and no deadline."""
    view_rows: list[Alert]
    """What the view that was named gives for the event."""
    errors: list[str]
    """One for each trigger or view that fails on the event."""
    undecided: list[str]
    """The triggers that could not answer in time, for example because they are still warming up."""
    late: bool
    """Whether the event is before its stream's watermark. It was judged as if it were at the watermark."""


def _known(cls: Any, values: dict[str, Any], *times: str) -> dict[str, Any]:
    known = {each.name: values[each.name] for each in fields(cls)}
    return known | {name: datetime.fromisoformat(known[name]) for name in times if known[name]}


@dataclass(frozen=True, slots=True)
class Outcome:
    """What an apply did to one definition."""

    name: str
    kind: str
    effect: Literal["created", "replaced", "updated", "unchanged", "dropped"]
    loses_state: bool = field(repr=False)
    because_of: str | None = field(repr=False)
    """What it reads that has changed, if its own text has not."""
    state_from: Literal["kept", "log", "nothing"] | None = field(repr=False)
    lacks_history: bool = field(repr=False)
    """Whether it reaches further back than the events that it can be given."""
    complete_at: datetime | None = field(repr=False)
    """The event time after which that makes no difference."""
    paused: bool = field(repr=False)
    resumes_at: datetime | None = field(repr=False)
    discarded_deadlines: int | None = field(repr=False)
    """The open windows and deadlines that a dropped trigger takes along."""
    discarded_events: int | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Applied:
    """What an apply did, or in a dry run would do."""

    definitions: list[Outcome]
    edition: int | None
    """Its number in the history. `None` if nothing has changed."""
    dry_run: bool
    table_changes: int = field(repr=False)
    """How many `INSERT` and `DELETE` statements ran."""
    retracted_rows: int = field(repr=False)
    """How many table rows are removed because the rules no longer insert them."""
    fingerprint: str = field(repr=False)
    """Pass that of a dry run as `if_unchanged`."""
    warnings: list[str] = field(repr=False)

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        outcomes = [Outcome(**_known(Outcome, each, "complete_at", "resumes_at")) for each in values["definitions"]]
        return cls(**_known(cls, values | {"definitions": outcomes}))


@dataclass(frozen=True, slots=True)
class Change:
    """What one revision did to one definition."""

    name: str
    kind: str
    effect: str
    paused: bool | None = field(repr=False)
    """`True` if it was paused, and `False` if it was resumed."""
    before: str | None = field(repr=False)
    after: str | None = field(repr=False)
    diff: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Revision:
    """One apply that has changed something."""

    edition: int
    time: datetime
    token: str | None
    owner: str
    changes: list[Change]
    unlisted: int = field(repr=False)
    """How many more changes there are. Ask for those by name."""

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        changes = [Change(**_known(Change, each)) for each in values["changes"]]
        return cls(**_known(cls, values | {"changes": changes}, "time"))


class Report(str):
    """Text for people, which a notebook or a prompt shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)
