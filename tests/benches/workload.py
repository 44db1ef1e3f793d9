"""A workload: the same question as triggers and as DuckDB queries."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset
from paths import CACHE


@dataclass(frozen=True)
class Workload:
    name: str
    dataset: Dataset
    triggers: list[str]
    # Ways to count the same rows in DuckDB. The fastest is the yardstick.
    queries: list[str]
    # What DuckDB runs first, off the clock.
    setup: str = ""
    peak_mib: int = 64
    # For a question that DuckDB cannot ask: counts the rows for a file that is sent so many times over.
    # `queries` then only set the time to beat.
    count: Callable[[Path, int], int] | None = None
    # What the rules declare besides the stream, and what writes the tables' files and gives their paths.
    declarations: str = ""
    tables: Callable[[], dict[str, str]] = dict

    def file(self) -> Path:
        """Writes its rules."""
        path = CACHE / f"{self.name}.sql"
        triggers = "".join(f"CREATE TRIGGER t{n} AS {query};\n" for n, query in enumerate(self.triggers))
        path.write_text(f"{self.dataset.stream()}\n{self.declarations}\n{triggers}", encoding="utf-8")
        return path
