"""Evidence for one config that a person chose, whether or not a search would have tried it."""

from dataclasses import replace

from ..backends.base import Backend
from ..core.config import Config
from ..core.results import Trial
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from ..store import Store
from . import evaluate
from .calls import ready
from .row_checks import Faulty, RowChecks
from .stored_run import stored_run
from .trial_log import cause_of, count_trials


def try_config(workload: Workload, config: Config, backend: Backend, store: Store) -> tuple[Trial, RowRange]:
    """Compile, check and time the config beside the default, store that as a run, and promote nothing.

    Also gives what the checks covered of the range that a pin would restore.
    """
    workload = ready(workload, backend.chip, store)
    stored = store.champions.find(workload, backend.target(workload.op), backend.source)
    suits = (stored and store.pins.former_range(stored.id, config)) or (workload.rows, workload.rows)
    configs = list(dict.fromkeys([config, backend.default(workload)]))
    trials: list[Trial] = []
    with stored_run(
        store, backend, workload, len(configs), lambda: count_trials(trials, len(configs))
    ) as run:
        checked = evaluate.screen_and_check(backend, workload, configs)
        if not cause_of(checked[0]):
            try:
                suits = RowChecks(backend).cover(workload, config, suits).suits
            except Faulty as fault:
                checked[0] = evaluate.rejected(checked[0], fault.rejection)
        trials += filter(cause_of, checked)
        if right := evaluate.not_rejected(checked):
            readings = backend.measure(workload, [one.config for one in right], backend.spec.repeats.heat)
            for trial, reading in zip(right, readings, strict=True):
                trials.append(replace(trial, measurement=reading, phase="race"))
        store.runs.add_trials(run.id, trials)
    return next(trial for trial in trials if trial.config == config), suits
