"""No request gets a 5xx from a real server with data and tokens. A 503 is for a lost database alone.

`FUZZ_EXAMPLES=200 FUZZ_SEED=7 pytest tests/bad_input/test_service.py` is a long run, on both databases.
"""

import json
import os
import subprocess
import sys
from urllib.parse import quote

import pytest

from tests.support.orders import store_job
from tests.support.records import (
    CHIP,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_trial,
    store_champion,
)
from tests.support.server import running_server
from tiletune.api.dashboard import activity, champions, compare, overview, regressions, workload
from tiletune.jobs.schema import migrate_queue
from tiletune.nightly.report import conclude
from tiletune.store import open_store
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.workers import Environment

TOKENS = {"TILETUNE_ADMIN_TOKEN": "admin-secret", "TILETUNE_CLIENT_TOKEN": "client-secret"}
ADMIN = "Bearer admin-secret"
LONG_RUN = os.environ.get("FUZZ_EXAMPLES")
# PostgreSQL refuses more values than SQLite, and has the job queue.
DATABASES = ["sqlite", "postgres"] if LONG_RUN else ["postgres"]

WORKLOAD = {"op": "softmax", "dtype": "fp16", "shape": [8, 64], "attrs": {"inner": 2}}
FAILURE = {**WORKLOAD, "config": dict(make_config()), "reason": "it does not compile"}
JOB = {**WORKLOAD, "chip": CHIP, "cann": "8.5.0", "trials": 3, "time_budget": 60, "fresh": True}
BODIES = {
    "/v1/demand": {"chip": CHIP, "workloads": [{**WORKLOAD, "calls": 5}], "failures": [FAILURE]},
    "/v1/jobs": JOB,
    "/v1/champions/1/pin": {"config": {"BT": 4}, "note": "why"},
    "/v1/champions/1/rollback": {"pin": True, "note": "why"},
}
# Past each database's integers, unstorable as text, and too long for an index entry.
NOISE = "".join(chr(0x20000 + number * 7919 % 40000) for number in range(190))
ODD_VALUES = [2**31 - 1, 2**63 - 1, 10**400, 1e-320, "a\0b", f"NVIDIA {NOISE}", None]
ODD_TEXTS = ["\0", "9" * 19, f"1-{'9' * 19}", "10000000", "²", "NVIDIA %_\\", '["a",{}]', f"{CHIP}|msprof"]
PAGES = {
    "/": overview.OverviewState,
    "/champions": champions.ChampionsState,
    "/champions.csv": champions.ChampionsState,
    "/champions/1": workload.WorkloadState,
    "/compare": compare.CompareState,
    "/regressions": regressions.RegressionsState,
    "/activity": activity.ActivityState,
}


def fill(store):
    """Something under id 1 of every resource."""
    old, new = make_target(), make_target(cann="9.0.0")
    for target, BT in ((old, 2), (old, 4), (new, 4)):
        store_champion(store, make_champion(target=target, BT=BT), [make_trial(BT), make_rejected_trial()])
    environment, stored = Environment(CHIP, "msprof", "msprof", new.toolchain), store.champions.get(1)
    night = store.nightly.begin(environment, Limits(7200, 900, 30), [])
    store.regressions.open(stored.champion, Slowdown(5.0, old, 0.03, 10.0, new), night.id)
    conclude(store, night)
    store.workers.register(environment, 0, None, 3600)
    store_job(store, Order(CHIP, "msprof", stored.champion.workload, 30))


@pytest.fixture(scope="module", params=DATABASES)
def server(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('service') / 'tiletune.db'}"
    else:
        url = request.getfixturevalue("postgres").new_database()
    with open_store(url) as store:
        if not store.database.is_sqlite:
            migrate_queue(store.database)
        fill(store)
    with running_server(url, env=TOKENS) as running:
        running.client.headers["Authorization"] = ADMIN
        yield running


def with_each_part_replaced(valid, odd):
    """Random bodies seldom get past validation; these differ from a good one in a single key or value."""
    yield odd
    if isinstance(valid, dict):
        for key, value in valid.items():
            yield from ({**valid, key: changed} for changed in with_each_part_replaced(value, odd))
        if isinstance(odd, str):
            yield {**valid, odd: 1}
    elif isinstance(valid, list):
        for index, value in enumerate(valid):
            for changed in with_each_part_replaced(value, odd):
                yield [*valid[:index], changed, *valid[index + 1 :]]


def test_one_odd_part_in_a_good_body(server):
    statuses = set()
    for path, valid in BODIES.items():
        for body in (one for odd in ODD_VALUES for one in with_each_part_replaced(valid, odd)):
            reply = server.client.post(
                path, content=json.dumps(body), headers={"Content-Type": "application/json"}
            )
            assert reply.status_code < 500, (path, body, reply.text)
            statuses.add(reply.status_code)
    assert {200, 422} <= statuses
    for path in (
        "/v1/demand",
        f"/v1/demand/coverage?chip={CHIP}",
        "/v1/demand/failures",
        "/v1/jobs",
        "/activity",
    ):
        assert server.client.get(path).status_code == 200, path


def test_odd_query_strings_on_the_pages(server):
    for path, state in PAGES.items():
        queries = [f"{name}={quote(text)}" for name in state.model_fields for text in ODD_TEXTS]
        for query in [*queries, "%ff%00=%ed%a0%80", "&&==&", "chip=%ed%a0%80&chip="]:
            reply = server.client.get(f"{path}?{query}")
            assert reply.status_code in (200, 404, 422), (path, query, reply.text[-500:])


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(server, tmp_path):
    options = {
        "--header": f"Authorization: {ADMIN}",
        "--checks": "not_a_server_error",
        "--phases": "examples,coverage,fuzzing,stateful" if LONG_RUN else "examples,fuzzing",
        "--max-examples": LONG_RUN or "3",
        "--seed": os.environ.get("FUZZ_SEED", "0"),
        "--max-redirects": "0",
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    done = subprocess.run(
        [*command, *(word for pair in options.items() for word in pair)],
        cwd=tmp_path,
        env={**os.environ, "no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert " generated" in done.stdout
    assert "Traceback" not in server.log.read_text()
