"""Tells the dispatchers that are open of a fork, and closes them when the process ends."""

import atexit
import os
import sys
import weakref
from typing import Protocol


class Member(Protocol):
    def _after_fork(self) -> None: ...

    def close(self) -> None: ...


living: weakref.WeakSet[Member] = weakref.WeakSet()
_finalised: set[int] = set()


def close_with_multiprocessing() -> None:
    """Its forked children skip `atexit`. They drop inherited finalisers, so this waits for a call."""
    process = sys.modules.get("multiprocessing.process")
    if process and process.parent_process() and os.getpid() not in _finalised:
        _finalised.add(os.getpid())
        sys.modules["multiprocessing.util"].Finalize(None, _close_all, exitpriority=0)


def _after_fork() -> None:
    for member in list(living):
        member._after_fork()


def _close_all() -> None:
    for member in list(living):
        member.close()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_close_all)
