"""Time every dashboard page with ten thousand stored trials and with a million.

    python benchmarks/pages.py
    python benchmarks/pages.py --empty-database URL --empty-database URL ...   # four, for PostgreSQL

Four made-up databases are served by `tiletune serve` at once, and asked in turn over HTTP:

    small    200 champions, 1 night:        10,000 trials
    deep     200 champions, 100 nights:  1,000,000 trials
    wide     20,000 champions, 1 night:  1,000,000 trials
    huge     100,000 champions, 1 night: 1,000,000 trials

Each night gives every champion a run, a history event and a job, gives every chip a nightly run, and closes
a regression for one champion in 200. One in 200 has an open regression, and every workload has demand. The
workload whose page is timed tries new configs every night, so its search deepens with its history.

Each page is asked just after a champion has changed, when the server remembers nothing, and then again. The
exit status is 1 if deep / small is above 3 for any. Wide and huge show the cost of more champions.
"""

import argparse
import hashlib
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import environ
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
from seed import CHIPS, made_up_champions, seed
from sqlalchemy import Connection, insert, literal, select, update

from tiletune.core.usage import Usage
from tiletune.store import Store, open_store
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.champions.revisions import next_revision
from tiletune.store.db import tables
from tiletune.store.pool import tables as pool_tables
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.workers import Environment

TARGET = 3.0
PAGES = {
    "overview": "/",
    "champions": "/champions",
    "champions, sorted": "/champions?sort=default&order=desc",
    "champions, searched": f"/champions?q=softmax+fp16&chip={CHIPS[0]}&targets=current",
    "workload": "/champions/1",
    "regressions": "/regressions",
    "compare": "/compare",
    "activity": "/activity",
    "operator": "/operators/rms_norm",
    "demand": "/demand",
    "models": "/models",
    "nightly runs": "/nightly",
}
DOWNLOAD = "/champions.csv"


class Size(NamedTuple):
    champions: int
    trials: int
    nights: int


def sizes(scale: float) -> dict[str, Size]:
    many = round(100 * scale)
    return {
        "small": Size(200, 10_000, 1),
        "deep": Size(200, 10_000 * many, many),
        "wide": Size(200 * many, 10_000 * many, 1),
        "huge": Size(1000 * many, 10_000 * many, 1),
    }


def fill(url: str, size: Size) -> None:
    seed(url, *size)
    with open_store(url) as store:
        with store.database.writing() as connection:
            _vary_the_timed_search(connection)
            _add_a_job_for_each_run(connection)
        _add_nights(store, size)
        workloads = {champion.workload for champion in made_up_champions(size.champions)}
        store.demand.add(None, [Usage(one, 100) for one in workloads])
        if not store.database.is_sqlite:
            with store.database.writing() as connection:
                connection.exec_driver_sql("ANALYZE")


def _vary_the_timed_search(connection: Connection) -> None:
    """Seeded runs repeat one search, which the page would fold into one night's."""
    runs, trials = tables.runs.c, tables.trials.c
    timed = connection.execute(select(tables.champions).where(tables.champions.c.id == 1)).one()
    theirs = select(runs.id).where(
        runs.workload_key == timed.workload_key, runs.target_key == timed.target_key
    )
    for trial in connection.execute(select(tables.trials).where(trials.run_id.in_(theirs))).all():
        config = {**trial.config, "num_stages": trial.run_id}
        connection.execute(update(tables.trials).where(trials.id == trial.id).values(config=config))


def _add_a_job_for_each_run(connection: Connection) -> None:
    runs, jobs = tables.runs.c, pool_tables.jobs
    fixed = {"backend": "msprof", "toolchain": {}, "trials": 40, "fresh": False, "status": "succeeded"}
    fixed |= {"merge_key": hashlib.sha256().hexdigest(), "submissions": 1, "attempts": 1, "failures": 0}
    values = {
        **{column.name: runs[column.name] for column in tables.workload_columns()},
        **{name: literal(value, jobs.c[name].type) for name, value in fixed.items()},
        "chip": runs.chip,
        "created_at": runs.started_at,
    }
    connection.execute(insert(jobs).from_select(list(values), select(*values.values())))


def _add_nights(store: Store, size: Size) -> None:
    slowed = store.listing.with_ids(range(1, size.champions + 1, 200))
    toolchain = slowed[0].champion.target.toolchain
    for night in range(size.nights + 1):
        for stored in slowed:
            time_us, target = stored.champion.time_us, stored.champion.target
            regression = store.regressions.open(
                stored.champion, Slowdown(time_us, target, 0.05, 2 * time_us, target)
            )
            if night < size.nights:
                store.regressions.accept(regression.id)
    for chip in CHIPS * size.nights:
        run = store.nightly.begin(Environment(chip, "msprof", "msprof", toolchain), Limits(7200, 900, 40), [])
        store.nightly.end(run.id, "finished", None, {"text": "Made up."})


@contextmanager
def serving(url: str, log: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "tiletune", "serve", "--port", "0"]
    env = {name: value for name, value in environ.items() if not name.startswith("TILETUNE_")}
    with log.open("w") as output:
        server = subprocess.Popen(command, env={**env, "TILETUNE_DATABASE_URL": url}, stderr=output)
    try:
        while not (address := re.search(r"\sat\s+(http://\S+:\d+)\D", log.read_text())):
            if server.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        with httpx.Client(base_url=address[1], timeout=300, trust_env=False) as client:
            yield client
    finally:
        server.terminate()
        server.wait()


def milliseconds(client: httpx.Client, path: str) -> float:
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return (time.perf_counter() - start) * 1000


def announce_a_change(store: Store) -> None:
    with store.database.writing() as connection:
        for chip in CHIPS:
            next_revision(connection, chip)


def measure(served: dict[str, tuple[Store, httpx.Client]], rounds: int) -> dict[tuple[str, str, str], float]:
    """Medians by page, database and `changed` or `again`. The first round only warms the servers up."""
    samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for _ in range(rounds + 1):
        for page, path in {**PAGES, "CSV": DOWNLOAD}.items():
            for name, (store, client) in served.items():
                # A download is as long as the list, so a large one is timed only twice.
                if path == DOWNLOAD and name in ("wide", "huge") and samples[page, name, "again"][1:]:
                    continue
                announce_a_change(store)
                for state in ("changed", "again"):
                    samples[page, name, state].append(milliseconds(client, path))
    return {key: median(times[1:]) for key, times in samples.items()}


def report(times: dict[tuple[str, str, str], float], names: list[str]) -> bool:
    worst = 0.0
    for state, title in (("changed", "just after a champion changed"), ("again", "asked again")):
        print(f"\nMedian milliseconds, {title}")
        print(f"{'':22}{''.join(f'{name:>9}' for name in names)}{'deep/small':>12}{'wide/small':>12}")
        for page in (*PAGES, "CSV"):
            row = {name: times[page, name, state] for name in names}
            deep, wide = row["deep"] / row["small"], row["wide"] / row["small"]
            worst = max(worst, deep)
            print(f"{page:22}{''.join(f'{one:9.1f}' for one in row.values())}{deep:12.2f}{wide:12.2f}")
    print(f"\nWorst deep/small: {worst:.2f} (target: at most {TARGET:g})")
    return worst <= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument(
        "--scale", type=float, default=1, help="shrinks the three large databases, for a trial"
    )
    parser.add_argument("--empty-database", action="append", metavar="URL", help="by default, SQLite files")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not 0.01 <= arguments.scale <= 10:
        parser.error("--rounds must be positive, and --scale between 0.01 and 10")
    plan = sizes(arguments.scale)
    if arguments.empty_database and len(arguments.empty_database) != len(plan):
        parser.error(f"give --empty-database {len(plan)} times, or not at all")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tiletune-pages-")))
        urls = arguments.empty_database or [f"sqlite:///{folder / name}.db" for name in plan]
        served = {}
        for (name, size), url in zip(plan.items(), urls, strict=True):
            print(f"{name}: {size}", flush=True)
            fill(url, size)
            client = stack.enter_context(serving(url, folder / f"{name}.log"))
            served[name] = stack.enter_context(open_store(url)), client
        met = report(measure(served, arguments.rounds), list(plan))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
