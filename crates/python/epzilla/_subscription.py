"""Reading a running system's alerts or rejects."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Generic, NamedTuple, Self, TypeVar

from _epzilla import native

from ._waiting import Wait, finish

T = TypeVar("T")


class Wanted(NamedTuple):
    start: str
    triggers: list[str]
    owner: str | None
    labels: list[tuple[str, str]]
    since: int | None = None
    until: int | None = None
    id: str | None = None


class AsyncSubscription(Generic[T]):
    """Alerts or rejects in the order of the system's log, each once, whichever members fail. Use it in `async for`.

    A wait may be cancelled, or fail with `UnavailableError`. The next one goes on where that was.
    """

    def __init__(self, pages: native.Pages, wait: Wait, read: Callable[[Any], T]) -> None:
        self._pages = pages
        self._wait = wait
        self._read = read

    async def next(self, timeout: float | None = None) -> T:
        """Waits for the next one.

        Raises:
            TimeoutError: None came within so many seconds.
            EOFError: It has ended, which only a search does, or a subscription after `stop_at_now`.
            ExpiredError: The system no longer keeps what comes next.
        """
        while (item := self._pages.take()) is None:
            if not await self._wait(self._pages.fill(None if timeout is None else timedelta(seconds=max(timeout, 0)))):
                raise EOFError("there are no more")
        return self._read(item)

    async def stop_at_now(self) -> None:
        """Makes it end once it has given all that follows from the events that have been acknowledged so far."""
        await self._wait(self._pages.stop_at_now())

    @property
    def cursor(self) -> str | None:
        """Where to go on after all that has been given. It also moves past what the filters leave out."""
        return self._pages.cursor

    @property
    def behind(self) -> list[str]:
        """At the end: the triggers that were too far behind to wait for. Their alerts are still to come."""
        return self._pages.behind

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.next()
        except EOFError:
            raise StopAsyncIteration from None


class Subscription(Generic[T]):
    """The blocking form of `AsyncSubscription`. Use it in `for`."""

    def __init__(self, twin: AsyncSubscription[T]) -> None:
        self._twin = twin

    def next(self, timeout: float | None = None) -> T:
        """As `AsyncSubscription.next`."""
        return finish(self._twin.next(timeout))

    def stop_at_now(self) -> None:
        """As `AsyncSubscription.stop_at_now`."""
        finish(self._twin.stop_at_now())

    @property
    def cursor(self) -> str | None:
        """As `AsyncSubscription.cursor`."""
        return self._twin.cursor

    @property
    def behind(self) -> list[str]:
        """As `AsyncSubscription.behind`."""
        return self._twin.behind

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return self.next()
        except EOFError:
            raise StopIteration from None
