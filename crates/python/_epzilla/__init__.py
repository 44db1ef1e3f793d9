"""The native half of `epzilla`. It is a package of its own, so that the programs start without importing the other."""

import signal
import sys

from . import native


def main() -> None:
    """Runs the command or the role after which the script is named."""
    # Python's handler would only note the signal, for an interpreter that never gets control again.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    native.become_program(sys.argv)
