"""Runs a command, and then ends all that it started. Usage: supervisor.py PARENT_PID COMMAND...

A process group is not enough, since torchrun gives each rank a session of its own. This process adopts the
command's orphans, so none gets away. It is a script that needs only the standard library.
"""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_AWAITED = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def supervise(parent: int, command: list[str]) -> int:
    """The command's exit status, as a shell reports it. SIGTERM stops it, and so does the parent's death."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:  # It died too early for the signal.
        return 128 + signal.SIGTERM
    ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
    # In a group of its own, so that its `kill 0` spares this process.
    program = os.posix_spawn(
        command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=ignored_by_python
    )
    try:
        while (number := signal.sigwait(_AWAITED)) == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == program:
                    status = os.waitstatus_to_exitcode(ended[1])
                    return 128 - status if status < 0 else status
        return 128 + number
    finally:
        # Each round's orphans are the next round's children.
        while killed := list(_kill_children()):
            for pid in killed:
                os.waitpid(pid, 0)


def _kill_children() -> Iterator[int]:
    """A child keeps its number until it is waited for, so no stranger is hit."""
    for pid in (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()):
        # A process may end meanwhile, or belong to another user, as under sudo.
        with contextlib.suppress(OSError):
            _, parent, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                os.kill(pid, signal.SIGKILL)
                yield pid


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2:]))
