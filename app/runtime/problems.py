"""Faults as warnings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..core.errors import TiletuneError
from .settings import log
from .sources import Refused

_REASON_LENGTH = 500


class Problems:
    """Each consequence is logged once, and not again until the thing has worked."""

    def __init__(self) -> None:
        self.causes: dict[str, str] = {}

    @contextmanager
    def tolerating(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note(consequence, describe(error))
        else:
            self.causes.pop(consequence, None)

    def attempt(self, consequence: str, job: Callable[[], None]) -> float | None:
        """Tolerate a job. Returns the seconds that the service asked to be left alone for, if it did."""
        hold = None
        with self.tolerating(consequence):
            try:
                job()
            except Refused as error:
                hold = error.retry_after
                raise
        return hold

    def note(self, consequence: str, cause: str) -> None:
        if consequence not in self.causes:
            log.warning("tiletune: %s: %s", consequence, cause)
        self.causes[consequence] = cause


def describe(error: BaseException) -> str:
    """On one line. Of a long message the end is kept, where a compiler says what is wrong."""
    text = " ".join(str(error).split())[-_REASON_LENGTH:]
    return text if isinstance(error, TiletuneError | OSError) else f"{type(error).__name__}: {text}"
