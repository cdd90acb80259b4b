import json
import multiprocessing
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import CHIP
from tests.support.snapshots import champion, eventually, snapshot_of
from tiletune.api.app import create_app
from tiletune.core.client import Client, Reply, Silence
from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.workload import MAX_ROWS, Workload
from tiletune.runtime import background, demand
from tiletune.settings import Settings


def test_calls_are_posted_in_buckets_as_increments(service, connect):
    dispatcher = connect()
    for rows in (1, 46, 64, 64, 90, 91):
        dispatcher.lookup("rms_norm", "bf16", (rows, 512), param_dtype="fp32")
    dispatcher.explain("rms_norm", "bf16", (7, 512))
    assert dispatcher.flush()
    assert service.calls() == {(1, 512): 1, (64, 512): 4, (128, 512): 1}
    dispatcher.lookup("rms_norm", "bf16", (64, 512), param_dtype="fp32")
    assert dispatcher.flush() and dispatcher.flush()
    item = {
        "op": "rms_norm",
        "dtype": "bf16",
        "shape": [64, 512],
        "rows": [46, 90],
        "attrs": {"param_dtype": "fp32"},
        "calls": 1,
        "ran": "default",
        "why": "untuned",
        "kernel_hash": kernel_hash("rms_norm"),
    }
    assert [(post["workloads"], post["sequence"]) for post in service.posts[1:]] == [([item], 2)]


def test_demand_is_posted_in_the_background(service, connect):
    connect(refresh_seconds=0.01).lookup("softmax", "fp16", (8, 77))
    assert eventually(service.calls) == {(8, 77): 1}


@given(st.integers(1, MAX_ROWS // 7), st.integers(1, 7))
def test_a_bucket_is_a_valid_workload_of_about_the_same_size(sequence, batch):
    workload = Workload.create("ada_layer_norm", "fp16", (sequence * batch, 64), {"batch": batch})
    bucket = demand.bucket(workload)
    assert Workload.create(**bucket.to_json()) == bucket == demand.bucket(bucket)
    assert 0.7 < bucket.rows / workload.rows < 1.42


@pytest.mark.parametrize(("status", "kept"), [(503, True), (401, True), (422, False)])
def test_undelivered_calls_are_kept_and_refused_ones_are_not(status, kept, service, connect, caplog):
    dispatcher = connect()
    service.post_status = status
    for _ in range(2):
        dispatcher.lookup("softmax", "fp16", (8, 77))
        dispatcher.flush()
    service.post_status = 200
    dispatcher.lookup("softmax", "fp16", (8, 77))
    assert dispatcher.flush() and service.calls() == {(8, 77): 3 if kept else 1}
    assert len(caplog.messages) == 1 and f"HTTP {status}" in caplog.text


def test_ever_new_widths_fill_no_memory_and_crowd_out_nothing(service, connect, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.dispatcher.MAX_ANSWERS", 100)
    dispatcher = connect()
    for width in (1, 1, *range(2, demand.MAX_COUNTERS + 500)):
        dispatcher.lookup("softmax", "fp16", (8, width))
    assert len(dispatcher._view.answers) <= 100
    assert dispatcher.flush() and len(service.calls()) == demand.MAX_COUNTERS
    assert max(len(post["workloads"]) for post in service.posts) <= 1000
    for width in (1, 2, 9000):
        dispatcher.lookup("softmax", "fp16", (8, width))
    assert dispatcher.flush()
    assert [service.calls()[8, width] for width in (1, 2, 9000)] == [3, 2, 1]


def test_a_short_job_reports_as_it_exits(service):
    script = (
        "from tiletune.runtime import Dispatcher, dispatcher; dispatcher._EXIT_WAIT_SECONDS = 30;"
        f"held = Dispatcher({CHIP!r}, {service.url!r}); held.lookup('softmax', 'fp16', (8, 77))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert service.calls() == {(8, 77): 1}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_multiprocessing_child_reports_as_it_exits(service, connect, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.dispatcher._EXIT_WAIT_SECONDS", 30)
    dispatcher = connect()
    dispatcher.lookup("rms_norm", "fp16", (4, 77))
    dispatcher.describe(Workload.create("rms_norm", "fp16", (8, 77)), {"any_rows": True})
    child = multiprocessing.get_context("fork").Process(
        target=dispatcher.lookup, args=("rms_norm", "fp16", (8, 77))
    )
    child.start()
    child.join(60)
    assert service.calls() == {(8, 77): 1} and dispatcher.flush()
    assert service.posts[0]["workloads"][0]["call"] == {"any_rows": True}
    assert len({post["sender"] for post in service.posts}) == 2


def test_a_last_post_goes_out_though_the_one_before_it_gets_no_answer():
    counts = demand.Demand(CHIP, None, {})
    counter = counts.counter(Workload.create("rms_norm", "fp16", (8, 77)), ("default", "untuned"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", None, 0.1, 1000)
        counter.calls += 1
        with pytest.raises(Silence):
            counts.post(client)
        counter.calls += 10
        counts.post_last(client, 0.2)
        silent.settimeout(10)
        posts = []
        for _ in range(3):
            with silent.accept()[0] as connection, connection.makefile("rb") as request:
                posts.append(json.loads(request.read().partition(b"\r\n\r\n")[2]))
    assert posts[1] == posts[0] | {"last": True}
    assert posts[2]["workloads"][0]["calls"] == 10 and posts[2]["sender"] != posts[1]["sender"]


def test_a_call_that_cannot_be_rebuilt_at_other_rows_is_posted_at_its_own(service, connect):
    dispatcher = connect()
    for rows, any_rows in ((60, False), (70, False), (250, True)):
        workload = Workload.create("rms_norm", "fp16", (rows, 8))
        dispatcher.choose(workload)
        dispatcher.describe(workload, {"any_rows": any_rows, "rows": rows})
    assert dispatcher.flush() and service.calls() == {(60, 8): 2, (256, 8): 1}
    assert [item["call"]["rows"] for item in service.posts[0]["workloads"]] == [60, 250]


def test_long_descriptions_are_spread_over_posts(service, connect):
    dispatcher = connect()
    for workload in (Workload.create("rms_norm", "fp16", (8, width)) for width in range(1, 81)):
        dispatcher.choose(workload)
        dispatcher.describe(workload, {"text": "x" * 16000})
    assert dispatcher.flush() and len(service.calls()) == 80
    assert max(len(repr(post)) for post in service.posts) < 1 << 20


def test_a_captured_call_is_in_every_post_as_what_the_graph_holds(service, connect):
    service.body = snapshot_of(champion((8, 77)))
    dispatcher, workload = connect(), Workload.create("rms_norm", "fp16", (8, 77))
    dispatcher.choose(workload, 5)
    dispatcher.captured(workload)
    service.body = snapshot_of()
    assert dispatcher.refresh() and dispatcher.flush() and dispatcher.flush()
    dispatcher.count_vendor(workload)
    assert dispatcher.flush()
    posted = [[(item["ran"], item["calls"]) for item in post["workloads"]] for post in service.posts]
    assert [one for post in posted for one in post] == [
        ("measured", 5),
        *[("measured", 1)] * 2,
        ("vendor", 1),
    ]


def test_a_busy_service_is_left_alone_until_the_process_ends(service, connect, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.dispatcher._EXIT_WAIT_SECONDS", 30)
    asked = []

    def send(_, method, *args, **kwargs):
        asked.append(method)
        return Reply(503, "busy", {"Retry-After": "600"}, b"")

    with monkeypatch.context() as busy:
        busy.setattr(Client, "send", send)
        dispatcher = connect(refresh_seconds=0.01)
        dispatcher.lookup("rms_norm", "fp16", (8, 77))
        eventually(lambda: len(dispatcher.problems) == 2)
        assert not dispatcher.flush(0.1) and not dispatcher.refresh(0.1)
        assert asked == ["GET", "POST"]
    dispatcher.close()
    assert service.calls() == {(8, 77): 1}


def test_a_refusal_that_comes_while_the_process_ends_does_not_hold_back_the_last_post():
    class Poster:
        posts = 0

        def post(self):
            self.posts += 1
            if self.posts == 1:
                thread.run(last_chance=True)
            return 600

    poster = Poster()
    thread = background.Background(poster.post, 3600, "test")
    thread.run()
    eventually(lambda: poster.posts == 2)
    thread.stop()


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("9" * 400, 3600),
        ("Fri, 31 Dec 2999 23:59:59 GMT", 3600),
        ("-1", None),
        ("²", None),
        ("", None),
    ],
)
def test_retry_after_is_read_in_both_forms(header, seconds):
    assert Reply(503, "busy", {"Retry-After": header}, b"").retry_after == seconds


def test_processes_that_start_together_spread_over_the_whole_period(monkeypatch):
    pauses = []

    def note(self, due):
        pauses.append(due - time.monotonic())
        self.stop()
        return 0

    monkeypatch.setattr(background.Background, "_pause", note)
    for _ in range(200):
        background.Background(monkeypatch.undo, 60, "test").start()
    eventually(lambda: len(pauses) == 200)
    assert {int(pause // 15) for pause in pauses} == {0, 1, 2, 3}


class LossyLine:
    """To a real service. The first post gets `extra`, and while `is_lossy` no receipt comes back."""

    def __init__(self, service, extra):
        self.service, self.extra, self.is_lossy, self.sent = service, extra, True, []

    def send(self, method, path, document):
        self.sent.append(document)
        extra = self.extra if document.get("sequence") == 1 else {}
        reply = self.service.request(method, path, json=document | extra)
        if reply.is_success and self.is_lossy:
            raise Silence("timed out")
        return Reply(reply.status_code, reply.reason_phrase, reply.headers, reply.content)


@pytest.mark.parametrize("extra", [{"model": "two\nlines"}, {"novel": 1}, {"model": "x" * (2 << 20)}])
def test_a_refused_post_is_dropped_and_the_next_counts_once_though_its_answers_are_lost(extra, tmp_path):
    counts = demand.Demand(CHIP, None, {})
    counter = counts.counter(Workload.create("rms_norm", "fp16", (8, 77)), ("default", "untuned"))
    with TestClient(create_app(Settings(database_url=f"sqlite:///{tmp_path}/tiletune.db"))) as service:
        line, refusals = LossyLine(service, extra), []
        for calls, line.is_lossy in ((100, True), (1, True), (0, True), (0, False)):
            counter.calls += calls
            with suppress(Silence):
                refusals.append(counts.post(line))
        assert [item["calls"] for item in service.get("/v1/demand").json()["items"]] == [1]
    assert refusals[0].startswith(("HTTP 413", "HTTP 422")) and not counts.is_pending
    assert [post["sequence"] for post in line.sent] == [1, 2, 2, 2]
