"""One operator and width along the row count."""

import random
import re

from tests.dashboard import busy_fleet
from tests.dashboard.busy_fleet import NORM
from tests.dashboard.fleet import NEW, OLD
from tests.dashboard.reading import add, chart, href, text
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_target, make_workload
from tiletune.api.dashboard.breakpoints import served_beside
from tiletune.core.breakpoints import served_spans, stretches
from tiletune.core.config import Config
from tiletune.core.serving import Wanted

PAGE = "/operators/rms_norm?width=5120"


def test_times_and_breakpoints_are_shown_along_the_rows(client, store):
    busy_fleet.add_rows(store)
    page = client.get(href(client.get("/operators"), "5120"))
    figure = chart(page, "rows")
    lines = {one["name"]: one for one in figure["data"]}
    assert lines["Champion"]["x"] == [1, 8, 64, 1024, 8192]
    assert [lines[name]["y"][2] for name in ("Champion", "Default rule", "Vendor operator")] == [
        3,
        4.5,
        3 + 64 / 60,
    ]
    shapes = figure["layout"]["shapes"]
    assert [one["x0"] for one in shapes if one["type"] == "line"] == [40.5, 128.5, 255.5, 2000.5]
    assert [(one["x0"], one["x1"]) for one in shapes if one["type"] == "rect"] == [(128.5, 255.5)]
    ranges = re.findall(
        r"(\d+)(?:\N{EN DASH}\d+| and more) (?:whole_row (\d+)|Default)", text(page, "breakpoints")
    )
    assert ranges == [("1", "1"), ("41", "2"), ("129", ""), ("256", "8"), ("2001", "16"), ("16385", "")]


@sqlite_only
def test_every_row_count_is_shown_with_the_config_that_is_served_for_it(store):
    chance = random.Random(0)
    for width in range(1, 9):
        for source in ("msprof", "estimate"):
            for rows in chance.sample(range(1, 200), width):
                suits = {"min_rows": chance.randint(1, rows), "max_rows": rows + chance.randint(0, 90)}
                add(
                    store, make_workload(shape=(rows, width)), source=source, BT=chance.randint(1, 4), **suits
                )
    index = store.served.of(CHIP)
    for (source, _), ladder in index.ladders():
        parts = served_beside(champion := ladder[0][2], index)
        shown = [one.config for one in parts for _ in range(one.first, min(one.last, 300) + 1)]
        served = [index.best(make_workload(shape=(rows, champion.width)), Wanted()) for rows in range(1, 301)]
        assert shown == [
            one[0].config if one and one[0].source in (source, "msprof") else None for one in served
        ]


@sqlite_only
def test_among_estimates_a_measured_champion_is_shown_where_it_is_served(client, store):
    add(
        store,
        NORM.with_rows(8),
        make_target(cann=None, compiler="ir 1"),
        "estimate",
        1,
        min_rows=4,
        max_rows=99,
    )
    add(store, NORM, BT=8, min_rows=50, max_rows=2000)
    table = text(client.get(f"{PAGE}&source=estimate"), "breakpoints")
    assert re.findall(r"(\d+)(?:.\d+| and more) (?:whole_row (\d+)|Default)", table) == [
        ("1", ""),
        ("4", "1"),
        ("50", "8"),
        ("2001", ""),
    ]
    assert "1024 measured by msprof op triton 3.2.0, CANN 8.5.0" in table


def test_only_multiples_of_the_step_are_row_counts():
    ladder = ((8, 0, (5, 30)), (64, 0, (17, 70)), (128, 0, (100, 128)))
    spans = served_spans([((False,) * 5, ladder)], lambda suits: suits, step=8)
    assert [span[:2] for span in spans] == [(8, 16), (24, 64), (104, 128)]
    assert [one[:2] for one in stretches(spans, lambda _: Config(BT=1), 8)] == [(8, 64), (72, 96), (104, 128)]


def test_a_users_kernel_has_its_own_knobs(client, store):
    busy_fleet.add_users_kernel(store)
    page = client.get(href(client.get("/"), "gated_norm"))
    assert "your kernel heads=4" in text(page)
    assert re.fullmatch(
        r"Rows \(M\) CHUNK mode Tuned at 1.511 4 Fast 64 512 and more 32 Fast 4096", text(page, "breakpoints")
    )
    assert [one["name"] for one in chart(page, "rows")["data"]] == ["Default rule", "Champion"]


@sqlite_only
def test_no_line_joins_two_toolchains_sources_families_or_methods(client, store):
    def times(page):
        return chart(page, "rows")["data"][-1]["y"]

    add(store, NORM, OLD, time_us=1.0)
    add(store, NORM, NEW, time_us=2.0)
    add(store, NORM.with_rows(8), NEW, time_us=3.0, method="trace")
    add(store, NORM, NEW, "estimate", time_us=4.0)
    add(store, make_workload("rms_norm", "bf16", NORM.shape, param_dtype="fp32"), NEW, time_us=5.0)
    page = client.get(PAGE)
    assert times(page) == [2.0, None, 3.0]
    assert times(client.get(href(page, "triton 3.2.0, CANN 8.5.0"))) == [1.0]
    assert times(client.get(href(client.get(href(page, "param_dtype=fp32")), "defaults"))) == times(page)
    assert "≈4.00" in text(client.get(href(page, "estimate")), "points")
    assert times(client.get("/operators/RMS-Norm?dtype=bfloat16&chip=910_9382&attrs=param_dtype=fp32")) == [
        5.0
    ]


@sqlite_only
def test_what_is_not_tuned_is_named(client, store):
    add(store, NORM)
    for address, message in {
        "/operators/rms_nrom": "Did you mean rms_norm?",
        f"{PAGE}0": "none for 'width=51200'",
    }.items():
        reply = client.get(address)
        assert reply.status_code == 404 and message in text(reply)
