"""Sending events to a running system."""

import json
import multiprocessing.util
import os
import weakref
from typing import Self

from _epzilla import native

from . import _display, _inputs
from ._errors import Error, OnRejects, UnavailableError, checked_policy, tell_of_rejects, warn
from ._inputs import Data, Event
from ._records import Decision, Receipt, Reject
from ._waiting import Wait, blocking, finish, on_thread

REJECTS_SHOWN = 5


class _Account:
    """What a producer still needs for a last flush when it is gone."""

    def __init__(self, handle: native.Producer) -> None:
        self.native = handle
        self.told = 0
        """The last event of whose fate, or of the doubt about it, the caller has been told."""
        self.process = os.getpid()

    async def flush(self, wait: Wait, policy: OnRejects) -> Receipt:
        text, self.told = await wait(self.native.flush())
        (accepted, late, rejected), listed, warnings = json.loads(text)
        rejects = [Reject(why, what, name, None, number, _record(it)) for why, what, name, number, it in listed]
        receipt = Receipt(accepted, late, rejected, rejects, warnings)
        for warning in warnings:
            warn(_display.printable(warning))
        if rejected:
            shown = [f"  {it.name}, event {it.line} ({it.reason}): {it.message}" for it in rejects[:REJECTS_SHOWN]]
            lines = [f"{_display.counted(rejected, 'reject')}:", *shown]
            tell_of_rejects("\n".join(map(_display.printable, lines)), policy, receipt)
        return receipt

    def close(self) -> None:
        if self.native.taken > self.told and os.getpid() == self.process:
            try:
                finish(self.flush(on_thread, "warn"))
            except Error as error:
                self.told = self.native.taken
                warn(f"a producer was dropped without a flush, and has given up: {error}")


def _record(text: str) -> object:
    """A long one has been cut off, and is no JSON any more."""
    try:
        return json.loads(text)
    except ValueError:
        return text


class AsyncProducer:
    """Sends events to any streams, and rows to any tables, in one order. Each is stored once, whichever members fail.

    Events leave in the background, and are durable after `flush`. Leaving an `async with` block flushes. So does
    dropping the producer, but that blocks, and can only warn of a failure.

    No error ends a producer. After an `UnavailableError` it goes on trying with the events that it has `taken`: call
    it again, and do not send those again.
    """

    def __init__(self, handle: native.Producer, wait: Wait, rejects: OnRejects) -> None:
        self._native = handle
        self._wait = wait
        self._policy = checked_policy(rejects)
        self._account = _Account(handle)
        weakref.finalize(self, self._account.close)
        if multiprocessing.parent_process() is not None:
            # A worker process ends without running the usual finalizers.
            multiprocessing.util.Finalize(self, self._account.close, exitpriority=0)

    @property
    def taken(self) -> int:
        """How many events it has taken, which is also the number of the last."""
        return self._native.taken

    async def send(self, name: str, data: Event | Data) -> int:
        """Takes one event or any data that `run` takes, and gives the number of the last event.

        Files are checked first. If a record of theirs is malformed, that is an `InputError` and nothing is taken.

        It waits while 8 MiB of events have no answer. If it fails or is cancelled, `taken` tells how far it came.
        """
        return await self._send(name, data, deletes=False)

    async def delete(self, table: str, keys: Event | Data) -> int:
        """As `send`, but deletes the rows that have these primary keys."""
        return await self._send(table, keys, deletes=True)

    async def decide(self, stream: str, event: Event, *, view: str | None = None) -> Decision:
        """As `AsyncClient.decide`, and then stores the event. On return it is durable, as are all before it."""
        decision: Decision = await self._wait(self._native.decide(_inputs.event(stream, event), view))
        return decision

    async def flush(self) -> Receipt:
        """Waits until every event so far is durable or rejected. It may be cancelled, or repeated after an error."""
        return await self._account.flush(self._wait, self._policy)

    async def _send(self, name: str, data: Event | Data, deletes: bool) -> int:
        paths, before = _inputs.paths(data), self.taken
        if paths:
            call = self._native.send_files(name, paths, deletes)
        else:
            call = self._native.send(_inputs.events(name, data), deletes)
        try:
            number: int = await self._wait(call)
        except Exception as error:
            error.add_note(f"The producer has taken {_display.counted(self.taken - before, 'event')} of this call.")
            raise
        return number

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if self.taken > self._account.told and not isinstance(error, UnavailableError):
                await self.flush()
        finally:
            self._account.told = self.taken


class Producer:
    """The blocking form of `AsyncProducer`. Leaving a `with` block flushes."""

    def __init__(self, twin: AsyncProducer) -> None:
        self._twin = twin

    @property
    def taken(self) -> int:
        """As `AsyncProducer.taken`."""
        return self._twin.taken

    send = blocking(AsyncProducer.send)
    delete = blocking(AsyncProducer.delete)
    decide = blocking(AsyncProducer.decide)
    flush = blocking(AsyncProducer.flush)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._twin.__aexit__(*exception))
