"""Chooses which of a list of candidates to try next. It knows nothing of kernels, chips or storage."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

Parameter = bool | int | float | str


class Search:
    """Minimises a time over enumerated candidates, which are named by their index and never repeat.

    Each parameter is searched by the rank of its value. Most combinations of ranks are not candidates,
    so the sampler's proposal is moved to the nearest one that is still untried.
    """

    def __init__(
        self, candidates: Sequence[Mapping[str, Parameter]], first: Sequence[int] = (), seed: int = 0
    ) -> None:
        """`first` are handed out before the sampler has a say."""
        self._distributions: dict[str, BaseDistribution] = {}
        self._ranks = np.zeros((len(candidates), 0), dtype=int)
        for name in dict.fromkeys(name for candidate in candidates for name in candidate):
            self._add_parameter(name, [candidate.get(name) for candidate in candidates])
        self._untried = np.ones(len(candidates), dtype=bool)
        self._first = deque(first)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

    def ask(self, count: int) -> list[int]:
        """Up to `count` candidates that were neither asked for nor told of before."""
        batch: list[int] = []
        while len(batch) < count and self._untried.any():
            index = self._first.popleft() if self._first else self._propose()
            if self._untried[index]:
                self._untried[index] = False
                batch.append(index)
        return batch

    def tell(self, index: int, time: float | None) -> None:
        """Report a candidate's time, or None for a failure. It need not have been asked for."""
        self._untried[index] = False
        self._study.add_trial(
            optuna.trial.create_trial(
                params=dict(zip(self._distributions, self._ranks[index].tolist(), strict=True)),
                distributions=self._distributions,
                # Samplers ignore failed trials, but steer away from slow ones.
                value=math.inf if time is None else time,
            )
        )

    def _add_parameter(self, name: str, values: list[Parameter | None]) -> None:
        levels = list(dict.fromkeys(values))
        if all(type(level) in (int, float) for level in levels):
            levels.sort(key=lambda level: float(level or 0))
            self._distributions[name] = IntDistribution(0, len(levels) - 1)
        else:
            self._distributions[name] = CategoricalDistribution(range(len(levels)))
        rank = {level: position for position, level in enumerate(levels)}
        self._ranks = np.column_stack([self._ranks, [rank[value] for value in values]])

    def _propose(self) -> int:
        proposal = self._study.ask(self._distributions)
        # Only the candidate that is really tried may teach the sampler.
        self._study.tell(proposal, state=optuna.trial.TrialState.FAIL)
        distance = np.where(self._untried, 0.0, math.inf)
        for ranks, (name, distribution) in zip(self._ranks.T, self._distributions.items(), strict=True):
            steps = np.abs(ranks - proposal.params[name])
            ordered = isinstance(distribution, IntDistribution)
            distance += steps / max(ranks.max(), 1) if ordered else steps > 0
        return int(distance.argmin())
