"""Runs epzilla or DuckDB once and says what that cost."""

import contextlib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import IO, Self

from datasets import replay
from workload import Workload

BLOCK_BYTES = 1 << 20


class RunError(Exception):
    """A measurement could not be taken."""


@dataclass(frozen=True)
class Run:
    count: int
    cpu_s: float
    wall_s: float
    peak_mib: float


@dataclass(frozen=True)
class Epzilla:
    binary: Path
    rules: Path
    stream: str
    events: Path
    tables: dict[str, str]

    @classmethod
    def of(cls, binary: Path, workload: Workload, events: Path) -> Self:
        return cls(binary, workload.file(), workload.dataset.name, events, workload.tables())

    def on_file(self, threads: int) -> Run:
        return measure(self.command(str(self.events), threads), [], count_lines)

    def on_pipe(self, laps: int) -> Run:
        return measure(self.command("-", 1), replay(self.events, laps), count_lines)

    def command(self, source: str, threads: int) -> list[str]:
        options = ["--input", f"{self.stream}={source}", "--threads", str(threads), "--output", "jsonl"]
        tables = [f"--input={name}={path}" for name, path in self.tables.items()]
        return [str(self.binary), "run", str(self.rules), *options, *tables]


def cpu_s(runs: list[Run]) -> float:
    return median(run.cpu_s for run in runs)


def peak_mib(runs: list[Run]) -> float:
    return max(run.peak_mib for run in runs)


def literal(path: Path) -> str:
    return "'{}'".format(str(path).replace("'", "''"))


def duckdb_view(name: str, events: Path, columns: dict[str, str], selected: str = "*") -> str:
    if events.suffix == ".csv":
        source = f"read_csv({literal(events)}, header = true, auto_detect = false, columns = {columns})"
    else:
        source = f"read_json({literal(events)}, format = 'newline_delimited', columns = {columns})"
    return f"CREATE VIEW {name} AS SELECT {selected} FROM {source};"


def run_duckdb(workload: Workload, query: str, events: Path) -> Run:
    dataset = workload.dataset
    workload.tables()
    return ask_duckdb(duckdb_view(dataset.name, events, dataset.columns, dataset.selected) + workload.setup, query)


def ask_duckdb(setup: str, query: str) -> Run:
    """The query gives one number."""
    job = {"setup": setup, "query": query}
    answer: dict[str, float] = {}

    def read_answer(out: IO[bytes]) -> int:
        answer.update(json.loads(out.read() or "{}"))
        return int(answer.get("count", 0))

    command = [sys.executable, str(Path(__file__).with_name("yardstick.py"))]
    run = measure(command, [json.dumps(job).encode()], read_answer)
    return replace(run, cpu_s=answer["cpu_s"])


def measure(command: list[str], stdin: Iterable[bytes], count: Callable[[IO[bytes]], int]) -> Run:
    # A child's peak memory starts at its parent's, so the parent must be something small: GNU time, not Python.
    gnu_time = shutil.which("gtime") or shutil.which("time")
    if gnu_time is None:
        raise RunError("GNU time is missing: install the package `time` (`gnu-time` in Homebrew)")
    with tempfile.NamedTemporaryFile("r") as peak_kib, tempfile.TemporaryFile("w+") as errors:
        cpu_before, started = children_cpu_s(), time.monotonic()
        with subprocess.Popen(
            [gnu_time, "--format=%M", f"--output={peak_kib.name}", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            pipesize=BLOCK_BYTES,
        ) as child:
            assert child.stdin and child.stdout
            feeder = threading.Thread(target=feed, args=(child.stdin, stdin))
            feeder.start()
            rows = count(child.stdout)
            feeder.join()
        if child.returncode != 0:
            errors.seek(0)
            raise RunError(f"`{' '.join(command)}` ended with status {child.returncode}:\n{errors.read(4_000)}")
        return Run(rows, children_cpu_s() - cpu_before, time.monotonic() - started, int(peak_kib.read()) / 1024)


def feed(pipe: IO[bytes], blocks: Iterable[bytes]) -> None:
    # A child that stops reading has failed, and its status says so.
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.writelines(blocks)


def count_lines(out: IO[bytes]) -> int:
    return sum(block.count(b"\n") for block in iter(lambda: out.read(BLOCK_BYTES), b""))


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
