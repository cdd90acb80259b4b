"""What is known of each candidate on one target, from this run and earlier ones."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from ..core.config import Config
from ..core.results import Cause, SpaceCounts, Trial
from .search.space import Space

# These can come from a busy host or a faulty device as well as from the config.
TRANSIENT: frozenset[Cause] = frozenset(
    {"compile_error", "compile_timeout", "crash", "timeout", "measurement_error", "unchecked"}
)


def cause_of(trial: Trial) -> Cause | None:
    rejection = trial.measurement.rejection
    return rejection.cause if rejection else None


def describe_failures(trials: Iterable[Trial]) -> str:
    rejections = [rejection for trial in trials if (rejection := trial.measurement.rejection)]
    tally = Counter(rejection.cause for rejection in rejections)
    summary = ", ".join(f"{count} {cause}" for cause, count in tally.most_common())
    # A config that is only unchecked may be good, so its reason says what the user can mend.
    shown = min(rejections, key=lambda one: one.cause != "unchecked", default=None)
    return f"{summary}. One was {shown}" if shown else "none, yet none has a time"


def count_trials(trials: Collection[Trial], candidates: int, collapsed: int = 0) -> SpaceCounts:
    """`collapsed` launch like one of the candidates, and have no trials."""
    measured = sum(trial.time_us is not None for trial in trials)
    duplicates = sum(cause_of(trial) == "duplicate" for trial in trials)
    unfit = sum(not trial.verdict.fits for trial in trials)
    failed = len(trials) - measured - duplicates - unfit
    return SpaceCounts(candidates + collapsed, collapsed + duplicates, unfit, failed, measured)


class TrialLog:
    def __init__(self, space: Space, save: Callable[[Sequence[Trial]], object]) -> None:
        self._space = space
        self.save = save
        self.trials: dict[Config, Trial] = {}
        self.checked: set[Config] = set()
        """The configs whose outputs were right in this run."""
        self.originals: dict[str | None, Config] = {}
        """For each code hash, the first config that compiled to it."""

    def recall(self, earlier: Iterable[Trial], retry: bool) -> None:
        """Take up the trials of earlier runs, oldest first. `retry` forgets failures that may pass."""
        candidates = set(self._space.configs)
        latest = {trial.config: trial for trial in earlier if trial.config in candidates}
        duplicates = []
        for config, trial in latest.items():
            cause = cause_of(trial)
            if cause == "duplicate":
                duplicates.append(trial)
            elif cause not in TRANSIENT or not (retry or config == self._space.default):
                self.trials[config] = trial
                self.original_of(trial)
        for trial in duplicates:
            if trial.verdict.code_hash in self.originals and trial.config != self._space.default:
                self.trials[trial.config] = trial

    def record(self, trials: Sequence[Trial]) -> None:
        if trials:
            self.save(trials)
            self.trials.update((trial.config, trial) for trial in trials)

    def original_of(self, trial: Trial) -> Config:
        """The config that stands for this trial's compiled code: its own, if no other came first."""
        if not (trial.verdict.fits and trial.verdict.code_hash):
            return trial.config
        return self.originals.setdefault(trial.verdict.code_hash, trial.config)

    def is_duplicate(self, config: Config) -> bool:
        return config in self.trials and cause_of(self.trials[config]) == "duplicate"

    def ranking(self) -> list[tuple[float, Trial]]:
        """The measured trials with their times, fastest first."""
        timed = [(trial.time_us, trial) for trial in self.trials.values() if trial.time_us is not None]
        return sorted(timed, key=lambda pair: pair[0])

    @property
    def best_us(self) -> float | None:
        return next((time_us for time_us, _ in self.ranking()), None)

    def counts(self) -> SpaceCounts:
        return count_trials(self.trials.values(), len(self._space.configs), self._space.collapsed)
