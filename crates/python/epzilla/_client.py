"""A handle on a running system."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from _epzilla import native

from . import _display, _inputs
from ._errors import ConfigError, Error, OnRejects, checked_policy, tell_of_rejects, warn
from ._inputs import Data, Event, Key, Moment, PathLike, Rules, micros_if, names
from ._producer import AsyncProducer, Producer
from ._records import Alert, Applied, Decision, Receipt, Reject, Report, Revision
from ._result import Result
from ._run import report
from ._subscription import AsyncSubscription, Subscription, Wanted
from ._waiting import Wait, blocking, finish, on_loop, on_thread, wrapping

T = TypeVar("T")
LONGEST_PATIENCE = timedelta(days=3650).total_seconds()


class Change(NamedTuple):
    rules: _inputs.Sources | None
    undoes: tuple[list[str], int | None]
    owner: str | None
    dry_run: bool
    prune: bool
    allow_state_loss: bool
    if_unchanged: str | None


class AsyncClient:
    """A handle on one running system, which `connect_async` gives. Tasks may share it.

    Every call finds the least-loaded live member by itself, and repeats what is in doubt without repeating its effect.
    A time without a zone in an argument is in UTC.
    """

    def __init__(self, handle: native.Client, wait: Wait) -> None:
        self._open: native.Client | None = handle
        self._wait = wait

    @property
    def _native(self) -> native.Client:
        if self._open is None:
            raise Error("this client has been closed")
        return self._open

    async def apply(
        self,
        rules: Rules,
        *,
        owner: str | None = None,
        dry_run: bool = False,
        prune: bool = False,
        allow_state_loss: bool = False,
        if_unchanged: str | None = None,
    ) -> Applied:
        """Creates, changes or drops definitions, all or none. The triggers see every event that is sent afterwards.

        Args:
            owner: Whose definitions these are. The default is the token's owner, or else `default`.
            dry_run: Only report what would happen.
            prune: Also drop the owner's definitions that these rules do not have.
            allow_state_loss: Go ahead even if state or table rows are lost that cannot be rebuilt.
            if_unchanged: The `fingerprint` of a dry run. If that no longer holds, a `ChangedError` is raised.

        Raises:
            RuleError: The rules have mistakes.
        """
        sources = _inputs.sources(rules)
        return await self._apply(Change(sources, ([], None), owner, dry_run, prune, allow_state_loss, if_unchanged))

    async def rollback(
        self,
        name: str | Iterable[str] = (),
        *,
        edition: int | None = None,
        owner: str | None = None,
        dry_run: bool = False,
        allow_state_loss: bool = False,
    ) -> Applied:
        """Undoes the last change of these definitions, or without names the owner's last apply.

        With an `edition` from the `history`, they become what they were after that.
        """
        return await self._apply(Change(None, (names(name), edition), owner, dry_run, False, allow_state_loss, None))

    async def _apply(self, change: Change) -> Applied:
        applied = Applied._of(json.loads(await self._wait(self._native.apply(change))))
        for warning in applied.warnings:
            warn(warning)
        return applied

    async def history(
        self, name: str | None = None, *, owner: str | None = None, before: int | None = None, limit: int = 20
    ) -> list[Revision]:
        """The applies that have changed something, the newest first. `before` is an edition."""
        listed = await self._wait(self._native.history(name, owner, before, limit))
        return [Revision._of(each) for each in json.loads(listed)]

    def producer(self, *, backfill: bool = False, rejects: OnRejects = "warn") -> AsyncProducer:
        """Starts a producer.

        Args:
            backfill: Its events are history. They are never late, fill the triggers' state once they are flushed, and
                give no alerts.
            rejects: Whether a flush with rejects gives a `RejectWarning` or a `RejectError`.
        """
        return AsyncProducer(self._native.producer(backfill), self._wait, rejects)

    async def send(
        self, name: str, data: Event | Data, *, backfill: bool = False, rejects: OnRejects = "warn"
    ) -> Receipt:
        """Sends one event or any data that `run` takes, and waits until all are durable.

        An outage that outlasts the client's patience leaves some events in doubt. Only a `producer` can go on from
        there without a repeat. It is also much quicker for events that come one by one.
        """
        async with self.producer(backfill=backfill, rejects=rejects) as producer:
            await producer.send(name, data)
            return await producer.flush()

    async def advance(self, time: Moment, stream: str | None = None, *, force: bool = False) -> None:
        """Raises the watermark of one stream or of all, so that windows close and deadlines fire.

        Flush the producers first: an event that arrives afterwards may be late. `force` allows a time after now.
        """
        await self._wait(self._native.advance(stream, _inputs.micros(time), force))

    async def subscribe(
        self,
        trigger: str | Iterable[str] = (),
        *,
        start: str = "now",
        follow: bool = True,
        owner: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> AsyncSubscription[Alert]:
        """Subscribes to the alerts of these triggers, or of all.

        Args:
            start: `"now"`, `"oldest"`, or the cursor after which to go on.
            follow: With `False` it ends after all that follows from the events so far.
            since: With `until`, it bounds the alerts' event time.
        """
        wanted = Wanted(start, names(trigger), owner, list((labels or {}).items()), micros_if(since), micros_if(until))
        return await self._subscribe(wanted, _as_it_is, follow=follow)

    async def search(
        self,
        trigger: str | Iterable[str] = (),
        *,
        before: str = "now",
        id: str | None = None,
        owner: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> AsyncSubscription[Alert]:
        """The alerts that the system keeps, from the newest backwards, or from the one `before` an alert's cursor."""
        labelled = list((labels or {}).items())
        wanted = Wanted(before, names(trigger), owner, labelled, micros_if(since), micros_if(until), id)
        return await self._subscribe(wanted, _as_it_is, goes_back=True)

    async def rejects(
        self, name: str | Iterable[str] = (), *, start: str = "now", follow: bool = True, owner: str | None = None
    ) -> AsyncSubscription[Reject]:
        """As `subscribe`, to rejects: those of all producers, and the rows on which a trigger or view failed."""
        return await self._subscribe(Wanted(start, names(name), owner, []), Reject._of, follow=follow, rejects=True)

    async def _subscribe(
        self,
        wanted: Wanted,
        read: Callable[[Any], T],
        follow: bool = True,
        rejects: bool = False,
        goes_back: bool = False,
    ) -> AsyncSubscription[T]:
        if not wanted.start:
            raise ValueError(f"a start must be 'now', 'oldest' or a cursor, not {wanted.start!r}")
        pages, warnings = await self._wait(self._native.subscribe(wanted, rejects, goes_back))
        for warning in warnings:
            warn(warning)
        subscription = AsyncSubscription(pages, self._wait, read)
        if not follow:
            await subscription.stop_at_now()
        return subscription

    async def decide(self, stream: str, event: Event, *, view: str | None = None) -> Decision:
        """What an event would cause at once, given all that have been acknowledged. It stores nothing.

        With a `view`, the decision also has that view's rows for the event.
        """
        decision: Decision = await self._wait(self._native.decide(_inputs.event(stream, event), view))
        return decision

    async def query(
        self,
        rules: Rules,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        close: bool | None = None,
        limit: int | None = None,
        rejects: OnRejects = "warn",
    ) -> Result:
        """Runs a `SELECT` once over the retained events and the tables. It changes nothing.

        Triggers in its place are back-tested against their live versions, and each alert has a `change`.

        Args:
            since: With `until`, it bounds the rows' event time. Their windows still reach further back.
            close: Whether time ends with the log. By default it does for a `SELECT`, and not for a back-test.
            limit: The most rows. The default is 1,000,000.
        """
        policy = checked_policy(rejects)
        call = self._native.query(_inputs.sources(rules), micros_if(since), micros_if(until), close, limit)
        found, warnings, failures, messages = await self._wait(call)
        result = Result(found)
        for warning in warnings:
            warn(warning)
        if failures:
            tell_of_rejects(report([f"it failed on {_display.counted(failures, 'row')}:", *messages]), policy, result)
        return result

    async def why(
        self,
        about: Alert | str,
        *,
        id: str | None = None,
        key: Key | None = None,
        at: Moment | None = None,
        within: timedelta | None = None,
        edition: int | None = None,
    ) -> Report:
        """As `epzilla.why`, over the retained events. An `edition` asks about the version that was live then."""
        return report(await self._wait(self._native.why(_inputs.question(about, id, key, at, within), edition)))

    async def status(self) -> dict[str, Any]:
        """The members, streams, triggers and problems, as `epzilla status --json` prints them."""
        status: dict[str, Any] = json.loads(await self._wait(self._native.status()))
        return status

    def close(self) -> None:
        """Lets go of the connections. Its producers and subscriptions keep theirs."""
        self._open = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def _as_it_is(alert: Alert) -> Alert:
    return alert


def _alerts(twin: AsyncSubscription[Alert]) -> Subscription[Alert]:
    return Subscription(twin)


def _rejects(twin: AsyncSubscription[Reject]) -> Subscription[Reject]:
    return Subscription(twin)


class Client:
    """The blocking form of `AsyncClient`, which `connect` gives. Threads may share it."""

    def __init__(self, twin: AsyncClient) -> None:
        self._twin = twin

    apply = blocking(AsyncClient.apply)
    rollback = blocking(AsyncClient.rollback)
    history = blocking(AsyncClient.history)
    send = blocking(AsyncClient.send)
    advance = blocking(AsyncClient.advance)
    subscribe = wrapping(AsyncClient.subscribe, _alerts)
    search = wrapping(AsyncClient.search, _alerts)
    rejects = wrapping(AsyncClient.rejects, _rejects)
    decide = blocking(AsyncClient.decide)
    query = blocking(AsyncClient.query)
    why = blocking(AsyncClient.why)
    status = blocking(AsyncClient.status)

    def producer(self, *, backfill: bool = False, rejects: OnRejects = "warn") -> Producer:
        """As `AsyncClient.producer`."""
        return Producer(self._twin.producer(backfill=backfill, rejects=rejects))

    def close(self) -> None:
        """As `AsyncClient.close`."""
        self._twin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


async def open_client(
    config: PathLike | None, credentials: PathLike | None, patience: float, wait: Wait
) -> AsyncClient:
    config = config or os.environ.get("EPZILLA_CONFIG")
    if not config:
        raise ConfigError(
            "no system is named; pass the folder of `epzilla up` or its epzilla.toml, or set EPZILLA_CONFIG"
        )
    if "://" in os.fspath(config):
        raise ConfigError(f"{config} is an address; pass the folder of `epzilla up`, or the system's epzilla.toml")
    path = Path(config).expanduser().absolute()
    path = path / "epzilla.toml" if path.is_dir() else path
    call = native.connect(path, credentials, timedelta(seconds=min(patience, LONGEST_PATIENCE)))
    return AsyncClient(await wait(call), wait)


def _credentials(given: PathLike | None) -> PathLike | None:
    return given or os.environ.get("EPZILLA_CREDENTIALS") or None


def connect(config: PathLike | None = None, *, credentials: PathLike | None = None, patience: float = 5) -> Client:
    """Finds a running system.

    Args:
        config: Its settings file, or the folder of `epzilla up`. The default is `$EPZILLA_CONFIG`.
        credentials: A file that `epzilla keys` has written. The default is `$EPZILLA_CREDENTIALS`, or else the one that
            the settings name.
        patience: For how many seconds a call goes on trying while no system, or no majority of it, answers.
    """
    return Client(finish(open_client(config, _credentials(credentials), patience, on_thread)))


async def connect_async(
    config: PathLike | None = None, *, credentials: PathLike | None = None, patience: float = 5
) -> AsyncClient:
    """As `connect`, for asyncio."""
    return await open_client(config, _credentials(credentials), patience, on_loop)
