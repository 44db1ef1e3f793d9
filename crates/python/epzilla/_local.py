"""A private system, for a test or a notebook."""

import os
import shutil
import subprocess
import tempfile
import weakref
from importlib import metadata
from pathlib import Path

from ._client import Client, open_client
from ._errors import Error
from ._inputs import PathLike
from ._waiting import finish, on_thread

# Longer than `epzilla up` waits before it kills its members.
STOP_SECONDS = 15
# A test's machine may be busy.
PATIENCE_SECONDS = 30


def local(*, ha: bool = False, dir: PathLike | None = None) -> "System":
    """Starts a system of real processes on free ports of the loopback interface, and waits until it is ready.

    It stops at the end of a `with` block, on `close`, or when this process ends in any way.

    Args:
        ha: Start enough members to survive the loss of any one.
        dir: Keep its data in this folder, from which it resumes. The default is a temporary one, which is removed.
    """
    return System(ha, dir)


class System(Client):
    """A client that also owns its system. `local` gives one."""

    def __init__(self, ha: bool, dir: PathLike | None) -> None:
        scratch = Path(tempfile.mkdtemp(prefix="epzilla-"))
        home, log = scratch / "system" if dir is None else Path(dir).expanduser().absolute(), scratch / "up.log"
        self.config = home / "epzilla.toml"
        """The settings file, for `connect`, `connect_async` and the command's `--config`."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("EPZILLA_")}
        with log.open("wb") as errors:
            # In a session of its own, it does not get the Ctrl-C that is meant for a cell of a notebook.
            process = subprocess.Popen(
                [_command(), "up", "--tethered", f"--dir={home}", *["--ha"] * ha],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        self._stop = weakref.finalize(self, _stop, process, scratch, os.getpid())
        try:
            if not any(line.startswith(b"ready ") for line in process.stdout or ()):
                raise Error(f"the system did not start:\n{log.read_text('utf-8', 'replace')}")
            super().__init__(finish(open_client(self.config, None, PATIENCE_SECONDS, on_thread)))
        except BaseException:
            self._stop()
            raise

    @property
    def url(self) -> str:
        """Of the console and the HTTP API."""
        return str(self.status()["http"])

    def close(self) -> None:
        """Stops the system."""
        super().close()
        self._stop()


def _command() -> str:
    """The script that came with this package. Its folder need not be on the PATH."""
    for file in metadata.files("epzilla") or ():
        if file.stem == "epzilla" and file.suffix in ("", ".exe"):
            return str(file.locate())
    raise Error("this installation lacks the epzilla command; install the package again with pip")


def _stop(process: "subprocess.Popen[bytes]", scratch: Path, owner: int) -> None:
    if os.getpid() != owner:
        return
    with process:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)
