"""Evidence for one config that an operator chose, whether or not a search would have tried it."""

import contextlib
from dataclasses import replace

from ..backends.base import Backend
from ..core.config import Config
from ..core.errors import TiletuneError
from ..core.results import SpaceCounts, Trial
from ..core.workload import Workload
from ..kernels.operator import load_operator
from ..store import Store
from . import evaluate
from .trial_log import cause_of


def try_config(workload: Workload, config: Config, backend: Backend, store: Store) -> Trial:
    """Compile, check and time the config beside the default, store that as a run, and promote nothing."""
    configs = list(dict.fromkeys([config, load_operator(workload.op).default(workload, backend.chip)]))
    subject = (workload, backend.target(workload.op), backend.source)
    run_id = store.runs.begin(*subject, backend.versions(), len(configs), backend.method)
    try:
        trials = _tried(workload, configs, backend)
        store.runs.add_trials(run_id, trials)
    except Exception as error:
        with contextlib.suppress(TiletuneError):
            store.runs.end(run_id, "failed", SpaceCounts(len(configs)), str(error) or type(error).__name__)
        raise
    unfit = sum(not trial.verdict.fits for trial in trials)
    measured = sum(trial.time_us is not None for trial in trials)
    store.runs.end(
        run_id, "finished", SpaceCounts(len(trials), 0, unfit, len(trials) - unfit - measured, measured)
    )
    return next(trial for trial in trials if trial.config == config)


def _tried(workload: Workload, configs: list[Config], backend: Backend) -> list[Trial]:
    checked = evaluate.check(backend, workload, evaluate.screen(backend, workload, configs, None), None)
    right = evaluate.standing(checked)
    repeats = backend.spec.repeats.heat
    readings = backend.measure(workload, [trial.config for trial in right], repeats) if right else []
    raced = [
        replace(one, measurement=reading, phase="race") for one, reading in zip(right, readings, strict=True)
    ]
    return [trial for trial in checked if cause_of(trial)] + raced
