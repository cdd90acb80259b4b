"""Record a pool at work, with rows in every table, on both databases. Its times are made up."""

import contextlib
import re
import sqlite3
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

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
from tiletune.core.results import SpaceCounts
from tiletune.core.usage import ConfigFailure, Usage
from tiletune.jobs.queue import Queue
from tiletune.nightly.report import conclude
from tiletune.store import open_store
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.db.columns import now
from tiletune.store.pool.jobs import Order, Retries
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import Task
from tiletune.store.pool.workers import Environment

OLD, NEW = make_target(), make_target(cann="9.0.0", compiler="bishengir 1.1.0")
PLACE = Environment(CHIP, "msprof", "msprof", NEW.toolchain)
PINNED, RETIRED, SLOWED = (make_workload(shape=(64, width)) for width in (256, 512, 1024))
WANTED = make_workload("softmax", "fp32", (8, 128))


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


def add_nights(store):
    limits, steps = Limits(7200, 900, 30), store.nightly_steps
    slowed, pinned = (store.champions.find(one, OLD, "msprof") for one in (SLOWED, PINNED))
    night = store.nightly.begin(PLACE, limits, [Task("regression", SLOWED), Task("suite", WANTED)])
    store.regressions.open(slowed, Slowdown(10.0, OLD, 0.03, 12.0, NEW), night.id)
    accepted = store.regressions.open(pinned, Slowdown(10.0, OLD, 0.03, 11.0, OLD), night.id)
    store.regressions.follow(replace(pinned.champion, time_us=11.5))
    store.regressions.mark_tuned(pinned.champion)
    store.regressions.accept(accepted.id)
    steps.end(steps.claim(night.id), "done", 60.0, {**slowed.champion.to_json(), "raced": True})
    conclude(store, night)
    store.nightly.note_webhook(night.id, "delivered")

    tasks = [Task("retime", one) for one in (PINNED, RETIRED, SLOWED)] + [Task("demand", WANTED, "9 calls")]
    night = store.nightly.begin_on_pool(PLACE, limits, tasks, now(), devices=1)
    steps.end(steps.claim(night.id, 1), "failed", 5.0, error="the champion cannot be timed")
    steps.end(steps.claim(night.id, 1), "skipped", 0.5, error="its champion was retired")
    steps.claim(night.id, 1)


def add_jobs(store):
    workers = [store.workers.register(PLACE, device, "0 2 * * *", 60) for device in range(2)]
    store.workers.report_device(workers[1], 3, "msprof exited with status 1", set_aside=True)
    for workload in (SLOWED, PINNED, WANTED):
        store.jobs.submit(Order(CHIP, "msprof", workload, 30, 600.0, toolchain={"cann": "9.0.0"}))

    def issue_tickets():
        if not store.database.is_sqlite:
            queue = Queue(store)
            with store.database.writing() as connection:
                live = "SELECT ticket_id FROM jobs WHERE status IN ('waiting', 'running') AND ticket_id > 0"
                connection.exec_driver_sql(f"DELETE FROM procrastinate_jobs WHERE id NOT IN ({live})")
            queue.issue_tickets()

    def claim(job_id, worker_id):
        with store.database.writing() as connection:
            ticket_id = connection.exec_driver_sql(f"SELECT ticket_id FROM jobs WHERE id = {job_id}").scalar()
            if ticket_id:
                # As a worker's courier takes it.
                connection.exec_driver_sql(
                    "UPDATE procrastinate_jobs SET status = 'doing', worker_id = "
                    f"(SELECT worker_id FROM procrastinate_register_worker_v1()) WHERE id = {ticket_id}"
                )
        return store.jobs.claim(job_id, ticket_id, worker_id)

    issue_tickets()
    store.jobs.succeed(claim(2, workers[0]), store.champions.current(SLOWED, OLD, "msprof").to_json())
    store.jobs.fail(claim(3, workers[1]), "the device does not answer", Retries(3, 30))
    store.jobs.report(claim(1, workers[0]), {"stage": "retime", "workload": SLOWED.key})
    issue_tickets()


def fill(url):
    """Returns the chip's snapshot."""
    with open_store(url) as store, patch("socket.gethostname", return_value="example"):
        for add in (add_champions, add_demand, add_nights, add_jobs):
            add(store)
        return store.served.of(CHIP).snapshot()


def record(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "tiletune.db")
        (folder / "snapshot.json").write_bytes(fill(f"sqlite:///{database}"))
        with contextlib.closing(sqlite3.connect(database)) as connection:
            (folder / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n")
    with running_postgres() as server:
        fill(url := server.new_database())
        command = [server.binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Without comments, blank lines, psql's own commands, and settings that another server may lack.
    noise = re.compile(r"^(--.*|\\.*|SET \w+_timeout .*|)\n", re.MULTILINE)
    (folder / "postgres.sql").write_text(noise.sub("", dump))
