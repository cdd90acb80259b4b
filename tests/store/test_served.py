import json
import random
import sqlite3
from contextlib import closing

from tests.support.records import CHIP, begin_run, make_champion, make_target, make_workload, store_champion
from tiletune.store import open_store
from tiletune.store.champions.snapshots import Snapshots


def _served(store, workload=None, **named):
    store.served.refresh(CHIP, store.revisions.by_chip()[CHIP])
    return store.served.best(workload or make_workload(), CHIP, **named)


def test_memory_and_the_database_choose_alike_while_champions_change(store):
    chance = random.Random(0)
    parts = {"cann": ["8.5.0", None], "triton": ["3.2.0", "3.2.1"], "kernel_hash": ["old", "new"]}
    run_id, chosen = begin_run(store), set()
    for step in range(60):
        target = make_target(**{name: chance.choice(values) for name, values in parts.items()})
        workload = make_workload(shape=(chance.choice([4, 16, 64, 100]), chance.choice([8, 8, 8, 16])))
        source = chance.choice(["estimate", "msprof" if step > 10 else "estimate"])
        store.champions.promote(run_id, make_champion(workload, target, source, step + 1, step + 1.5))
        if step % 4 == 0:
            store.pins.pin(store.champions.find(workload, target, source).id)
        for _ in range(4):
            asked = make_workload(shape=(chance.choice([1, 8, 16, 32, 80, 999]), chance.choice([8, 16])))
            named = {name: chance.choice([*values, None, "other"]) for name, values in parts.items()}
            ours, theirs = _served(store, asked, **named), store.champions.best(asked, CHIP, True, **named)
            assert (ours and (ours.id, ours.pinned, ours.target, ours.config, ours.time_us)) == (
                theirs
                and (
                    theirs.id,
                    theirs.pinned,
                    *map(vars(theirs.champion).get, ("target", "config", "time_us")),
                )
            )
            chosen.add(ours and ours.id)
    assert len(chosen) > 20


def test_a_restored_database_is_read_afresh_though_its_revisions_have_caught_up(sqlite_url):
    with open_store(sqlite_url) as store, closing(sqlite3.connect(":memory:")) as backup:
        store_champion(store, make_champion(BT=1))
        with closing(sqlite3.connect(store.database.name)) as live:
            live.backup(backup)
            store_champion(store, make_champion(BT=2))
            assert _served(store).config["BT"] == 2
            store.snapshots.read(CHIP)
            backup.backup(live)
        for width in (8, 16):
            store_champion(store, make_champion(make_workload(shape=(64, width))))
        assert _served(store).config["BT"] == 1
        assert _served(store, make_workload(shape=(64, 8))) is not None
        assert store.snapshots.read(CHIP) == Snapshots(store.database).read(CHIP)


def test_a_snapshot_that_is_kept_up_to_date_equals_one_made_afresh(store):
    def agrees():
        return store.snapshots.read(CHIP) == Snapshots(store.database).read(CHIP)

    assert agrees()
    for step, rows in enumerate([1, 2, 3, 2, 1, 4]):
        source = "estimate" if rows == 2 else "msprof"
        store_champion(store, make_champion(make_workload(shape=(rows, 8)), source=source, BT=step + 1))
        assert agrees()
    for override, champion_id in [(store.pins.pin, 3), (store.pins.roll_back, 1), (store.pins.unpin, 3)]:
        override(champion_id)
        assert agrees()
    found = store.snapshots.read(CHIP)
    assert (found.champions, found.estimates) == (4, 1)
    entries = json.loads(found.data)["champions"]
    assert [(one["shape"][0], one["config"]["BT"]) for one in entries] == [(2, 4), (4, 6), (3, 3), (1, 1)]
