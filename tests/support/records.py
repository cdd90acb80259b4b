"""Made-up champions and trials, for tests of whatever stores or serves them."""

from tiletune.core.config import Config
from tiletune.core.diagnosis import Diagnosis, SlowestLaunch
from tiletune.core.results import Champion, Measurement, Rejection, SpaceCounts, Trial, Verdict
from tiletune.core.target import Target, Toolchain
from tiletune.core.workload import MAX_ROWS, Workload

CHIP = "Ascend910_9382"


def make_workload(op="rms_norm", dtype="fp16", shape=(64, 1024), **attrs):
    return Workload.create(op, dtype, shape, attrs)


def make_target(chip=CHIP, triton="3.2.0", cann="8.5.0", compiler=None, kernel_hash="0123456789abcdef"):
    return Target(chip, Toolchain(triton, cann, compiler), kernel_hash)


def make_config(BT=4, **changes):
    common = {"grid_multiple": 1, "multibuffer": True, "num_warps": 4, "num_stages": 2}
    return Config({"variant": "whole_row", "BT": BT, "BLOCK_N": 1024, **common, **changes})


def make_trial(BT=4, time_us=10.0, phase="search"):
    samples = (time_us * 0.99, time_us, time_us * 1.02)
    verdict = Verdict(None, 8192 * BT, True, False, f"code{BT}")
    return Trial(make_config(BT), verdict, Measurement(samples), phase)


def make_rejected_trial(BT=64, cause="ub_overflow", detail="needs 524288 bytes of UB"):
    rejection = Rejection(cause, detail)
    return Trial(make_config(BT), Verdict(rejection, 8192 * BT), Measurement(rejection=rejection))


def make_diagnoses(location="/srv/models/site-packages/our_kernels/normalisation/gated_rms_norm.py:41"):
    fast = Diagnosis(99.5, "memory", 0.74, 0, 0.02, None, "It is near the memory limit.")
    slow = Diagnosis(
        180.25, "scalar", 0.41, 8, 0.37, location, "Give the addresses as a start plus `tl.arange`."
    )
    return {"champion": SlowestLaunch("norm_rows", 1, fast), "default": SlowestLaunch("norm_steps", 2, slow)}


def make_champion(workload=None, target=None, source="msprof", BT=4, time_us=10.0, **fields):
    """It suits every row count, unless `fields` say otherwise."""
    trial = make_trial(BT, time_us)
    defaults = {
        "config": trial.config,
        "default_config": make_config(1),
        "default_time_us": 20.0,
        "samples_us": {"champion": trial.measurement.samples_us, "default": (19.5, 20.0, 20.5)},
        "verdict": trial.verdict,
        "method": "op" if source == "msprof" else None,
        "min_rows": 1,
        "max_rows": MAX_ROWS,
    }
    return Champion(
        workload or make_workload(), target or make_target(), source, time_us=time_us, **defaults | fields
    )


def begin_run(store, champion=None):
    """Begin a run on the workload, target, source and method of `champion`."""
    champion = champion or make_champion()
    versions = {"triton-ascend": champion.target.toolchain.triton}
    return store.runs.begin(
        champion.workload, champion.target, champion.source, versions, 30, champion.method
    )


def store_champion(store, champion=None, trials=()):
    """Store a finished run that promotes `champion`, and return the run's id."""
    champion = champion or make_champion()
    run_id = begin_run(store, champion)
    store.runs.add_trials(run_id, trials)
    store.champions.promote(run_id, champion)
    measured = sum(trial.time_us is not None for trial in trials)
    store.runs.end(run_id, "finished", SpaceCounts(candidates=len(trials), measured=measured))
    return run_id
