"""What the pages say, on both kinds of database."""

import csv
import html
import io
import re
import shlex
from dataclasses import replace

import pytest

from tests.dashboard import fleet
from tests.dashboard.reading import add, chart, listed, text
from tests.support.databases import sqlite_only
from tests.support.records import (
    CHIP,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.api.dashboard.activity import ActivityState
from tiletune.api.dashboard.champions import ChampionsState
from tiletune.api.dashboard.compare import CompareState
from tiletune.api.dashboard.overview import OverviewState
from tiletune.api.dashboard.regressions import RegressionsState
from tiletune.api.dashboard.workload import WorkloadState
from tiletune.cli.main import _program
from tiletune.core.usage import Usage
from tiletune.core.workload import Workload
from tiletune.store.reports import evidence

PAGES = {
    "/": OverviewState,
    "/champions": ChampionsState,
    "/champions.csv": ChampionsState,
    "/champions/1": WorkloadState,
    "/regressions": RegressionsState,
    "/compare": CompareState,
    "/activity": ActivityState,
}
A, B, C = (make_workload(shape=(rows, 1024)) for rows in (64, 128, 256))
NEW = make_target(cann="9.0.0")


def test_an_empty_database_shows_a_command_that_exists(client):
    for path in ("/", "/champions", "/compare", "/regressions", "/activity", "/champions.csv"):
        assert client.get(path).status_code == 200
    line = re.search(r"<pre><code>(.*?)</code>", client.get("/?chip=910b3").text)[1]
    program, command, *arguments = shlex.split(line)
    assert (program, command) == ("tiletune", "tune") and "Ascend910B3" in arguments
    assert "4096x1024" in str(_program().commands[command].make_context(command, arguments).params)


def test_means_count_each_workload_once_and_keep_sources_apart(client, store):
    add(store, A, time_us=1.0, max_rows=200)
    add(store, A, NEW, time_us=10.0, vendor_time_us=15.0, max_rows=200)
    add(store, B, time_us=2.5, max_rows=200)
    add(store, C, source="estimate", time_us=0.2)
    add(store, A, make_target("Ascend910B3"), time_us=20.0)
    store.demand.add(CHIP, [Usage(A, 60), Usage(C, 30), Usage(make_workload("softmax"), 10)])
    measured = client.get("/")
    assert "4.00x Geometric mean of 2 workloads" in text(measured, "over-default")
    assert "1.50x Geometric mean of 1 workload;" in text(measured, "over-vendor")
    assert "60% have a measured one now, and 30% only an estimate. Of the 100 calls" in text(
        measured, "coverage"
    )
    assert text(measured, "heat").endswith("rms_norm 2.00x 8.00x 4.00x")
    assert text(client.get("/?baseline=vendor"), "heat").endswith("rms_norm 1.50x — 1.50x")
    estimated = client.get("/?source=estimate")
    assert "≈100.00x" in text(estimated, "over-default") and "— Missing" in text(estimated, "over-vendor")
    assert "1.00x" in text(client.get("/?chip=910b3"), "over-default")

    # The pinned champion of the older toolchain is now the one served, and the page is not left stale.
    assert client.post("/v1/champions/1/pin").status_code == 200
    add(store, A, NEW, time_us=10.0)
    assert "12.65x" in text(client.get("/"), "over-default")
    assert listed(client, f"targets=current&chip={CHIP}&rows=64") == [store.champions.best(A, CHIP).id] == [1]


def test_many_shapes_are_banded_and_a_cell_opens_its_workloads(client, store):
    for rows in range(120, 135):
        add(store, make_workload(shape=(rows, 1024)))
    cells = re.findall(r'class="cell level-7"\s+href="/champions\?(.*?)"', client.get("/").text)
    assert [len(listed(client, html.unescape(query))) for query in cells] == [9, 6, 15]


def test_champions_are_searched_and_sorted(client, store):
    add(store, A, time_us=10.0, vendor_time_us=5.0)
    add(store, B, NEW, time_us=5.0)
    add(store, make_workload("softmax", "bf16"), time_us=20.0, vendor_time_us=40.0)
    add(store, C, source="estimate", time_us=1.0)
    for query, expected in {
        "": [1, 2, 4, 3],
        "sort=time": [2, 1, 3, 4],
        "sort=default&order=desc": [2, 1, 3, 4],
        "sort=vendor": [1, 3, 2, 4],
        "sort=vendor&order=desc": [3, 1, 2, 4],
        "sort=updated&order=desc": [4, 3, 2, 1],
        "sort=chip&q=RMS+9.0": [2],
        "q=%25": [],
        "dtype=bfloat16&chip=910_9382&op=&source=": [3],
        "dtype=int8": [],
        "rows=300-100&width=1024": [2, 4],
        "workload=rms_norm+fp16+64x1024": [1],
        "page=2": [],
    }.items():
        assert listed(client, query) == expected, query


def test_no_cell_of_the_download_is_a_formula(client, store):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", 'a,"b"\r\n=1', "算子"]
    for name in names:
        add(store, Workload(name, "fp16", 1, 1), make_target(cann=name), "estimate")
    reply = client.get("/champions.csv?sort=updated")
    assert reply.content.startswith(b"\xef\xbb\xbf") and "attachment" in reply.headers["content-disposition"]
    content = reply.content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(content, newline="")))
    assert [row["op"].replace("'", "") for row in rows] == names
    assert {(row["source"], row["time_us"], row["vendor_time_us"]) for row in rows} == {
        ("estimate", "10.0", "")
    }
    for separator in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(content, newline=""), delimiter=separator) for cell in row
        ]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_a_workload_shows_its_race_search_and_history(client, store):
    first = [
        make_trial(1, 30.0),
        make_trial(2, 8.0),
        make_rejected_trial(64),
        make_rejected_trial(32, "duplicate"),
    ]
    run = store_champion(store, make_champion(time_us=12.0), first)
    struck_out = replace(make_rejected_trial(2, "wrong_output", "y differs"), phase="race")
    champion = make_champion(min_bytes=8_000_000, pipe_utilisation={"mte2": 0.5})
    store_champion(store, champion, [make_trial(4, 10.0), struck_out])
    add(store, target=NEW, time_us=11.0)
    add(store, source="estimate", time_us=3.0)
    page = client.get("/champions/1")
    assert "800 GB/s 50% of the chip's 1,600 GB/s" in text(page, "bandwidth")
    assert re.search("Champion 10.00 9.90 . 10.20 3 .* Vendor operator — — —", text(page, "contenders"))
    assert "32.0 of 192 KiB Loads (MTE2) 50% busy" in text(page, "resources")
    assert re.findall(r"BT=(\d+)", text(page, "rejected")) == ["2", "64"]
    assert chart(page, "progress")["data"][1]["y"] == [30.0, 10.0]
    history = chart(page, "history")
    assert history["data"][-1]["y"] == [12.0, 10.0, None, 11.0]
    assert [note["text"] for note in history["layout"]["annotations"]] == ["CANN 8.5.0 → 9.0.0"]
    alone = client.get(f"/champions/1?run={run}")
    assert chart(alone, "progress")["data"][1]["y"] == [30.0] and "y differs" in text(alone, "rejected")
    assert client.get(f"/champions/2?run={run}").status_code == 404


def test_a_long_history_is_read_only_in_part(client, store, monkeypatch):
    monkeypatch.setattr(evidence, "ENOUGH_TRIALS", 4)
    monkeypatch.setattr(evidence, "MAX_EVENTS", 3)
    for night in range(1, 6):
        trials = [replace(make_trial(time_us=night), config=make_config(night, BLOCK_N=n)) for n in (1, 2)]
        store_champion(store, make_champion(time_us=night), trials)
    store_champion(store, make_champion(time_us=6), [make_trial(phase="race")] * 5)
    page = client.get("/champions/1")
    assert chart(page, "progress")["data"][0]["y"] == [4, 4, 5, 5]
    assert chart(page, "history")["data"][-1]["y"] == [4, 5, 6]
    assert "Shown are the latest 4 trials" in text(page)


def test_a_champion_with_nothing_but_a_time_still_has_its_pages(client, store):
    bare = make_champion(target=make_target("NVIDIA_H100", cann=None), source="cuda", default_time_us=None)
    store_champion(store, replace(bare, samples_us={}, min_bytes=1000), [make_rejected_trial()])
    assert "— Missing" in text(client.get("/champions/1"), "over-default")
    assert "—" in text(client.get("/"), "over-default")


def test_a_comparison_pairs_workloads_and_never_divides_two_sources(client, store):
    add(store, A, time_us=99.0)
    add(store, A, make_target(kernel_hash="later"), time_us=10.0)
    add(store, B, time_us=10.0)
    add(store, C)
    add(store, A, NEW, time_us=5.0)
    add(store, B, NEW, time_us=80.0)
    add(store, A, source="estimate", time_us=1.0)
    page = client.get("/compare")
    assert "0.50x Geometric mean of 2 workloads" in text(page, "b-over-a")
    assert re.findall(r"(\S+x) 10.00", text(page, "pairs")) == ["0.12x", "2.00x"]
    assert "1 on A and 0 on B" in text(page)
    sides = {"a": f"{CHIP}/msprof", "b": f"{CHIP}/estimate/triton 3.2.0, CANN 8.5.0"}
    mixed = client.get("/compare", params=sides)
    assert "64x1024 5.00 ≈1.00" in text(mixed, "pairs") and "No ratios" in text(mixed)
    assert not re.search(r"\.\d\dx", text(mixed)) and "plotly" not in mixed.text


def test_demand_that_names_no_chip_is_untuned_only_where_it_is(client, store):
    store.demand.add(None, [Usage(A, 5)])
    assert "Every chip: 1 workload" in text(client.get("/activity"), "demand")
    add(store, A)
    add(store, A, make_target("Ascend910B3"), "estimate")
    assert "No reported workload is waiting" in text(client.get("/activity"), "demand")
    add(store, make_workload("softmax"), make_target("Ascend910B3"))  # Now it has a device.
    demand = text(client.get("/activity"), "demand")
    assert "Ascend910B3: 1 workload" in demand and CHIP not in demand


def test_bad_parameters_get_a_page_that_names_them(client, store):
    fleet.add_markup(store)
    for path, state in PAGES.items():
        for name in (*state.model_fields, "misspelt"):
            for value in ("a%00%27%ED%A0%80%FF<i>", str(2**63), "9" * 5000):
                reply = client.get(f"{path}?{name}={value}")
                assert reply.status_code in (200, 422) and "<i>" not in reply.text, (path, name, value)
                if reply.status_code == 422:
                    assert name in text(reply) or "unknown side" in text(reply)
                    assert reply.headers["content-type"].startswith("text/html")
                    assert "9" * 300 not in reply.text
    for path in ("/champions/3", "/champions/x", f"/champions/{2**63}"):
        reply = client.get(path)
        assert reply.status_code == 404 and "Not found" in text(reply)


@sqlite_only
def test_a_lost_database_gets_a_page_too(client, tmp_path):
    (tmp_path / "tiletune.db").unlink()
    reply = client.get("/")
    assert reply.status_code == 503 and "The database cannot be used" in text(reply)


@sqlite_only
@pytest.mark.parametrize("name", ["plotly.min.js", "page.css"])
def test_files_are_compressed_and_cached(client, store, name):
    add(store)
    path = re.search(rf'"(/static/{name}\?v=\w+)"', client.get("/champions/1").text)[1]
    reply = client.get(path)
    assert reply.num_bytes_downloaded < len(reply.content) / 2
    assert "immutable" in reply.headers["cache-control"]
    assert client.get(path, headers={"Accept-Encoding": "identity"}).num_bytes_downloaded == len(
        reply.content
    )
    assert client.get(path, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    assert client.get("/static/..%2Fassets.py").status_code == 404


def test_a_comparison_never_divides_two_methods(client, store):
    add(store, A, time_us=10.0)
    add(store, B, time_us=10.0)
    add(store, A, NEW, time_us=1.0, method="trace")
    assert "plotly" not in client.get("/compare").text
    add(store, B, NEW, time_us=5.0)
    for order in ("slower", "faster"):
        page = client.get(f"/compare?sort={order}")
        assert "2.00x Geometric mean of 1 workload" in text(page, "b-over-a")
        assert re.search("2.00x 10.00 op 5.00 op .* — 10.00 op 1.00 trace", text(page, "pairs"))
    assert "No ratio for 1 workload" in text(page, "no-ratio")


def test_pages_name_each_method_and_join_none(client, store):
    store_champion(store, trials=[make_trial(2, 15.0), make_trial(4, 10.0)])
    for method, time_us in (("trace", 5.0), ("op", 11.0), ("trace", 6.0)):
        store.timings.confirm(1, make_champion(time_us=time_us, method=method))
    page = client.get("/champions/1")
    line = chart(page, "history")["data"][-1]
    assert line["y"] == [10, 11, None, 5, 6]
    assert line["customdata"] == ["msprof op", "msprof op", None, "msprof trace", "msprof trace"]
    assert "timed by msprof op and the champion by msprof trace" in text(page, "search-method")
    assert [one["name"] for one in chart(page, "progress")["data"]] == ["Trial", "Best so far"]

    assert "measured by msprof trace" in text(client.get("/"))
    add(store, B)
    assert "1 workload timed by msprof op , 1 workload timed by msprof trace" in text(
        client.get("/"), "two-methods"
    )
    assert listed(client, "method=op") == [store.champions.best(B, CHIP).id]
    rows = csv.DictReader(io.StringIO(client.get("/champions.csv").text))
    assert [row["method"] for row in rows] == ["trace", "op"]
