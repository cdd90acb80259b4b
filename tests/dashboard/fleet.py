"""A made-up pool with a little of everything that the pages show."""

import random
from dataclasses import replace
from datetime import timedelta
from itertools import product
from unittest.mock import patch

from tests.support.orders import store_job
from tests.support.records import (
    CHIP,
    make_champion,
    make_config,
    make_diagnoses,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.target import Toolchain
from tiletune.core.usage import ConfigFailure, Usage
from tiletune.core.workload import Workload
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.db.columns import now
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import AttemptResult
from tiletune.store.pool.workers import Environment

OTHER_CHIP, MARKUP_CHIP = "Ascend910B3", "Ascend910B4"
TOKEN = "client-secret"
OLD, NEW = make_target(), make_target(cann="9.0.0")
STAR = make_workload("rms_norm", "bf16", (4096, 7168))
"""Has a search, twelve nights on two toolchains, and a regression."""
MARKUP = '<a href="/injected">x</a><img src=x onerror=alert(1)></script><b>&lt;%{x}'
OPS = ("rms_norm", "layer_norm", "softmax", "add_rms_norm", "rms_norm_grad")
SHAPES = list(product((16, 2048, 16384), (128, 1024, 4096, 32768)))


def measured(chance, workload, target, slowdown=1.0, gain=None, source="msprof"):
    min_bytes = 4 * workload.rows * workload.width
    time_us = (3 + min_bytes / 1.2e6) * slowdown * chance.uniform(0.99, 1.01)
    times = {
        "champion": time_us,
        "default": time_us * (gain or chance.uniform(1, 1.9)),
        "vendor": time_us * (1.1 if gain else chance.uniform(0.85, 1.5)),
    }
    factors = (0.975, 0.99, 1, 1.015, 1.03)
    return make_champion(
        workload,
        target,
        source,
        time_us=time_us,
        default_time_us=times["default"],
        vendor_time_us=times["vendor"],
        samples_us={role: tuple(one * factor for factor in factors) for role, one in times.items()},
        min_bytes=min_bytes,
        host_time_us=38.0,
        pipe_utilisation={"vector": 0.62, "scalar": 0.11, "mte2": 0.88, "mte3": 0.41},
        diagnoses=make_diagnoses(),
    )


def search(chance, time_us):
    trials = []
    for BT, width in product((1, 2, 4, 8, 16), (512, 1024, 2048, 4096)):
        slower = 1 if (BT, width) == (4, 1024) else chance.uniform(1.03, 2)
        trial = make_rejected_trial(BT) if BT * width > 16384 else make_trial(BT, time_us * slower)
        trials.append(replace(trial, config=make_config(BT, BLOCK_N=width)))
    chance.shuffle(trials)
    return [*trials, make_trial(4, time_us, "race"), make_trial(1, time_us * 1.4, "race")]


def add_champions(store):
    chance = random.Random(0)
    for night in range(12):
        upgraded = night >= 8
        champion = measured(chance, STAR, NEW if upgraded else OLD, 1.18 if upgraded else 1, gain=1.4)
        with patch("tiletune.store.champions.current.now", return_value=now() - timedelta(days=11 - night)):
            store_champion(store, champion, search(chance, champion.time_us) if night in (0, 8) else ())
    for op, shape, target in product(OPS, SHAPES, (OLD, NEW, make_target(OTHER_CHIP))):
        workload = make_workload(op, "fp16", shape)
        store_champion(store, measured(chance, workload, target, chance.uniform(0.9, 1.2)))
    offline = make_target(cann=None, compiler="ascendnpu-ir 1.2.0")
    guess = make_champion(STAR, offline, "estimate", time_us=90.0, default_time_us=135.0, min_bytes=10**8)
    store_champion(store, guess, search(chance, 90.0))


def add_wide_search(store):
    """More tile widths than a phone has room for, and a champion at the last. Returns its id."""
    configs = [make_config(BLOCK_N=2**power) for power in range(4, 14)]
    trials = [replace(make_trial(time_us=20 - number), config=one) for number, one in enumerate(configs)]
    champion = make_champion(target=make_target("Ascend910B2"), source="estimate", config=configs[-1])
    store_champion(store, champion, trials)
    return store.champions.find(champion.workload, champion.target, "estimate").id


def add_pool(store):
    environment = Environment(CHIP, "msprof", "msprof", NEW.toolchain)
    night = store.nightly.begin(environment, Limits(7200, 900, 30), [])
    store.nightly.end(night.id, "finished", None, {"text": "61 timed again, 1 tuned. Open regressions: 1."})
    star = store.champions.find(STAR, NEW, "msprof")
    store.regressions.open(star.champion, Slowdown(100.0, OLD, 0.03, 118.0, NEW), night.id)
    waiting = make_workload("softmax", "fp32", (64, 151936))
    store.demand.add(CHIP, [Usage(STAR, 9000), Usage(waiting, 1000)])
    workers = [store.workers.register(environment, device, None, 3600) for device in range(2)]
    store.workers.report_device(workers[1], 3, "msprof exited with status 1", set_aside=True)
    done, running, queued = (Order(CHIP, "msprof", one, 30) for one in (STAR, waiting, make_workload()))
    store_job(store, done, workers[0], AttemptResult("done", star.champion.to_json()))
    progress = {"stage": "search", "measured": 12, "best_time_us": 71.3, "source": "msprof"}
    store_job(store, running, workers[0], progress=progress)
    store_job(store, queued)


def add_markup(store):
    """`MARKUP` wherever a plugin, a tool or a client can put text. Returns the latest champion's id."""
    workload = Workload(MARKUP, "fp16", 8, 128, (("mode", MARKUP),))
    config = make_config(variant=MARKUP)
    trials = [replace(make_trial(), config=config), make_rejected_trial(64, "compile_error", MARKUP)]
    targets = [make_target(MARKUP_CHIP, cann=cann) for cann in ("8.5.0", MARKUP)]
    for target in targets:
        store_champion(
            store, make_champion(workload, target, config=config, diagnoses=make_diagnoses(MARKUP)), trials
        )
    stored = store.champions.find(workload, targets[1], "msprof")
    store.regressions.open(stored.champion, Slowdown(5.0, targets[0], 0.03, 10.0, targets[1]))
    unknown = Usage(workload.with_rows(9), 1)
    store.demand.add(MARKUP_CHIP, [unknown], [ConfigFailure(workload, config, MARKUP)])
    worker = store.workers.register(
        Environment(MARKUP_CHIP, "msprof", "msprof", Toolchain(MARKUP)), 0, None, 3600
    )
    store_job(
        store, Order(MARKUP_CHIP, "msprof", workload, 30), worker, AttemptResult("failed", error=MARKUP)
    )
    return stored.id
