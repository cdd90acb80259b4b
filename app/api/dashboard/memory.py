"""Keeps what was worked out from all of a chip's champions until one of them changes."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, TypeVarTuple, cast

from ...store import Store

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def until_champions_change(
    most: int,
) -> Callable[[Callable[[Store, *Arguments], Result]], Callable[[Store, *Arguments], Result]]:
    """For a function of nothing but champions and hashable arguments. Its `most` latest results are kept."""

    def decorate(compute: Callable[[Store, *Arguments], Result]) -> Callable[[Store, *Arguments], Result]:
        @lru_cache(most)
        def at(_revisions: Hashable, store: Store, arguments: Any) -> Any:
            return compute(store, *arguments)

        def remembering(store: Store, /, *arguments: *Arguments) -> Result:
            # Read first, so that a result is never older than its key.
            revisions = tuple(store.revisions.by_chip().items())
            return cast(Result, at(revisions, store, cast(Hashable, arguments)))

        return remembering

    return decorate
