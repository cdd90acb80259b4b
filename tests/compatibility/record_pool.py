"""Record a pool at work, with rows in every table, on both databases. Built-in times are made up."""

import contextlib
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from fastapi.testclient import TestClient

from tests.support.orders import Consumer, store_job
from tests.support.postgres import running_postgres
from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.api.app import create_app
from tiletune.core.results import SpaceCounts
from tiletune.core.usage import ConfigFailure, Usage
from tiletune.jobs.queue import Queue
from tiletune.nightly.report import conclude
from tiletune.settings import Settings
from tiletune.store import open_store
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.champions.removals import note_removal
from tiletune.store.db.columns import now
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import AttemptResult, Task
from tiletune.store.pool.workers import Environment

OLD, NEW = make_target(), make_target(cann="9.0.0", compiler="bishengir 1.1.0")
ENVIRONMENT = Environment(CHIP, "msprof", "msprof", NEW.toolchain)
LIMITS = Limits(7200, 900, 30)
PINNED, RETIRED, SLOWED = (make_workload(shape=(64, width)) for width in (256, 512, 1024))
WANTED = make_workload("softmax", "fp32", (8, 128))
PROGRAM = "users_kernels.py"


def add_champions(store):
    details = {"vendor_time_us": 12.5, "host_time_us": 40.0, "vendor_host_time_us": 9.0, "min_bytes": 2**33}
    first = make_champion(PINNED, OLD, **details, pipe_utilisation={"vector": 0.5})
    store_champion(store, first, [make_trial(2, 15.0), make_rejected_trial(), make_trial(4, 10.0, "race")])
    store_champion(store, replace(first, config=make_config(8), time_us=1 / 3))
    store.pins.roll_back(1, note="slower inside the model")

    store_champion(store, retired := make_champion(RETIRED, OLD))
    run_id = begin_run(store, retired)
    store.runs.add_trials(run_id, [make_rejected_trial(4, "wrong_output", "y differs")])
    store.runs.end(run_id, "failed", SpaceCounts(candidates=1, failed=1), "no config is usable")

    store_champion(store, make_champion(SLOWED, OLD))
    store_champion(store, make_champion(SLOWED, make_target(cann=None), "estimate"))
    store_champion(store, make_champion(SLOWED, make_target("NVIDIA H100", cann=None), "cuda"))
    begin_run(store, make_champion(WANTED, NEW))


def add_demand(store):
    store.demand.add(CHIP, [Usage(SLOWED, 2**40)], [ConfigFailure(SLOWED, make_config(), "does not compile")])
    store.demand.add_profile(CHIP, [Usage(WANTED, 9, 9, 81.5)], "digest", "op_summary.csv")


def add_night(store):
    steps = store.nightly_steps
    slowed, pinned = (store.champions.find(one, OLD, "msprof") for one in (SLOWED, PINNED))
    night = store.nightly.begin(ENVIRONMENT, LIMITS, [Task("regression", SLOWED), Task("suite", WANTED)])
    store.regressions.open(slowed.champion, Slowdown(10.0, OLD, 0.03, 12.0, NEW), night.id)
    accepted = store.regressions.open(pinned.champion, Slowdown(10.0, OLD, 0.03, 11.0, OLD), night.id)
    store.regressions.follow(replace(pinned.champion, time_us=11.5))
    store.regressions.mark_tuned(pinned.champion)
    store.regressions.accept(accepted.id)
    result = {**slowed.champion.to_json(), "raced": True}
    steps.end(steps.start_next(night.id), AttemptResult("done", result, seconds=60.0))
    conclude(store, night)
    store.nightly.note_webhook(night.id, "delivered")


def add_pool(store):
    workers = [store.workers.register(ENVIRONMENT, device, "0 2 * * *", 60) for device in range(2)]
    store.workers.report_device(workers[1], 3, "msprof exited with status 1", set_aside=True)
    orders = [
        Order(CHIP, "msprof", workload, 30, 600.0, toolchain={"cann": "9.0.0"})
        for workload in (SLOWED, PINNED, RETIRED, WANTED)
    ]
    done = AttemptResult("done", store.champions.current(SLOWED, OLD, "msprof").to_json())
    if store.database.is_sqlite:
        store_job(store, orders[0], workers[0], done)
        return
    queue = Queue(store)
    for order in orders:
        queue.submit(order)
    first, second = (Consumer(store, ENVIRONMENT, one) for one in workers)
    first.end(first.take(), done)
    second.fail(second.take(), AttemptResult("waiting", error="the device does not answer"), pause=True)
    second.report(second.take(), {"stage": "search", "measured": 2})

    tasks = [Task("retime", one) for one in (PINNED, RETIRED, SLOWED)] + [Task("demand", WANTED, "9 calls")]
    queue.begin_night(ENVIRONMENT, LIMITS, tasks, now())
    first.end(first.take(), AttemptResult("failed", error="the champion cannot be timed", seconds=5.0))
    first.end(first.take(), AttemptResult("skipped", error="its champion was retired", seconds=0.5))
    first.report(first.take(), {"stage": "retime", "workload": SLOWED.key})


def run_python(url, folder, *arguments, **settings):
    """Beside the user's program, which is in `folder`. Returns what it printed."""
    env = os.environ | {"TILETUNE_DATABASE_URL": url, "PYTHONDONTWRITEBYTECODE": "1"} | settings
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def add_users_kernels(store, url, folder):
    """Really tuned, offline. `scale` is then pinned to a config that never won, and rolled back."""
    offline = "--chip", CHIP, "--backend", "offline"
    scale = "scale", "--shape", "256x128", "--dtype", "fp32"
    for arguments in (
        ("tune", "--run", shlex.join([sys.executable, PROGRAM, "256", "npu"]), *offline),
        ("pin", *scale, "--plugin", Path(PROGRAM).stem, "--config", "BT=2", "--measure", *offline),
        ("rollback", *scale, "--note", "slower inside the model"),
    ):
        run_python(url, folder, "-m", "tiletune", *arguments)
    [(workload, call, _)] = store.calls.of_width("scale", 128)
    used = {**workload.to_json(), "calls": 7, "ran": "estimate", "call": call}
    post = {"chip": CHIP, "model": "a-model", "sender": "a-sender", "sequence": 1, "workloads": [used]}
    with TestClient(create_app(Settings(database_url=url)), base_url="http://127.0.0.1") as client:
        client.post("/v1/demand", json=post).raise_for_status()
    order = Order(CHIP, "offline", workload.with_rows(1024), 3, min_rows=600)
    if store.database.is_sqlite:
        store_job(store, order)
    else:
        Queue(store).submit(order)


def fill(url, folder):
    """Returns the chip's snapshot."""
    with open_store(url) as store, patch("socket.gethostname", return_value="example"):
        for add in (add_champions, add_demand, add_night, add_pool):
            add(store)
        add_users_kernels(store, url, folder)
        with store.database.writing() as connection:
            note_removal(connection, CHIP)
            connection.exec_driver_sql("UPDATE runs SET host = 'example'")
        return store.served.of(CHIP).snapshot()


def record(folder):
    folder.mkdir()
    shutil.copy(Path(__file__).with_name(PROGRAM), folder)
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "tiletune.db")
        (folder / "snapshot.json").write_bytes(fill(f"sqlite:///{database}", folder))
        with contextlib.closing(sqlite3.connect(database)) as connection:
            (folder / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n")
    with running_postgres() as server:
        fill(url := server.new_database(), folder)
        command = [server.binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Without comments, blank lines, psql's own commands, and settings that another server may lack.
    noise = re.compile(r"^(--.*|\\.*|SET \w+_timeout .*|)\n", re.MULTILINE)
    (folder / "postgres.sql").write_text(noise.sub("", dump))
