"""Where the benchmarks find the project and keep what they make."""

import os
import subprocess
import sys
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
ROOT = BENCHES.parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
CACHE = TARGET / "benches"


def build() -> Path:
    subprocess.run(
        ["cargo", "build", "--release", "--manifest-path", ROOT / "crates/cli/Cargo.toml", "--bins"], check=True
    )
    return TARGET / "release/epzilla"


def python_with(name: str, requirement: str) -> Path:
    """The interpreter of an environment of its own that has this package."""
    folder = CACHE / name
    stamp = folder / "requirement.txt"
    if not stamp.exists() or stamp.read_text() != requirement:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", requirement], check=True, stdout=sys.stderr)
        stamp.write_text(requirement)
    return folder / "bin/python"


def installed(crate: str, *flags: str) -> Path:
    """The program of a crate that is written as NAME@VERSION."""
    name = crate.partition("@")[0]
    print(f"  cargo builds {crate} if need be", file=sys.stderr)
    subprocess.run(["cargo", "install", "--quiet", crate, *flags, "--root", CACHE / name], check=True)
    return CACHE / name / "bin" / name
