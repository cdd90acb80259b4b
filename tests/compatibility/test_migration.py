"""Migrating a release's pool keeps every value of every row, on both databases."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import inspect, make_url

from tests.compatibility.record_pool import ENVIRONMENT, OLD, PINNED, SLOWED, WANTED
from tests.compatibility.test_releases import RELEASES, cut_to
from tests.support.records import CHIP, make_champion, make_trial, store_champion
from tiletune.core.errors import InputError
from tiletune.core.row_ranges import cautious_range
from tiletune.core.snapshot import Entry, decode
from tiletune.core.usage import Usage
from tiletune.jobs.attempts import Attempts
from tiletune.jobs.queue import Queue
from tiletune.jobs.schema import migrate_queue
from tiletune.nightly.markdown import format_report
from tiletune.settings import Settings
from tiletune.store import open_store
from tiletune.store.db import engines, schema
from tiletune.store.db.move import move
from tiletune.store.db.queries import Filter
from tiletune.store.pool.jobs import Order


def one_queue(tables):
    """What was running waits again, and the job of a night gives way in the queue to the night's steps."""
    for job in tables["jobs"]:
        del job["ticket_id"]
        job["status"] = "waiting" if job["status"] == "running" else job["status"]
    for night in tables["nightly_runs"]:
        del night["expires_at"]
    for step in tables["nightly_steps"]:
        if step["status"] == "running":
            step.update(status="waiting", seconds=0.0)
    if "procrastinate_jobs" in tables:
        kept = [row for row in tables["procrastinate_jobs"] if row["status"] == "todo"]
        added = [
            {**kept[0], "id": queued, "task_name": "tiletune.step", "args": {"step_id": step}}
            | {"queue_name": f"nightly-2-{reason}", "priority": 0, "lock": None, "scheduled_at": None}
            for queued, step, reason in ((6, 5, "retime"), (7, 6, "demand"))
        ]
        tables["procrastinate_jobs"] = kept + added
        events = [
            (one["job_id"], one["type"]) for one in tables["procrastinate_events"] if one["job_id"] != 1
        ]
        events += [(row["id"], "deferred") for row in added]
        tables["procrastinate_events"] = [{"job_id": queued, "type": kind} for queued, kind in events]


def rewrite(row, column, change):
    """SQLite holds JSON as text."""
    if isinstance(row[column], str):
        row[column] = json.dumps(change(json.loads(row[column])), separators=(",", ":"))
    elif row[column]:
        row[column] = change(row[column])


def whole_rows(tables):
    """Results and reports gain the fields that they lacked."""

    def timed(one):
        return {**one, "method": one.get("method", "op")} if "time_us" in (one or ()) else one

    def whole(report):
        if "left_out" in report:
            return report
        tuned = [{"other_rows": [], **one, "result": timed(one["result"])} for one in report["tuned"]]
        lists = {"tuned": tuned, "regressions": list(map(timed, report["regressions"]))}
        return {**report, "other_toolchains": [], "left_out": [], **lists}

    for row in tables["jobs"] + tables["nightly_steps"]:
        row.pop("job_id", None)
        rewrite(row, "result", timed)
    for night in tables["nightly_runs"]:
        rewrite(night, "report", whole)


def checked_calls(tables):
    """Users' champions are withdrawn, each with an event. `...` stands for any value."""
    calls = tables.get("recorded_calls", [])
    for call in calls:
        rewrite(call, "description", lambda one: {**one, "posted": True})
    users = [one for one in tables["champions"] if one["op"] in {call["op"] for call in calls}]
    chips = {one["chip"]: one for one in tables["chip_revisions"]}
    for chip in {one["chip"] for one in users}:
        chips[chip].update(revision=chips[chip]["revision"] + 1, changed_at=...)
    events = tables["champion_events"]
    for one in sorted(users, key=lambda one: one["id"]):
        event = {name: one.get(name) for name in events[0]} | {"id": max(it["id"] for it in events) + 1}
        events.append(event | {"champion_id": one["id"], "kind": "withdrawn", "note": ..., "created_at": ...})
        revision = chips[one["chip"]]["revision"]
        one.update(retired=type(one["retired"])(True), revision=revision, updated_at=...)


def steps_are_jobs(tables):
    """Steps move, in their order, to the end of the jobs. What was running waits again, off the queue."""
    jobs, nights = tables["jobs"], {night["id"]: night for night in tables["nightly_runs"]}
    columns = list(jobs[0])
    for step in sorted(tables["nightly_steps"], key=lambda step: step["id"]):
        night = nights[step["nightly_id"]]
        is_text = isinstance(night["toolchain"], str)
        job = {name: night[name] for name in ("chip", "backend", "trials")} | {
            "id": max(one["id"] for one in jobs) + 1,
            "toolchain": "{}" if is_text else {},
            "fresh": 0 if is_text else False,
            "merge_key": "",
            "submissions": 1,
            "attempts": int(bool(step["started_at"])),
            "created_at": night["started_at"],
        }
        jobs.append(dict.fromkeys(columns) | {"failures": 0} | step | job)
    for job in jobs:
        job["status"] = "waiting" if job["status"] == "running" else job["status"]
    for name in {"nightly_steps", "procrastinate_jobs", "procrastinate_events"} & tables.keys():
        tables[name] = []


DECLARED = {"0009": one_queue, "0014": whole_rows, "0015": checked_calls, "0017": steps_are_jobs}
"""By revision, for each migration that moves, rewrites or drops released data on purpose.

Each is a function that does the same to `{table: [row, ...]}`, where a row is a dict.
"""
VERSION_TABLES = ("alembic_version", "procrastinate_tiletune_migrations")
NEVER_FILLED = {"procrastinate_periodic_defers", "expiry_starts"}
"""Only a migration writes the second, and we have no periodic tasks."""
FIRST_POOL, SECOND_POOL = (release / "pool" for release in RELEASES[:2])


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def pool(request):
    return request.param / "pool"


def execute(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(make_url(url).database)) as connection:
            connection.executescript(script)
    else:
        import psycopg

        with psycopg.connect(url) as connection:
            connection.execute(script)


def restore(pool, url):
    execute(url, (pool / ("sqlite.sql" if url.startswith("sqlite") else "postgres.sql")).read_text())


def contents(url):
    """As the database holds them, whatever today's code declares."""
    parsed = engines.parse_url(url)
    is_sqlite = parsed.drivername == "sqlite"
    engine = engines.sqlite_engine(parsed, 5, False) if is_sqlite else engines.postgres_engine(parsed, 5)
    with engine.connect() as connection:
        tables = {
            name: [dict(row) for row in connection.exec_driver_sql(f"SELECT * FROM {name}").mappings()]
            for name in inspect(connection).get_table_names()
        }
    engine.dispose()
    return tables


def damage_of_migrating(url, declared=DECLARED):
    """The tables whose rows differ afterwards, each with the columns to blame. New columns do not count."""
    before = contents(url)
    with open_store(url) as store:
        if not store.database.is_sqlite:
            migrate_queue(store.database)
    after = contents(url)
    for revision in sorted(declared):
        if revision > before["alembic_version"][0]["version_num"]:
            declared[revision](before)
    for name, key in (("champions", "id"), ("champion_events", "id"), ("chip_revisions", "chip")):
        migrated = {row[key]: row for row in after[name]}
        for row in before[name]:
            row.update({column: migrated[row[key]][column] for column in row if row[column] is ...})

    def values(rows, columns):
        return Counter(repr([row.get(column, ...) for column in columns]) for row in rows)

    damage = {}
    for name, old in before.items():
        new, columns = after.get(name, []), sorted(old[0]) if old else []
        if name not in VERSION_TABLES and values(old, columns) != values(new, columns):
            changed = [column for column in columns if values(old, [column]) != values(new, [column])]
            damage[name] = changed if len(old) == len(new) else "rows"
    return damage


def test_every_row_survives_and_the_pool_goes_on(pool, database_url):
    restore(pool, database_url)
    empty = [name for name, rows in contents(database_url).items() if not rows]
    assert set(empty) <= NEVER_FILLED, "an empty table proves nothing"
    assert damage_of_migrating(database_url) == {}

    with open_store(database_url) as store:
        assert store.champions.best(PINNED, CHIP).pinned
        if pool == FIRST_POOL or not store.database.is_sqlite:  # The others have no second night.
            steps = [
                (one.task.reason, one.task.detail, one.seconds) for one in store.nightly_steps.page(2).items
            ]
            assert steps == [
                ("retime", "", 5),
                ("retime", "", 0.5),
                ("retime", "", 0),
                ("demand", "9 calls", 0),
            ]
            assert store.nightly_steps.start_next(2).task.workload == SLOWED
        assert store_champion(store, make_champion(WANTED), [make_trial()]) == store.runs.page().total
        if not store.database.is_sqlite:
            queued = len(contents(database_url)["procrastinate_jobs"])
            Queue(store).submit(Order(CHIP, "msprof", SLOWED, 30))
            assert len(contents(database_url)["procrastinate_jobs"]) == queued + 1


def change_release(url, *statements, pool=FIRST_POOL):
    restore(pool, url)
    execute(url, ";".join(statements))


def test_a_night_whose_jobs_had_all_failed_has_failed(database_url):
    change_release(
        database_url, "UPDATE jobs SET status = 'failed', error = 'no device' WHERE nightly_id = 2"
    )
    with open_store(database_url) as store:
        night = store.nightly.get(2)
        assert (night.status, night.error, store.nightly.ready_to_end(ENVIRONMENT)) == (
            "failed",
            "no device",
            [],
        )
        assert [step.status for step in store.nightly_steps.page(2).items[2:]] == ["deferred"] * 2


def test_one_job_that_succeeded_finishes_a_night(sqlite_url):
    change_release(
        sqlite_url,
        "UPDATE jobs SET status = 'failed' WHERE id = 1",
        "UPDATE jobs SET nightly_id = 2 WHERE id = 2",
    )
    with open_store(sqlite_url) as store:
        ((night, *ending),) = store.nightly.ready_to_end(ENVIRONMENT)
    assert (night.id, ending) == (2, ["finished", None])


def test_a_stored_report_is_printed_with_its_methods(pool, database_url):
    restore(pool, database_url)
    with open_store(database_url) as store:
        assert format_report(store.nightly.report(1)).count("| op |") == 3


def test_champions_from_before_ranges_get_the_cautious_one(database_url):
    change_release(database_url, "UPDATE champions SET default_time_us = 12 WHERE source = 'cuda'")
    with open_store(database_url) as store:
        stored = store.champions.page().items
        events = [event for one in stored for event in store.history.page(one.id).items]
    for one in (one.champion for one in stored + events):
        assert one.suits == cautious_range(one.workload.rows, one.time_us, one.default_time_us)
    assert {one.champion.suits for one in stored} == {(32, 128), (49, 64)}


def test_a_retired_champion_of_a_users_function_is_not_rolled_back_on_old_checks(database_url):
    own = "champion_id IN (SELECT id FROM champions WHERE op = 'scale')"
    other = """config = '{"BT":2}'"""
    change_release(
        database_url,
        f"UPDATE champions SET {other}, retired = true, pinned = false WHERE op = 'scale'",
        f"UPDATE champion_events SET {other}, kind = 'retired' WHERE kind = 'rolled_back' AND {own}",
        pool=SECOND_POOL,
    )
    with open_store(database_url) as store:
        retired = store.champions.page(Filter(op="scale"), retired=True).items[0]
        with pytest.raises(InputError, match="no earlier config"):
            store.pins.roll_back(retired.id)
        with pytest.raises(InputError, match="--measure"):
            store.pins.pin(retired.id, {"BT": 4})


def test_the_steps_of_a_killed_nightly_command_are_deferred(sqlite_url):
    change_release(sqlite_url, "UPDATE nightly_runs SET scheduled_for = NULL")
    with open_store(sqlite_url) as store:
        Attempts(store, Settings()).recover()
        assert [step.status for step in store.nightly_steps.page(2).items[2:]] == ["deferred"] * 2


def test_a_dispatcher_of_the_release_finds_all_that_it_read(pool, sqlite_url):
    restore(pool, sqlite_url)
    with open_store(sqlite_url) as store:
        today = json.loads(store.served.of(CHIP).snapshot())
    recorded = json.loads((pool / "snapshot.json").read_text())
    built_in = [one for one in recorded["champions"] if one["op"] not in ("scale", "shift")]
    if built_in != recorded["champions"]:  # Users' champions wait for a new check.
        assert today["revision"] != recorded["revision"]
        recorded |= {"champions": built_in, "revision": today["revision"]}
    assert cut_to(recorded, today) == recorded


def assert_op(store):
    champions = [*store.champions.page().items, *store.champions.page(retired=True).items]
    timed = [
        *(event.champion for stored in champions for event in store.history.page(stored.id).items),
        *store.runs.page().items,
        *store.regressions.page().items,
        *map(Entry.of, decode(store.served.of(CHIP).snapshot()).records),
    ]
    assert {(one.source, one.method) for one in timed} == {
        ("msprof", "op"),
        ("cuda", None),
        ("estimate", None),
    }
    assert [
        one.time_us
        for one in store.timings.recent(SLOWED, store.regressions.get(1).target, "msprof", 40, "op")
    ] == [10]
    assert [len(store.runs.search_trials(PINNED, OLD, "msprof", one)) for one in ("op", "trace")] == [2, 0]
    assert store.jobs.get(2).result["method"] == store.nightly_steps.page(1).items[0].result["method"] == "op"


def test_times_from_before_there_were_methods_are_op(database_url):
    restore(FIRST_POOL, database_url)
    with open_store(database_url) as store:
        assert_op(store)
    entries = map(Entry.of, decode((FIRST_POOL / "snapshot.json").read_bytes()).records)
    assert {(one.source, one.method) for one in entries} == {("msprof", "op"), ("estimate", None)}


def test_an_old_file_is_moved_with_its_methods(sqlite_url, postgres_url):
    restore(FIRST_POOL, sqlite_url)
    with open_store(sqlite_url) as source, open_store(postgres_url) as target:
        move(source.database, target.database)
        assert_op(target)


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    """Puts a migration of these statements after the last real one."""

    def add(*statements):
        folder, real_config = tmp_path / "versions", schema.alembic_config
        folder.mkdir()
        last = schema.scripts().get_current_head()
        (folder / "v9999.py").write_text(
            f"from alembic import op\nrevision, down_revision = '9999', {last!r}\n"
            f"def upgrade():\n    for statement in {statements!r}:\n        op.execute(statement)\n"
        )
        locations = f"{schema.scripts().versions}\n{folder}"

        def config(connection=None):
            extended = real_config(connection)
            extended.set_main_option("path_separator", "newline")
            extended.set_main_option("version_locations", locations)
            return extended

        monkeypatch.setattr(schema, "alembic_config", config)
        monkeypatch.setattr(schema, "scripts", schema.scripts.__wrapped__)

    return add


def test_a_destructive_migration_is_caught(database_url, add_migration):
    restore(FIRST_POOL, database_url)
    emptied = ["jobs", "workers", "regressions", "demand"]
    add_migration(
        "UPDATE champions SET vendor_time_us = NULL, pinned = false WHERE source = 'msprof'",
        "ALTER TABLE champion_events DROP COLUMN note",
        "DROP TABLE config_failures",
        *(f"DELETE FROM {name}" for name in emptied),
    )
    assert damage_of_migrating(database_url) == {
        "champions": ["pinned", "vendor_time_us"],
        "champion_events": ["note"],
        **dict.fromkeys([*emptied, "config_failures"], "rows"),
    }


def test_a_declared_change_is_allowed_and_no_other(sqlite_url, add_migration):
    def rename(tables):
        for row in tables["champion_events"]:
            row["reason"] = row.pop("note")

    restore(FIRST_POOL, sqlite_url)
    add_migration("ALTER TABLE champion_events RENAME COLUMN note TO reason", "UPDATE runs SET error = NULL")
    assert damage_of_migrating(sqlite_url, {**DECLARED, "9999": rename}) == {"runs": ["error"]}


def test_released_demand_decays_from_its_own_dates_and_goes_on_counting(database_url, monkeypatch):
    restore(FIRST_POOL, database_url)
    with open_store(database_url) as store:
        busy, brief = store.demand.page(CHIP).items
    moment = brief.last_seen_at
    monkeypatch.setattr("tiletune.store.db.columns.wall_clock", lambda: moment)
    with open_store(database_url) as store:
        store.demand.add(CHIP, [Usage(WANTED.with_rows(3), brief.calls), Usage(busy.workload, 5)])
        moment += timedelta(days=20)
        found = {one.workload: one for one in store.demand.page(CHIP).items}
        assert len(contents(database_url)["demand"]) == 3
    assert found[busy.workload].calls == busy.calls + 5
    assert found[brief.workload].daily_calls == pytest.approx(found[WANTED.with_rows(3)].daily_calls)
    assert 0 < found[brief.workload].daily_calls < brief.calls / 1000
