import json
import sqlite3
from contextlib import closing

from tests.support.records import CHIP, make_champion, make_workload, store_champion
from tiletune.core.serving import Wanted
from tiletune.store import open_store
from tiletune.store.champions.served import ServedChampions


def _config(store, workload=None):
    served, _ = store.served.of(CHIP).best(workload or make_workload(), Wanted())
    return json.loads(served.entry)["config"]


def _is_up_to_date(store):
    return store.served.of(CHIP).snapshot() == ServedChampions(store.database).of(CHIP).snapshot()


def test_a_restored_database_is_read_afresh_though_its_revisions_have_caught_up(sqlite_url):
    with open_store(sqlite_url) as store, closing(sqlite3.connect(":memory:")) as backup:
        store_champion(store, make_champion(BT=1))
        with closing(sqlite3.connect(store.database.name)) as live:
            live.backup(backup)
            store_champion(store, make_champion(BT=2))
            assert _config(store)["BT"] == 2
            backup.backup(live)
        for width in (8, 16):
            store_champion(store, make_champion(make_workload(shape=(64, width))))
        assert _config(store)["BT"] == 1
        assert _config(store, make_workload(shape=(64, 8)))["BT"] == 4
        assert _is_up_to_date(store)


def test_a_snapshot_that_is_kept_up_to_date_equals_one_made_afresh(store):
    assert _is_up_to_date(store)
    for step, rows in enumerate([1, 2, 3, 2, 1, 4]):
        source = "estimate" if rows == 2 else "msprof"
        store_champion(store, make_champion(make_workload(shape=(rows, 8)), source=source, BT=step + 1))
        assert _is_up_to_date(store)
    for override, champion_id in [(store.pins.pin, 3), (store.pins.roll_back, 1), (store.pins.unpin, 3)]:
        override(champion_id)
        assert _is_up_to_date(store)
    entries = json.loads(store.served.of(CHIP).snapshot())["champions"]
    assert [one["source"] for one in entries] == ["estimate", "msprof", "msprof", "msprof"]
    assert [(one["shape"][0], one["config"]["BT"]) for one in entries] == [(2, 4), (4, 6), (3, 3), (1, 1)]
