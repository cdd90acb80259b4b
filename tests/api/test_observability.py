import json
import logging
import time
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from tests.support.databases import sqlite_only
from tests.support.orders import store_job
from tests.support.records import CHIP, make_champion, make_target, make_workload, store_champion
from tests.support.server import running_server
from tiletune.logs import EventFormatter
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.workers import Environment


def _samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (one.name.removeprefix("tiletune_"), *(value for _, value in sorted(one.labels.items()))): one.value
        for family in families
        for one in family.samples
    }


@sqlite_only
def test_requests_are_counted_under_labels_that_callers_cannot_choose(client):
    for number in range(1, 4):
        client.get(f"/v1/runs/{number}")
        client.get(f"/nowhere/{number}")
        client.request(f"ODD{number}", "/v1/runs", headers={"Origin": "null"})
    samples = _samples(client)
    assert {key[1:]: value for key, value in samples.items() if key[0] == "http_requests_total"} == {
        ("GET", "/v1/runs/{run_id}", "404"): 3,
        ("GET", "none", "404"): 3,
        ("other", "none", "403"): 3,
    }
    assert samples["http_request_seconds_count", "GET", "/v1/runs/{run_id}"] == 3


def test_gauges_show_what_the_database_holds(client, store):
    store_champion(store)
    store_champion(store, make_champion(target=make_target(cann="9.0.0")))
    store.pins.pin(1)
    environment = Environment(CHIP, "msprof", "msprof", make_target().toolchain)
    workers = [store.workers.register(environment, device, None, 60) for device in range(3)]
    store.workers.report_device(workers[0], 3, "fault", set_aside=True)
    for op in ("softmax", "rms_norm"):
        store_job(store, Order(CHIP, "msprof", make_workload(op), 10))
    store.regressions.open(
        store.champions.get(1).champion, Slowdown(10, make_target(), 0.05, 12, make_target())
    )
    store.nightly.end(store.nightly.begin(environment, Limits(60, 10, 10), []).id, "finished", None, {})
    samples = _samples(client)
    expected = {
        ("database_up",): 1,
        ("champions", CHIP, "msprof"): 2,
        ("pinned_champions", CHIP, "msprof"): 1,
        ("workers", "msprof", CHIP, "idle"): 2,
        ("workers", "msprof", CHIP, "set_aside"): 1,
        ("jobs", "msprof", CHIP, "waiting"): 2,
        ("open_regressions", CHIP, "msprof"): 1,
    }
    assert {key: samples.get(key) for key in expected} == expected
    for name in ("oldest_waiting_job", "last_nightly"):
        assert samples[f"{name}_timestamp_seconds", "msprof", CHIP] == pytest.approx(time.time(), abs=600)


@sqlite_only
def test_metrics_answer_without_the_database(client, store):
    Path(store.database.name).unlink()
    assert _samples(client)[("database_up",)] == 0


@sqlite_only
def test_a_fault_of_our_own_is_a_json_error_and_is_counted(client):
    client.app.get("/broken")(lambda: 1 / 0)
    reply = TestClient(client.app, raise_server_exceptions=False).get("/broken")
    assert (reply.status_code, reply.json()) == (500, {"detail": "the server failed; its log has the cause"})
    assert _samples(client)["http_requests_total", "GET", "/broken", "500"] == 1


def test_a_server_logs_json_lines_without_its_tokens(sqlite_url):
    tokens = {"TILETUNE_ADMIN_TOKEN": "admin-secret", "TILETUNE_CLIENT_TOKEN": "client-secret"}
    with running_server(sqlite_url, env={**tokens, "TILETUNE_LOG_LEVEL": "DEBUG"}) as server:
        admin = {"Authorization": "Bearer admin-secret"}
        server.client.get("/v1/runs?token=client-secret", headers={"Authorization": "Bearer wrong-secret"})
        server.client.get("/client-secret/a%0Ab", headers=admin)
        server.client.post("/v1/champions/1/pin", headers=admin)
        server.process.terminate()
        server.process.wait(30)
        log = server.log.read_text()
    assert "secret" not in log
    _announcement, *lines = log.splitlines()
    assert [(event["level"], event["path"], event["status"]) for event in map(json.loads, lines)] == [
        ("debug", "/healthz", 200),
        ("warning", "/v1/runs", 401),
        ("debug", "/***/a\nb", 404),
        ("info", "/v1/champions/1/pin", 404),
    ]


@pytest.mark.parametrize("as_json", [True, False])
def test_an_event_is_one_line_with_its_fields_and_traceback(as_json):
    error = ValueError('bad "secret"')
    fields = {"msg": "job\n\x1b[2Jfailed", "job": 7, "tried": [{"token": '"secret"'}]}
    record = logging.makeLogRecord({**fields, "levelname": "ERROR", "exc_info": (ValueError, error, None)})
    line = EventFormatter(as_json, ['"secret"']).format(record)
    assert (line.isprintable(), "secret" in line, "ValueError: bad ***" in line) == (True, False, True)
    assert json.loads(line)["job"] == 7 if as_json else " job=7 " in line
