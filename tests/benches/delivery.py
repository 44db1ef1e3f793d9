"""How fast a sink delivers to a receiver that is slow to answer."""

import asyncio
import json
import time
from pathlib import Path

from cluster import System, up
from load import GIVE_UP_S, apply
from measure import RunError
from paths import CACHE
from report import Measure, Readings

ANSWER_S = 0.1
KEYS = 1_000


class Receiver:
    """A webhook that notes the order in which each key's alerts come."""

    def __init__(self, due: int) -> None:
        self.due = due
        self.arrivals: list[float] = []
        self.by_key: dict[int, list[int]] = {}
        self.has_all = asyncio.Event()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                row = json.loads(await reader.readexactly(length))["row"]
                self.arrivals.append(time.monotonic())
                self.by_key.setdefault(row["k"], []).append(row["n"])
                if len(self.arrivals) >= self.due:
                    self.has_all.set()
                await asyncio.sleep(ANSWER_S)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()


async def deliver(system: System, options: str, count: int) -> float:
    """Gives the alerts a second."""
    receiver, events = Receiver(count), system.folder / "events.csv"
    server = await asyncio.start_server(receiver.serve, "127.0.0.1", 0, backlog=2_048)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
    sink = f"CREATE SINK hook WITH (type = 'webhook', url = '{url}'{options});"
    apply(system, f"{sink} CREATE TRIGGER each WITH (sink = 'hook') AS SELECT k, n FROM flow;")
    now_ms = int(1000 * time.time())
    events.write_text("ts,n,k,v\n" + "".join(f"{now_ms},{n},{n * 7919 % KEYS},0\n" for n in range(count)))
    await asyncio.to_thread(system.run, "send", "flow", events)
    try:
        await asyncio.wait_for(receiver.has_all.wait(), GIVE_UP_S)
    except TimeoutError:
        raise RunError(f"only {len(receiver.arrivals)} of {count} alerts have come") from None
    finally:
        server.close()
    if any(numbers != sorted(set(numbers)) for numbers in receiver.by_key.values()):
        raise RunError("a key's alerts have come out of order, or twice")
    return count / (receiver.arrivals[-1] + ANSWER_S - receiver.arrivals[0])


def webhook(binary: Path) -> Readings:
    rates = []
    for options, count in (("", 30), (", order_by = 'k'", 20_000)):
        with up(binary, CACHE) as system:
            rates.append(asyncio.run(deliver(system, options, count)))
    serial, keyed = rates
    yield Measure("In one order", "alerts/s"), serial
    yield Measure("In order for each key", "alerts/s"), keyed
    yield Measure("The time for an alert, over that in one order", "×", 0.01), serial / keyed
