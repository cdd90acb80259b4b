"""The snapshot's route and `tiletune export`."""

import json

import pytest
from fastapi.testclient import TestClient

from tests.support.databases import sqlite_only
from tests.support.records import CHIP, store_champion
from tests.support.snapshots import champion, own_target
from tiletune.api.app import create_app
from tiletune.api.routes.snapshot import SnapshotReply
from tiletune.cli.main import main
from tiletune.runtime import Dispatcher
from tiletune.settings import Settings
from tiletune.store import open_store


def client_of(database_url):
    return TestClient(create_app(Settings(database_url=database_url)), "http://localhost")


def get(client, etag=None, chip=CHIP, **headers):
    return client.get(
        "/v1/snapshot", params={"chip": chip}, headers=headers | ({"If-None-Match": etag} if etag else {})
    )


def export(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["export", *map(str, arguments)])
    return ended.value.code


def test_the_snapshot_holds_every_champion_of_the_chip_and_changes_only_with_them(store, database_url):
    mine = [
        champion(vendor_time_us=12.0, host_time_us=50.0, vendor_host_time_us=9.0),
        champion(target=own_target(cann="9.0.0")),
        champion(source="estimate", attrs={"param_dtype": "fp32"}),
    ]
    with client_of(database_url) as client:
        empty = get(client)
        assert empty.json()["champions"] == []
        for one in mine:
            store_champion(store, one)
        reply = get(client, empty.headers["ETag"], chip="910_9382")
        etag = reply.headers["ETag"]
        assert reply.json()["champions"] == [one.to_json() for one in mine]
        assert SnapshotReply(**reply.json()).model_dump(mode="json", exclude_unset=True) == reply.json()
        assert (reply.headers["Content-Encoding"], etag) == ("gzip", f'"{reply.json()["revision"]}"')
        plain = get(client, **{"Accept-Encoding": "identity"})
        assert "Content-Encoding" not in plain.headers and plain.content == reply.content
        store_champion(store, champion(target=own_target(chip="Ascend910B3")))
        for known in (etag, f'"other", W/{etag}'):
            unchanged = get(client, known)
            assert (unchanged.status_code, unchanged.content, unchanged.headers["ETag"]) == (304, b"", etag)
        store_champion(store, champion(BT=8))
        assert get(client, etag).json()["champions"][-1]["config"]["BT"] == 8
        assert "names a family" in get(client, chip="910B").json()["detail"]


def test_the_etag_does_not_survive_a_replaced_database(tmp_path):
    etag = None
    for rows in (2, 8):
        url = f"sqlite:///{tmp_path / f'{rows}.db'}"
        with open_store(url) as store, client_of(url) as client:
            store_champion(store, champion(BT=rows))
            reply = get(client, etag)
        assert reply.json()["champions"][0]["config"]["BT"] == rows
        etag = reply.headers["ETag"]


@sqlite_only
def test_an_exported_file_serves_a_dispatcher(store, tmp_path, capsys):
    store_champion(store, champion(BT=8))
    store_champion(store, champion((8, 8), source="estimate"))
    (tmp_path / "link.json").symlink_to(tmp_path / "s.json")
    assert export("--chip", "910_9382", "-o", tmp_path / "link.json", "--json") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["champions"] == 2 and "Estimates among them: 1" in err
    with Dispatcher(CHIP, snapshot=tmp_path / "s.json") as dispatcher:
        assert dispatcher.lookup("rms_norm", "fp16", (64, 1024))["BT"] == 8
    assert export("--chip", "910B3", "-o", "-") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["champions"] == [] and "empty" in err and CHIP in err


@pytest.mark.parametrize(
    ("chip", "name", "message"),
    [("910Z", "s.json", "unknown chip"), (CHIP, "no/s.json", "No such file"), (CHIP, ".", "Is a directory")],
)
def test_a_wrong_export_names_its_fault(chip, name, message, tmp_path, capsys):
    assert export("--chip", chip, "-o", tmp_path / name) == 2
    assert message in capsys.readouterr().err
