"""The tests run on the installed package: `pip install .` first."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

import epzilla

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def command():
    """Runs the `epzilla` that came with the package."""

    def run(*arguments, **options):
        program = Path(sysconfig.get_path("scripts"), "epzilla")
        return subprocess.run([program, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)

    return run


@pytest.fixture(scope="session")
def printed_ids(command):
    def ids(*arguments, **options):
        return [json.loads(line)["id"] for line in command(*arguments, **options).stdout.split("\n") if line]

    return ids


@pytest.fixture
def system():
    with epzilla.local() as started:
        yield started
