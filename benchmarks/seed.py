"""Fill an empty database with made-up champions and trials, for benchmarks of the service and its pages.

    python benchmarks/seed.py sqlite:////tmp/big.db --champions 100000 --trials 1000000

No time in it was measured or estimated. Never point this at a database that is in use.
"""

import argparse
import math
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count, islice, product
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, case, func, insert, literal, select, true, update

from tiletune.core.config import Config
from tiletune.core.results import Champion, Measurement, Rejection, Source, SpaceCounts, Trial, Verdict
from tiletune.core.row_ranges import cautious_range
from tiletune.core.target import Target, Toolchain
from tiletune.core.values import FLOAT_DTYPES
from tiletune.core.workload import Workload
from tiletune.store import open_store
from tiletune.store.db import rows, tables
from tiletune.store.db.columns import now

CHIPS = ("Ascend910_9382", "Ascend910B3")
OPS = ("rms_norm", "layer_norm", "layer_norm_fwd_1pass", "softmax")
CONDITIONS: tuple[tuple[Toolchain, Source], ...] = (
    (Toolchain("3.2.0", "8.5.0"), "msprof"),
    (Toolchain("3.2.1", "9.0.0"), "msprof"),
)
KERNEL_HASH = "0123456789abcdef"
ROW_COUNTS = tuple(2**power for power in range(4, 17))
TRIALS_PER_RUN = 50


def made_up_champions(total: int, chips: Sequence[str] = CHIPS) -> Iterator[Champion]:
    """Always the same ones, so that a benchmark can tell what to ask for. A larger total adds widths."""
    chance = random.Random(0)
    configs = [_config(index) for index in range(6)]
    targets = [(Target(chip, tools, KERNEL_HASH), source) for tools, source in CONDITIONS for chip in chips]
    subjects = (
        (Workload(op, dtype, row_count, width), target, source)
        for width in count(128, 128)
        for dtype, row_count, op, (target, source) in product(FLOAT_DTYPES, ROW_COUNTS, OPS, targets)
    )
    for workload, target, source in islice(subjects, total):
        min_bytes = 4 * workload.rows * workload.width
        time_us = round(2 + min_bytes / chance.uniform(0.5e6, 1.3e6), 2)
        default_us = round(time_us * chance.uniform(1, 1.8), 2)
        first, last = cautious_range(workload.rows, time_us, default_us)
        yield Champion(
            workload,
            target,
            source,
            chance.choice(configs),
            time_us,
            configs[0],
            min_rows=first,
            max_rows=last,
            method="op" if source == "msprof" else None,
            default_time_us=default_us,
            vendor_time_us=round(time_us * chance.uniform(0.8, 1.5), 2),
            samples_us={"champion": _samples(time_us), "default": _samples(default_us)},
            min_bytes=min_bytes,
            verdict=Verdict(None, 65536, True, False, "code"),
        )


def seed(
    url: str, champions: int, trials: int, nights: int | None = None, chips: Sequence[str] = CHIPS
) -> None:
    """Each champion gets a run and an event on each night, and the runs share the trials evenly."""
    nights = nights or max(1, math.ceil(trials / champions / TRIALS_PER_RUN))
    per_run, longer_runs = divmod(trials, champions * nights)
    with open_store(url) as store:
        with store.database.writing() as connection:
            if connection.scalar(select(tables.runs.c.id).limit(1)):
                raise SystemExit(f"{store.database.name} is not empty")
            first_night = now() - timedelta(days=nights - 1)
            _add_champions(connection, made_up_champions(champions, chips), first_night)
            for night in range(nights):
                _add_night(connection, night * champions, first_night + timedelta(days=night))
            share = case((tables.runs.c.id <= longer_runs, per_run + 1), else_=per_run)
            connection.execute(update(tables.runs).values(trial_count=share))
            last_run = tables.champions.c.id + (nights - 1) * champions
            connection.execute(update(tables.champions).values(run_id=last_run))
            _add_trials(connection, per_run + bool(longer_runs))
        if not store.database.is_sqlite:
            with store.database.writing() as connection:
                connection.exec_driver_sql("ANALYZE")  # As autovacuum would have by now.


def _add_champions(connection: Connection, champions: Iterator[Champion], first_night: datetime) -> None:
    moment = now()
    values = (
        {
            **rows.subject_values(champion.workload, champion.target, champion.source),
            **rows.result_values(champion),
            "family_key": rows.family_key(champion.workload),
            "revision": revision,
            "created_at": first_night,
            "updated_at": moment,
        }
        for revision, champion in enumerate(champions, 1)
    )
    while batch := list(islice(values, 5000)):
        connection.execute(insert(tables.champions), batch)
    column = tables.champions.c
    latest = select(column.chip, func.max(column.revision), func.max(column.updated_at)).group_by(column.chip)
    connection.execute(insert(tables.chip_revisions).from_select(["chip", "revision", "changed_at"], latest))


def _add_night(connection: Connection, earlier_runs: int, moment: datetime) -> None:
    column = tables.champions.c
    counts = SpaceCounts(candidates=200, collapsed=120, rejected_by_screen=10, measured=40).to_json()
    run = {"status": "finished", "versions": {}, "budget": 40, "counts": counts, "trial_count": 0}
    process = {"host": "seed", "pid": 0, "start_revision": 0}
    moments = dict.fromkeys(("started_at", "alive_at", "ended_at"), moment)
    subject = {one.name: column[one.name] for one in tables.subject_columns()}
    _copy_champions(connection, tables.runs, {**subject, "method": column.method}, run | process | moments)
    result = {one.name: column[one.name] for one in tables.result_columns()}
    links = {"champion_id": column.id, "run_id": column.id + earlier_runs}
    event = {"kind": "confirmed" if earlier_runs else "promoted", "created_at": moment}
    _copy_champions(connection, tables.champion_events, {**result, **links}, event)


def _copy_champions(
    connection: Connection, table: Table, copied: Mapping[str, ColumnElement[Any]], fixed: dict[str, Any]
) -> None:
    """A row for each champion, made inside the database, which is many times faster than sending it."""
    values = dict(copied) | {name: literal(value, table.c[name].type) for name, value in fixed.items()}
    source = select(*values.values()).order_by(tables.champions.c.id)
    connection.execute(insert(table).from_select(list(values), source))


def _add_trials(connection: Connection, most_per_run: int) -> None:
    """Those of the first run are sent, and the other runs get copies."""
    if not most_per_run:
        return
    first = [rows.trial_values(_trial(index)) for index in range(most_per_run)]
    connection.execute(insert(tables.trials).values(run_id=1, created_at=now()), first)
    model, run = tables.trials.alias("model"), tables.runs.c
    copies = (
        select(run.id, run.started_at, *(model.c[name] for name in first[0]))
        .select_from(tables.runs.join(model, true()))
        .where(run.id > 1, model.c.id <= run.trial_count)
        .order_by(run.id, model.c.id)
    )
    connection.execute(insert(tables.trials).from_select(["run_id", "created_at", *first[0]], copies))


def _trial(index: int) -> Trial:
    verdict = Verdict(None, 8192 * (index % 6 + 1), True, False, f"code{index}")
    if index % 6 == 5:
        rejection = Rejection("ub_overflow", "needs 262144 bytes of UB")
        return Trial(_config(index), replace(verdict, rejection=rejection), Measurement(rejection=rejection))
    return Trial(_config(index), verdict, Measurement((10.0 + index * 7 % 23,)))


def _config(index: int) -> Config:
    tile = {"BT": 2 ** (index % 6), "BLOCK_N": 128 << index // 6 % 5, "grid_multiple": index // 30 + 1}
    return Config({"variant": "whole_row", **tile, "multibuffer": True, "num_warps": 4, "num_stages": 2})


def _samples(time_us: float) -> tuple[float, ...]:
    return tuple(round(time_us * factor, 2) for factor in (0.98, 0.99, 1, 1.01, 1.03))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url", help="an empty database, as in TILETUNE_DATABASE_URL")
    parser.add_argument("--champions", type=int, default=100_000)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument(
        "--nights", type=int, help=f"runs per champion; by default, one per {TRIALS_PER_RUN} trials"
    )
    arguments = parser.parse_args()
    if arguments.champions < 1 or arguments.trials < 0 or (arguments.nights or 0) < 0:
        parser.error("--champions and --nights must be positive, and --trials must not be negative")
    start = time.monotonic()
    seed(arguments.url, arguments.champions, arguments.trials, arguments.nights)
    print(
        f"{arguments.champions} champions and {arguments.trials} trials in {time.monotonic() - start:.0f} s"
    )


if __name__ == "__main__":
    main()
