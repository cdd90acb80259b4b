"""A fleet is not upgraded at once, so each release's dispatcher and server must work with today's."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.compatibility import package
from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_workload,
    store_champion,
)
from tests.support.server import running_server
from tiletune.core.kernel_hash import kernel_hash
from tiletune.store import open_store

HERE = Path(__file__).parent
TOKENS = {"TILETUNE_ADMIN_TOKEN": "for-people", "TILETUNE_CLIENT_TOKEN": "for-models"}


@pytest.fixture(scope="module", params=sorted((HERE / "releases").iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    """The variables under which a process runs the release's code."""
    folder = tmp_path_factory.mktemp("released")
    package.unpack(release, folder)
    return {"PYTHONPATH": str(folder)}


def python(*arguments, env):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_a_model_against(server, env):
    """The server has a measured champion of rms_norm fp16 64x256. Returns the package that the model ran."""
    settings = {
        "TILETUNE_URL": server.url,
        "TILETUNE_CLIENT_TOKEN": TOKENS["TILETUNE_CLIENT_TOKEN"],
        "TILETUNE_ALLOW_STALE": "1",
        "TILETUNE_REFRESH_SECONDS": "86400",
        "TILETUNE_MODEL": "a-model",
        "no_proxy": "*",
    }
    seen = json.loads(python(HERE / "model.py", CHIP, env=env | settings))
    ran = Path(seen.pop("package"))
    assert seen == {
        "match": "exact",
        "source": "msprof",
        "times": [10.0, 12.5],
        "configs": [dict(make_config())] * 2,
        "refreshed": True,
        "flushed": True,
        "problems": [],
    }
    server.client.headers["Authorization"] = f"Bearer {TOKENS['TILETUNE_ADMIN_TOKEN']}"
    metrics = server.client.get("/metrics").text
    for status in (200, 304):
        assert f'{{method="GET",route="/v1/snapshot",status="{status}"}} 1.0' in metrics
    demand = server.client.get("/v1/demand").json()["items"]
    assert [item["calls"] for item in demand if item["shape"] == [2048, 256]] == [3]
    failures = server.client.get("/v1/demand/failures").json()["items"]
    reported = [(item["shape"], item["config"]) for item in failures if "refused it" in item["reason"]]
    assert reported == [([64, 256], dict(make_config()))]
    return ran


def test_the_released_dispatcher_follows_todays_server(released, tmp_path):
    asking = "from tiletune.core.kernel_hash import kernel_hash; print(kernel_hash('rms_norm'))"
    target = make_target(kernel_hash=python("-c", asking, env=released).strip())
    database_url = f"sqlite:///{tmp_path / 'today.db'}"
    with open_store(database_url) as store:
        workload = make_workload(shape=(64, 256))
        store_champion(store, make_champion(workload, target, method="trace", vendor_time_us=12.5))
        elsewhere = make_champion(workload, make_target(cann="99.0"))
        wrong = replace(make_rejected_trial(cause="wrong_output"), config=make_config())
        store.runs.add_trials(begin_run(store, elsewhere), [wrong])
    with running_server(database_url, env=TOKENS) as server:
        ran = check_a_model_against(server, released | {"TILETUNE_CACHE_DIR": str(tmp_path)})
        [served] = server.client.get("/v1/snapshot", params={"chip": CHIP}).json()["champions"]
    assert served["method"] == "trace"
    assert served["banned_on"] == [elsewhere.target.to_json()]
    assert ran.is_relative_to(released["PYTHONPATH"])


def test_todays_dispatcher_follows_the_released_server(release, released, tmp_path):
    # As if that release's pool had tuned today's kernels.
    rows = (release / "pool/sqlite.sql").read_text()
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(rows.replace(make_target().kernel_hash, kernel_hash("rms_norm")))
    naming_files = {"PYTHONVERBOSE": "1"}
    with running_server(f"sqlite:///{tmp_path / 'old.db'}", env=TOKENS | released | naming_files) as server:
        assert f"{released['PYTHONPATH']}/tiletune/api/app.py" in server.log.read_text()
        ran = check_a_model_against(server, {"TILETUNE_CACHE_DIR": str(tmp_path)})
    assert not ran.is_relative_to(released["PYTHONPATH"])
