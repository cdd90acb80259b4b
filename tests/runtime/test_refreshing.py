import gc
import gzip
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.records import CHIP
from tests.support.snapshots import champion, eventually, running_service, snapshot_of
from tiletune.core.policy import Policy
from tiletune.core.snapshot import decode, write_atomically
from tiletune.runtime import Dispatcher
from tiletune.runtime.table import Table

GOOD = snapshot_of(champion(BT=4))
NEWER = snapshot_of(champion(BT=8))
BAD_SNAPSHOTS = {
    "not JSON": GOOD[:200],
    "not JSON: maximum recursion": b"[" * 100_000,
    "not JSON: 'utf-8'": b"\x80\x81\x82\x83",
    "not a tiletune snapshot": b"[]",
    "version 2": NEWER.replace(b'"version":1', b'"version":2'),
    "list of champions": NEWER.replace(b'"champions"', b'"winners"'),
    "none of its champions": NEWER.replace(b'"shape"', b'"size"'),
    "for Ascend910B3": snapshot_of(champion(BT=8), chip="Ascend910B3"),
}


def tile_rows(dispatcher):
    config = dispatcher.lookup("rms_norm", "fp16", (64, 1024))
    return config and config["BT"]


def test_it_follows_the_service_and_fetches_only_changes(service, connect):
    service.body = GOOD
    dispatcher = connect(refresh_seconds=0.01)
    assert tile_rows(dispatcher) == 4
    eventually(lambda: len(service.gets) > 3)
    service.body = NEWER
    eventually(lambda: tile_rows(dispatcher) == 8)
    assert [status for status, _ in service.gets].count(200) == 2


def test_it_follows_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_SNAPSHOT", str(tmp_path / "s.json"))
    monkeypatch.setenv("TILETUNE_REFRESH_SECONDS", "0.01")
    with Dispatcher(CHIP) as dispatcher:
        assert "No such file" in dispatcher.problems[0]
        for data, rows in ((GOOD, 4), (NEWER, 8)):
            write_atomically(tmp_path / "s.json", data)
            eventually(lambda rows=rows: tile_rows(dispatcher) == rows)
        assert dispatcher.problems == []


def test_zero_seconds_loads_once_unless_asked(service, connect):
    service.body = GOOD
    dispatcher = connect(refresh_seconds=0)
    service.body = NEWER
    assert tile_rows(dispatcher) == 4
    eventually(lambda: "tiletune-snapshot" not in [thread.name for thread in threading.enumerate()])
    assert len(service.gets) == 1
    assert dispatcher.refresh() and tile_rows(dispatcher) == 8


def test_a_frozen_dispatcher_changes_only_when_its_owner_says(service, connect):
    service.body = GOOD
    dispatcher = connect()
    dispatcher.freeze()
    service.body, revision = NEWER, dispatcher.revision
    assert dispatcher.refresh()
    assert (tile_rows(dispatcher), dispatcher.revision) == (4, revision)
    assert dispatcher.lookup("rms_norm", "fp16", (65, 1024))["BT"] == 4
    dispatcher.warmup()
    service.body = GOOD
    assert dispatcher.refresh() and tile_rows(dispatcher) == 8
    dispatcher.unfreeze()
    assert tile_rows(dispatcher) == 4


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        *((cause, {"body": body}) for cause, body in BAD_SNAPSHOTS.items()),
        ("HTTP 503", {"status": 503}),
        ("TILETUNE_CLIENT_TOKEN", {"status": 401}),
        ("BadStatusLine", {"status": None, "body": b"\x00 not HTTP\r\n"}),
        ("closed connection", {"status": None, "body": b""}),
        ("gzip", {"body": NEWER, "extra_headers": {"Content-Encoding": "gzip"}}),
        ("larger than", {"body": b" " * (2 << 20)}),
        (
            "larger than",
            {"body": gzip.compress(b" " * (2 << 20)), "extra_headers": {"Content-Encoding": "gzip"}},
        ),
    ],
)
def test_a_faulty_service_costs_one_warning(cause, fault, service, connect, caplog, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.dispatcher.MAX_BYTES", 1 << 20)
    service.body = GOOD
    dispatcher = connect()
    vars(service).update(fault)
    assert not dispatcher.refresh() and not dispatcher.refresh()
    assert len(caplog.messages) == 1 and cause in caplog.messages[0]
    assert tile_rows(dispatcher) == tile_rows(connect()) == 4, "the copy on disk is the last good one"
    service.body, service.status, service.extra_headers = NEWER, 200, {}
    assert dispatcher.refresh() and tile_rows(dispatcher) == 8


@pytest.mark.parametrize("cause", BAD_SNAPSHOTS)
def test_a_corrupt_file_costs_a_warning(cause, tmp_path, caplog):
    (tmp_path / "s.json").write_bytes(BAD_SNAPSHOTS[cause])
    with Dispatcher(CHIP, snapshot=tmp_path / "s.json") as dispatcher:
        assert tile_rows(dispatcher) is None
    assert len(caplog.messages) == 1 and cause in caplog.messages[0]


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "s.json")
    with Dispatcher(CHIP, snapshot=tmp_path / "s.json") as dispatcher:
        assert "not a regular file" in dispatcher.problems[0]


def test_a_silent_service_stalls_no_lookup(service, connect):
    service.body = GOOD
    service.answering.clear()
    dispatcher = connect(wait=0.01)
    assert tile_rows(dispatcher) is None and not dispatcher.refresh(0.01)
    service.answering.set()
    eventually(lambda: tile_rows(dispatcher) == 4)


def test_the_file_stands_in_for_a_dead_service(tmp_path, connect):
    (tmp_path / "s.json").write_bytes(GOOD)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        with connect(url=url, snapshot=tmp_path / "s.json") as dispatcher:
            assert tile_rows(dispatcher) == 4 and "refused" in dispatcher.problems[0]
    assert tile_rows(connect(snapshot=tmp_path / "s.json")) is None, "a live service has the last word"


def test_a_broken_cache_folder_does_not_hold_up_the_service(service, connect, tmp_path, monkeypatch, caplog):
    service.body = GOOD
    connect()
    (copy,) = (tmp_path / "cache" / "snapshots").iterdir()
    copy.write_bytes(GOOD[:50])
    assert tile_rows(connect()) == 4 and copy.read_bytes() == GOOD
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(copy))
    assert tile_rows(connect()) == 4 and "TILETUNE_CACHE_DIR" in caplog.messages[-1]


def test_the_token_goes_to_the_service_alone(service, connect, monkeypatch):
    monkeypatch.setenv("TILETUNE_CLIENT_TOKEN", "s3cret\n")
    with running_service() as elsewhere:
        service.status, service.extra_headers = 307, {"Location": elsewhere.url}
        assert "redirects are not followed" in connect().problems[0]
    assert (service.gets, elsewhere.gets) == ([(307, "Bearer s3cret")], [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "ftp://{address}"),
        ("URL", "http://me:s3cret@{address}"),
        ("CLIENT_TOKEN", "s3cret\nX: 1"),
        ("REFRESH_SECONDS", "soon"),
        ("REFRESH_SECONDS", "-1"),
        ("ALLOW_ESTIMATES", "perhaps"),
    ],
)
def test_a_wrong_setting_is_named_and_stops_nothing(name, value, service, connect, monkeypatch, caplog):
    monkeypatch.setenv("TILETUNE_URL", service.url)
    monkeypatch.setenv(f"TILETUNE_{name}", value.format(address=service.url.removeprefix("http://")))
    assert tile_rows(connect(url=None, refresh_seconds=None)) is None
    assert f"TILETUNE_{name}" in caplog.text and "s3cret" not in caplog.text


def test_threads_on_a_cold_dispatcher_get_whole_configs_while_it_refreshes(service, connect):
    tables = [snapshot_of(champion((4, 64), rows), champion((4, 128), 10 + rows)) for rows in (1, 2)]
    service.body = tables[0]
    dispatcher, start, done = connect(wait=0), threading.Barrier(9), threading.Event()

    def look(width):
        start.wait()
        seen, calls = set(), 0
        while not done.is_set():
            seen.add(dispatcher.lookup("rms_norm", "fp16", (4, width)))
            calls += 1
        return width, seen - {None}, calls

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as pool:
        try:
            futures = [pool.submit(look, width) for width in (64, 128) * 4]
            start.wait()
            for service.body in tables * 3:
                assert dispatcher.refresh(60) and dispatcher.flush(60)
        finally:
            done.set()
            sys.setswitchinterval(interval)
    results = [future.result() for future in futures]
    for width, seen, _ in results:
        assert seen and seen <= {champion((4, width), rows + 10 * (width == 128)).config for rows in (1, 2)}
    assert dispatcher.flush()
    assert sum(service.calls().values()) == sum(calls for *_, calls in results)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_refreshes_and_posts_only_its_own_calls(service, connect):
    service.body = GOOD
    dispatcher = connect()
    assert tile_rows(dispatcher) == 4
    service.body = NEWER
    with dispatcher._lock, dispatcher.feed._indexing:
        child = os.fork()
        if not child:
            status = 1
            try:
                dispatcher.lookup("rms_norm", "fp16", (8, 8))
                eventually(lambda: dispatcher.explain("rms_norm", "fp16", (64, 1024)).config["BT"] == 8)
                status = 0 if dispatcher.flush() else 2
            finally:
                os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert service.calls() == {(8, 8): 1}
    assert dispatcher.flush() and service.calls() == {(8, 8): 1, (64, 1024): 1}


def test_indexing_leaves_few_objects_to_bring_on_a_full_collection():
    """Python runs one, and stops every thread for it, once enough objects have outlived the young ones."""
    families, entry, old = 4000, champion().to_json(), []
    snapshot = decode(snapshot_of(*({**entry, "shape": [64, 1 + width]} for width in range(families))))
    Table(snapshot, policy := Policy(CHIP, False, False))
    gc.collect()
    before = len(gc.get_objects(2))

    def count(phase, info):
        if (phase, info["generation"]) == ("stop", 1):
            old.append(len(gc.get_objects(2)) - before)

    gc.callbacks.append(count)
    try:
        table = Table(snapshot, policy)
    finally:
        gc.callbacks.remove(count)
    assert len(table.workloads(table.families("rms_norm"))) == families
    assert max(old, default=0) < families / 2


def test_a_dropped_dispatcher_leaves_no_thread(service):
    before = set(threading.enumerate())
    Dispatcher(CHIP, service.url, refresh_seconds=0.01)
    eventually(lambda: gc.collect() is not None and set(threading.enumerate()) <= before)
    assert service.gets
