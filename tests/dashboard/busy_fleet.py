"""What the made-up fleet lacks: models that report, a range of rows, a user's kernel, and a bad night."""

from dataclasses import replace

from tests.dashboard.fleet import NEW, OLD
from tests.support.records import CHIP, make_champion, make_config, make_workload, store_champion
from tiletune.core.config import Config
from tiletune.core.usage import Usage
from tiletune.core.workload import Workload
from tiletune.nightly.report import conclude
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import AttemptResult, Task
from tiletune.store.pool.workers import Environment

ENVIRONMENT = Environment(CHIP, "msprof", "msprof", NEW.toolchain)
NORM = make_workload("rms_norm", "bf16", (1024, 5120))
GATED = Workload.named("gated_norm", "bf16", (64, 2048), {"heads": 4})
RUNGS = ((1, 1, 1, 3), (8, 1, 4, 40), (64, 2, 41, 128), (1024, 8, 256, 2000), (8192, 16, 1500, 16384))
"""The tuned row count, BT, and the first and last row count that it suits."""


def add_rows(store):
    for rows, BT, first, last in RUNGS:
        time_us = 2 + rows / 64
        times = {"time_us": time_us, "default_time_us": time_us * 1.5, "vendor_time_us": 3 + rows / 60}
        champion = make_champion(NORM.with_rows(rows), NEW, BT=BT, min_rows=first, max_rows=last, **times)
        store_champion(store, champion)


def add_users_kernel(store):
    for rows, chunk in ((64, 4), (4096, 32)):
        configs = {"config": Config(CHUNK=chunk, mode="Fast"), "default_config": Config(CHUNK=1, mode="safe")}
        times = {"time_us": 4 + rows / 200, "default_time_us": 5 + rows / 50}
        store_champion(store, make_champion(GATED.with_rows(rows), NEW, **configs, **times))


def report(store, model, target, *calls):
    """Each call is a workload, a count, what ran, and why."""
    usages = [Usage(one, count, 0, 0, target.kernel_hash, *ran) for one, count, *ran in calls]
    store.demand.add(CHIP, usages, model=model, toolchain=target.toolchain)


def add_models(store):
    """After `add_rows`. A call at 1024 rows saves 9 us."""
    untuned = make_workload("softmax", "fp32", (7, 77))
    served = (NORM, 6_000_000, "measured"), (NORM.with_rows(512), 1_000_000, "measured")
    report(store, "qwen3-32b", NEW, *served, (untuned, 1_000_000, "default", "untuned"))
    report(store, "qwen3-32b", OLD, (NORM, 1_500_000, "default", "other_toolchain"), (NORM, 500_000, "stale"))
    report(store, None, NEW, (untuned, 40, "default", "untuned"))


def add_bad_night(store):
    """After `add_rows`. It finishes with two failed steps and three regressions. Returns its id."""
    workloads = [NORM.with_rows(rows) for rows, *_ in RUNGS]
    worker = store.workers.register(ENVIRONMENT, 0, None, 3600, in_pool=False)
    tasks = [Task("retime", one) for one in workloads]
    night = store.nightly.begin(ENVIRONMENT, Limits(7200, 900, 30), [*tasks, Task("demand", GATED)], worker)
    first = store.champions.find(workloads[0], NEW, "msprof").champion
    store_champion(store, replace(first, config=make_config(1, multibuffer=False)))
    for workload in workloads[:3]:
        stored = store.champions.find(workload, NEW, "msprof")
        usual = stored.champion.time_us
        store.regressions.open(stored.champion, Slowdown(usual, NEW, 0.03, usual * 1.5, NEW), night.id)
        times = {"time_us": usual * 1.5, "baseline_us": usual, "method": "op"}
        store.nightly_steps.end(
            store.nightly_steps.start_next(night.id), AttemptResult("done", times, seconds=12)
        )
    for _ in workloads[3:]:
        failed = AttemptResult("failed", error="the champion cannot be timed: <no data>", seconds=3)
        store.nightly_steps.end(store.nightly_steps.start_next(night.id), failed)
    conclude(store, night)
    return night.id
