"""Chooses which of a list of candidates to try next. It knows nothing of kernels, chips or storage."""

from collections import deque
from collections.abc import Collection, Sequence

import optuna
from optuna.trial import TrialState

from ..sampler import CandidateSampler
from .acquisition import Hint
from .features import Point


class Search:
    """Minimises a time over distinct candidates, which are named by their index and never repeat."""

    def __init__(
        self,
        candidates: Sequence[Point],
        first: Sequence[int] = (),
        seed: int = 0,
        hints: Sequence[Hint] = (),
    ) -> None:
        """`first` are handed out before the sampler has a say."""
        self._sampler = CandidateSampler(candidates, hints, seed)
        self._untried = set(range(len(candidates)))
        self._first = deque(first)
        self._running: dict[int, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=self._sampler)

    def ask(self, count: int, preferred: Collection[int] = ()) -> list[int]:
        """Up to `count` candidates that were neither asked for nor told of before, the `preferred` first."""
        self._sampler.preferred = preferred
        batch: list[int] = []
        while len(batch) < count and self._untried:
            if self._first:
                if (first := self._first.popleft()) not in self._untried:
                    continue
                self._study.enqueue_trial(self._sampler.params(first))
            trial = self._study.ask(self._sampler.distributions)
            index = self._sampler.index_of(trial.params)
            assert index is not None
            self._untried.remove(index)
            self._running[index] = trial
            batch.append(index)
        return batch

    def tell(self, index: int, time: float | None) -> None:
        """Report a candidate's time, or None for a failure. It need not have been asked for."""
        self._untried.discard(index)
        state = TrialState.FAIL if time is None else TrialState.COMPLETE
        if trial := self._running.pop(index, None):
            self._study.tell(trial, time, state)
            return
        params, distributions = self._sampler.params(index), self._sampler.distributions
        self._study.add_trial(
            optuna.trial.create_trial(state=state, value=time, params=params, distributions=distributions)
        )
