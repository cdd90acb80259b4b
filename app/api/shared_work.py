"""One piece of work for all the requests that need it at the same time."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class SharedWork:
    """All who wait wake together. A lock wakes one for each turn of the event loop, too few under load."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[Any]] = {}

    def is_running(self, key: Hashable = None) -> bool:
        return key in self._running

    async def join(self, work: Callable[[], Coroutine[Any, Any, Result]], key: Hashable = None) -> Result:
        """Start `work`, unless that of this key is still running, and wait for its result or its error."""

        async def run() -> Result:
            try:
                return await work()
            finally:
                del self._running[key]

        if key not in self._running:
            self._running[key] = asyncio.create_task(run())
        result: Result = await asyncio.shield(self._running[key])
        return result
