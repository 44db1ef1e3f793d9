"""One implementation for the blocking and the asyncio form.

Every live method is written once, as a coroutine that hands its native calls to a `Wait`. With `on_loop` it is an
ordinary coroutine. With `on_thread` it never suspends, so `blocking` can run it to its end without an event loop.
"""

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from _epzilla import native

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

Wait = Callable[[native.Call], Coroutine[Any, Any, Any]]


async def on_thread(call: native.Call) -> Any:
    try:
        return call.wait()
    finally:
        call.cancel()


async def on_loop(call: native.Call) -> Any:
    woken = asyncio.Event()
    wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
    try:
        while (answer := call.poll(wake)) is None:
            await woken.wait()
            woken.clear()
        return answer[0]
    finally:
        call.cancel()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call has suspended")


def wrapping(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], wrap: Callable[[T], U]
) -> Callable[Concatenate[Any, P], U]:
    """The blocking form of a method, for a class that keeps its asyncio twin as `_twin`."""

    @functools.wraps(method, assigned=("__module__", "__name__", "__doc__"))
    def blocked(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> U:
        return wrap(finish(method(self._twin, *arguments, **keywords)))

    # Tools that unwrap it would take it for a coroutine function.
    signature = inspect.signature(vars(blocked).pop("__wrapped__"))
    result = getattr(wrap, "__annotations__", {}).get("return", signature.return_annotation)
    vars(blocked)["__signature__"] = signature.replace(return_annotation=result)
    return blocked


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    return wrapping(method, lambda result: result)
