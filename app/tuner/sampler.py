"""An Optuna sampler for a space that is a list of candidates."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .search.acquisition import Acquisition, Hint
from .search.features import Features, Point


class CandidateSampler(BaseSampler):
    """Proposes only candidates, and none twice, from a Gaussian process over the study's trials.

    Ask with `study.ask(sampler.distributions)`. A trial that failed or has an infinite value teaches it
    where candidates fail, and one that is still running keeps the next proposals away.
    """

    def __init__(
        self, candidates: Sequence[Point], hints: Sequence[Hint] = (), seed: int | None = None
    ) -> None:
        self._candidates = candidates
        features = Features(candidates)
        self.distributions: dict[str, BaseDistribution] = {
            axis.name: CategoricalDistribution(axis.levels) for axis in features.axes
        }
        self._index = {self._key(candidate): index for index, candidate in enumerate(candidates)}
        if len(self._index) < len(candidates):
            raise ValueError("candidates must differ from each other")
        self._acquisition = Acquisition(features, hints, seed)
        self.preferred: Collection[int] = ()
        """The candidates, by index, that it chooses from for as long as one of them is untried."""

    def params(self, index: int) -> dict[str, Any]:
        """A candidate as a trial holds it, with None for the parameters that it lacks."""
        return {name: self._candidates[index].get(name) for name in self.distributions}

    def index_of(self, params: Point) -> int | None:
        return self._index.get(self._key(params))

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self.distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        results: dict[int, float | None] = {}
        running = []
        for other in study.get_trials(deepcopy=False):
            if other.number == trial.number or (index := self.index_of(other.params)) is None:
                continue
            if not other.state.is_finished():
                running.append(index)
            elif (
                other.state == TrialState.COMPLETE and other.value is not None and math.isfinite(other.value)
            ):
                results[index] = sign * other.value
            else:
                results[index] = None
        if (choice := self._acquisition.choose(results, running, self.preferred)) is None:
            raise ValueError("every candidate has been tried")
        return self.params(choice)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"{param_name} does not match a parameter of the candidates")

    def _key(self, point: Point) -> tuple[object, ...]:
        return tuple(map(point.get, self.distributions))
