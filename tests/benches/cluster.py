"""A system that `epzilla up` runs in a temporary folder, and the commands on it."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import RunError


@dataclass(frozen=True)
class System:
    binary: Path
    folder: Path
    ready_s: float

    def command(self, *words: str | Path) -> list[str]:
        return [str(self.binary), *map(str, words), "--config", str(self.folder / "epzilla.toml")]

    def run(self, *words: str | Path) -> str:
        done = subprocess.run(self.command(*words), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RunError(f"`epzilla {words[0]}` ended with status {done.returncode}:\n{done.stderr[:4_000]}")
        return done.stdout

    def timed(self, *words: str | Path) -> float:
        started = time.monotonic()
        self.run(*words)
        return time.monotonic() - started

    def status(self) -> Any:
        return json.loads(self.run("status", "--json"))

    def pids(self) -> list[int]:
        return [member["pid"] for member in self.status()["members"] if member["state"] != "down"]


@contextlib.contextmanager
def up(binary: Path, cache: Path, *flags: str, settings: str = "") -> Iterator[System]:
    """The folder is under `cache`, since the usual temporary one may be in memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(dir=cache) as name, tempfile.TemporaryFile("w+") as errors:
        folder, started = Path(name), time.monotonic()
        if settings:
            (folder / "epzilla.toml").write_text(settings)
        command = [str(binary), "up", "--dir", name, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as child:
            try:
                if not child.stdout or not child.stdout.readline().startswith("ready"):
                    errors.seek(0)
                    raise RunError(f"`epzilla up` did not get ready:\n{errors.read(4_000)}")
                yield System(binary, folder, time.monotonic() - started)
            finally:
                child.terminate()


def cpu_s(pids: list[int]) -> float:
    """User and system time so far."""
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def memory_mib(pids: list[int], field: str = "VmRSS") -> float:
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024
