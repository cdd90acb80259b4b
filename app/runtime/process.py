"""The dispatchers that this process's kernel calls ask: one for each chip, set up by the environment."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.workload import Workload
from . import settings
from .choice import Choice
from .compilers import compilers
from .dispatcher import WAIT_SECONDS, Dispatcher
from .sources import FileSource

dispatchers: dict[str, Dispatcher] = {}
_frozen = False


def dispatcher_for(chip: str) -> Dispatcher:
    """The one that kernel calls on this chip ask. It never waits for a first snapshot."""
    found = dispatchers.get(chip)
    if found is None:
        # It has no thread yet, so the loser of a race is simply dropped.
        made = Dispatcher(chip, wait=0)
        if _frozen:
            made.freeze()
        found = dispatchers.setdefault(made.chip, made)
    return found


def is_set_up() -> bool:
    """Whether a dispatcher exists, or a setting names a source for one."""
    return bool(dispatchers or os.environ.get("TILETUNE_URL") or os.environ.get("TILETUNE_SNAPSHOT"))


def use(dispatcher: Dispatcher) -> Dispatcher:
    """Have kernel calls on its chip ask this dispatcher, in place of the one from the environment."""
    previous = dispatchers.get(dispatcher.chip)
    dispatchers[dispatcher.chip] = dispatcher
    if previous and previous is not dispatcher:
        previous.close()
    return dispatcher


def reset() -> None:
    """Close the process's dispatchers, so that the next call reads the settings again."""
    global _frozen
    _frozen = False
    while dispatchers:
        dispatchers.popitem()[1].close()
    preload()


def preload() -> None:
    """Read `TILETUNE_SNAPSHOT` now. The kernels do so when imported, since a call may not wait for it."""
    path = settings.text("SNAPSHOT")
    if path and not settings.text("URL") and not dispatchers:
        with suppress(Exception):  # The dispatcher will meet the same fault, and warn.
            file = FileSource(Path(path), None)
            if snapshot := file.fetch():
                dispatcher = Dispatcher(snapshot.chip, wait=0)
                dispatcher.feed.preload(file, snapshot)
                if _frozen:
                    dispatcher.freeze()
                use(dispatcher)


def warmup(
    workloads: Iterable[Workload] = (),
    *,
    rows: Iterable[int] = (),
    device: Any = None,
    timeout: float = WAIT_SECONDS,
) -> list[Choice]:
    """`Dispatcher.warmup` for the chip of `device`, by default the current one."""
    chip = compilers().chip_in_use(device)
    return dispatcher_for(chip).warmup(workloads, rows=rows, device=device, timeout=timeout)


def freeze() -> None:
    """Hold the configs of every kernel call in this process, until `warmup` or `unfreeze`."""
    global _frozen
    _frozen = True
    for dispatcher in list(dispatchers.values()):
        dispatcher.freeze()


def unfreeze() -> None:
    global _frozen
    _frozen = False
    for dispatcher in list(dispatchers.values()):
        dispatcher.unfreeze()
