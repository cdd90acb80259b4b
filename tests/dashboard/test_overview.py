"""What the overview says tuning is worth, and where its counts lead."""

import html
import re
from dataclasses import replace

from tests.dashboard import busy_fleet
from tests.dashboard.busy_fleet import NORM
from tests.dashboard.reading import add, downloaded, href, text
from tests.support.databases import sqlite_only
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
from tiletune.core.usage import ConfigFailure, Usage


def total(client, address):
    """How many rows the list at that address has."""
    found = re.search(r'aria-label="Pages">\s*<span>\S+ of (\d+)', client.get(address).text)
    return int(found[1]) if found else 0


def test_it_leads_with_the_time_saved_and_never_adds_an_estimate_to_it(client, store):
    busy_fleet.add_rows(store)
    busy_fleet.add_models(store)
    page = client.get("/")
    assert page.text.index('id="saved"') < page.text.index('id="over-default"')
    assert "54.0 s 33.3% of the default's time" in text(page, "saved")
    assert "≈4.5 s estimated from other row counts" in text(page, "saved")
    assert "10% 1,000,040 calls" in text(page, "untuned") and "20% 2,000,000 calls" in text(page, "stale")
    assert re.search(
        "qwen3-32b 54.0 s of 2.7 min .* 1,000,000 10% .* 2,000,000 20% .* No name — 40", text(page, "models")
    )
    for calls in (
        "1,000,040 calls",
        "2,000,000 calls",
        "1,000,000",
        "2,000,000",
        "10,000,000",
        "40",
        "10,000,040",
    ):
        assert text(client.get(href(page, calls)), "total") == f"{calls.removesuffix(' calls')} calls"
    stale = text(client.get(href(page, "2,000,000 calls")), "calls")
    assert "the champion is for another toolchain" in stale and "CANN 8.5.0" in stale
    assert "qwen3-32b" in text(client.get(href(page, "See all 2")), "models")


@sqlite_only
def test_a_saving_that_is_only_estimated_says_so(client, store):
    add(store, NORM, source="estimate")
    busy_fleet.report(store, "qwen", make_target(), (NORM, 1000, "estimate"))
    page = client.get("/")
    assert "≈10.0 ms estimate ≈50%" in text(page, "saved") and "qwen ≈10.0 ms of ≈20.0 ms" in text(
        page, "models"
    )


@sqlite_only
def test_calls_that_do_not_say_what_ran_are_not_shown_as_tuned(client, store):
    store.demand.add(None, [Usage(NORM, 9, 9, 90.0)])
    assert "1024x5120" in text(client.get(href(client.get("/"), "See what to tune first")), "demand")
    add(store, NORM)
    page = client.get("/")
    assert all("—" in text(page, tile) for tile in ("saved", "untuned", "stale"))
    assert "100% did not say what ran" in text(page, "models")


def test_every_count_leads_to_exactly_its_rows(client, store):
    times = [(10.0, 20.0, 30.0)] * 2 + [(10.0, 10.04, 9.0)] * 6 + [(10.0, None, 9.97), (10.0, 9.0, None)]
    for rows, (time_us, default, vendor) in enumerate(times, 1):
        workload = make_workload(shape=(rows, 64))
        add(store, workload, make_target(cann="8.0.0"), vendor_time_us=1.0)
        add(store, workload, time_us=time_us, default_time_us=default, vendor_time_us=vendor)
    store.demand.add(CHIP, [], [ConfigFailure(NORM, make_config(BT), "no") for BT in range(1, 8)])
    page = client.get("/")
    counts = re.findall(r'<a href="([^"]*)">(?:See all )?(\d+)(?: workloads)?;?</a>', page.text)
    assert [int(size) for _, size in counts] == [10, 9, 9, 0, 7, 2, 6]
    assert [total(client, html.unescape(address)) for address, _ in counts] == [10, 9, 9, 0, 7, 2, 6]
    assert re.findall(r"(\d\.\d\d)x", text(page, "gains")) == ["2.00", "2.00"]


@sqlite_only
def test_a_default_that_does_not_compile_is_not_taken_for_no_gain(client, store):
    default = make_champion().default_config
    overflow = replace(make_rejected_trial(), config=default)
    store_champion(store, make_champion(NORM, default_time_us=None), [overflow])
    busy_fleet.report(store, "qwen", make_target(), (NORM, 1000, "measured"))
    page = client.get("/")
    assert "Calls ran a champion" in text(page, "saved") and 'id="gains"' not in page.text
    assert "rejected: Does not fit the Unified Buffer" in text(client.get("/champions/1"), "over-default")
    add(store)
    assert "1 workload; the rest have no default time" in text(client.get("/"), "over-default")


@sqlite_only
def test_a_tie_is_no_gain(client, store):
    add(store, time_us=20.0)
    assert "No champion is measured to be faster" in text(client.get("/"), "gains")


def test_a_chip_with_only_a_retired_champion_has_no_mean(client, store):
    add(store)
    store.runs.add_trials(begin_run(store), [make_rejected_trial(4, "wrong_output", "y differs")])
    page = client.get("/")
    assert "No champion is served" in text(page) and "mean" not in text(page).partition("Timed on a")[0]
    assert total(client, href(page, "1 champion")) == 1
    assert "/operators/" not in client.get("/champions/1").text
    assert downloaded(client, "targets=retired")[0]["operator_page"] == ""
    add(store, target=make_target("Ascend910B3"), source="estimate")
    assert "≈2.00x" in text(client.get("/"), "over-default")
