"""A short search on estimates alone, which guides the search on a device and compiles its candidates."""

import logging
from collections.abc import Sequence

from ...backends.base import Backend, Request
from ...core.config import Config
from ...core.deadline import OutOfTime
from ...core.workload import Workload
from ..lockstep import Steps
from .acquisition import Hint
from .study import Search
from .warm import WarmStart

_AT_ONCE = 8
_log = logging.getLogger(__name__)


class Prior:
    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        configs: Sequence[Config],
        first: Sequence[int],
        warm: WarmStart,
    ) -> None:
        """What it finds goes to `warm.estimated`."""
        self._workload, self._backend, self._configs, self._warm = workload, backend, configs, warm
        self._index = {config: index for index, config in enumerate(configs)}
        self._search = Search(configs, first, hints=warm.hints) if warm.most else None

    @property
    def goes_on(self) -> bool:
        """False if the backend has no estimates, or once time has run out."""
        return self._search is not None

    @property
    def hints(self) -> list[Hint]:
        """The neighbours', and its own."""
        return [*self._warm.hints, [*self._warm.estimated.items()]]

    @property
    def compiled(self) -> set[int]:
        """The candidates that it found to fit."""
        return {self._index[config] for config, time_us in self._warm.estimated.items() if time_us}

    def run(self, leaving: int) -> Steps[None]:
        """Until only so many of its estimates are left to make."""
        while asked := self.ask(min(_AT_ONCE, self._warm.most - leaving - self._warm.estimates)):
            yield Request(self._workload, (), 0, self._warm.deadline, asked)
            self.estimate(asked, self._warm.deadline)

    def ask(self, count: int) -> list[Config]:
        return [self._configs[index] for index in self._search.ask(count)] if self._search else []

    def estimate(self, configs: Sequence[Config], deadline: float | None) -> None:
        if not (self._search and configs):
            return
        search, self._search = self._search, None
        try:
            estimates = self._backend.estimate(self._workload, configs, deadline)
        except OutOfTime:
            return
        except Exception as error:
            # A host's compiler may write code that the model cannot follow. Measuring does not need it.
            _log.warning("The search of %s goes on without estimates: %r", self._workload, error)
            return
        if all(estimate.samples_us or estimate.rejection for estimate in estimates):
            self._search = search
            for config, estimate in zip(configs, estimates, strict=True):
                search.tell(self._index[config], estimate.time_us)
                self._warm.estimated[config] = estimate.time_us
