import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import CHIP
from tests.support.snapshots import eventually
from tiletune.core.workload import MAX_ROWS, Workload
from tiletune.runtime import demand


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
        "attrs": {"param_dtype": "fp32"},
        "calls": 1,
    }
    assert service.posts[1:] == [{"chip": CHIP, "workloads": [item], "failures": []}]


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
