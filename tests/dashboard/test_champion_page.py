"""One champion's page."""

import re
import shlex
from dataclasses import replace

from tests.dashboard.reading import add, chart, href, text
from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_diagnoses,
    make_rejected_trial,
    make_target,
    make_trial,
    store_champion,
)
from tiletune.core.config import Config
from tiletune.core.results import SpaceCounts
from tiletune.core.workload import Workload
from tiletune.store.champions.regressions import Slowdown

OLD, NEW = make_target(), make_target(cann="9.0.0")


def tile_heights(reply, element_id):
    return [int(found) for found in re.findall(r"BT=(\d+)", text(reply, element_id))]


def asked(client, champion_id):
    """The reply to the command under "Ask for this config"."""
    return client.get(shlex.split(text(client.get(f"/champions/{champion_id}"), "curl"))[-1])


def test_what_limits_a_measured_champion_and_its_default_is_marked_as_an_estimate(client, store):
    store_champion(store, make_champion(diagnoses=make_diagnoses("<b>\udcff.py:7")))
    store_champion(store, make_champion(target=NEW))
    page = client.get("/champions/1")
    assert text(page, "diagnosis").startswith("What limits it estimate")
    own, default = (text(page, f"diagnosis-{role}") for role in ("champion", "default"))
    assert all(part in own for part in ("bound by memory transfers", "≈74%", "near the memory limit"))
    assert "Scalar loop" not in own and "slowest" not in own
    assert all(
        part in default for part in ("≈180", "≈37%", "Idle cores 8", "<b>\ufffd.py:7", "its 2 launches")
    )
    assert 'id="diagnosis"' not in client.get("/champions/2").text


def test_a_run_shows_its_own_finalists_and_the_summary_counts_what_is_listed(client, store):
    race = [make_trial(2, 12.0, "race"), make_trial(1, 13.0, "race")]
    rejected = [
        make_rejected_trial(64),
        make_rejected_trial(16, "crash"),
        make_rejected_trial(3, "duplicate"),
    ]
    first = store_champion(store, make_champion(BT=2), [make_trial(1), make_trial(2), *rejected, *race])
    store_champion(store, make_champion(BT=4), [make_trial(4), make_trial(4, phase="race")])
    together, alone = client.get("/champions/1"), client.get(f"/champions/1?run={first}")
    assert (tile_heights(together, "finalists"), tile_heights(alone, "finalists")) == ([4], [2, 1])
    rest = "1 rejected by the compile screen, 1 failed, and 1 compiled to the same code"
    assert f"Of 6 configs tried: 3 measured, {rest}" in text(together, "summary")
    assert f"Of 5 configs tried: 2 measured, {rest}" in text(alone, "summary")

    fresh = store.runs.begin(make_champion().workload, OLD, "msprof", {}, 1, "op", fresh=True)
    store.runs.add_trials(fresh, [make_trial(8)])
    store.runs.end(fresh, "finished", SpaceCounts(40, 5, measured=1))
    page = client.get("/champions/1")
    summary = text(page, "summary")
    assert "Of 1 config tried: 1 measured, 0 rejected" in summary and "40 candidates, and 5 of" in summary
    assert "earlier runs are left out" in summary
    assert tile_heights(page, "fastest") == [8] and 'id="rejected"' not in page.text


def test_a_wrong_or_unchecked_config_is_not_shown_as_simply_the_fastest(client, store):
    searched = [make_trial(BT, 10.0 / BT) for BT in (1, 2, 4, 8, 16, 32)]
    raced = [make_trial(BT, 10.0 / BT, "race") for BT in (1, 2, 4, 8)]
    late = [make_rejected_trial(4, "unchecked"), make_rejected_trial(8, "wrong_output")]
    store_champion(store, make_champion(BT=2, method="trace"), [*searched, *raced, *late])
    other_rows = make_champion(make_champion().workload.with_rows(999))
    store.runs.add_trials(begin_run(store, other_rows), [make_rejected_trial(32, "wrong_output", "y is off")])

    def marks(page, element_id):
        return re.findall(r"BT=(\d+) .*?num_stages=2 ?(.*?) ?(?=\d|$)", text(page, element_id))

    for page in (client.get("/champions/1"), client.get("/champions/1?run=1")):
        assert marks(page, "fastest") == [("16", "unchecked"), ("2", "champion"), ("1", "default")]
        assert marks(page, "finalists")[:2] == [
            ("8", "wrong output"),
            ("4", "its outputs could not be checked"),
        ]
        assert "y is off (on 999x1024)" in text(page, "rejected")
    store_champion(store, make_champion(target=NEW, BT=2, method="op"), searched)
    assert "unchecked" not in text(client.get("/champions/2"))


def test_every_config_run_and_event_can_be_reached(client, store):
    timed = [make_trial(BT, 10.0 + BT) for BT in range(1, 31)]
    rejected = [make_rejected_trial(BT) for BT in range(31, 91)]
    store_champion(store, trials=[*timed, *rejected, make_rejected_trial(91, "duplicate")])
    for _ in range(11):
        store_champion(store)
    page = client.get("/champions/1")
    found = [
        BT for part in ("fastest", "slower", "rejected", "duplicates") for BT in tile_heights(page, part)
    ]
    assert found == list(range(1, 92))
    assert re.findall(r"Run (\d+)", text(page, "earlier-events")) == ["2", "1"]
    older = client.get("/champions/1" + href(page, "Next"))
    assert re.findall(r"Run (\d+)", text(older, "runs")) == ["2", "1"]


def test_the_command_fetches_this_champion_and_no_other(client, store):
    for compiler in ("ascendnpu-ir 1.1.0", "ascendnpu-ir 1.2.0"):
        add(store, target=make_target(cann=None, compiler=compiler), source="estimate")
    for champion_id in (1, 2):
        reply = asked(client, champion_id)
        assert (reply.url.path, reply.json()["id"]) == ("/v1/configs/best", champion_id)

    add(store)
    assert asked(client, 1).json()["id"] == 1
    assert "gets champion 3 , since a measurement" in text(client.get("/champions/1"), "not-served")

    add(store, target=(other := make_target("Ascend910B3")))
    store.runs.add_trials(
        begin_run(store, make_champion(target=other)), [make_rejected_trial(4, "wrong_output")]
    )
    assert [asked(client, 4).json()[name] for name in ("id", "retired")] == [4, True]
    assert "runs the default" in text(client.get("/champions/4"), "not-served")


def test_an_old_champion_names_the_current_one_and_lacks_its_regression(client, store):
    add(store)
    add(store, target=NEW, time_us=15.0)
    store.regressions.open(store.champions.get(2).champion, Slowdown(10.0, OLD, 0.03, 15.0, NEW))
    old, new = client.get("/champions/1"), client.get("/champions/2")
    assert "Open regression" in text(new) and "Open regression" not in text(old)
    assert href(old, "The current champion") == "/champions/2" and "not current" in text(old)
    assert 'id="successor"' not in new.text and f"{CHIP} not current" in text(new, "relatives")


def test_a_champion_that_slowed_on_a_toolchain_without_its_own_shows_the_regression(client, store):
    add(store)
    store.regressions.open(store.champions.get(1).champion, Slowdown(10.0, OLD, 0.03, 15.0, NEW))
    assert "Open regression" in text(client.get("/champions/1"))


def test_the_rows_that_it_suits_lead_to_the_page_of_its_width(client, store):
    for fields, words in (
        ({"min_rows": 33, "max_rows": 2048}, "33 to 2,048 rows"),
        ({"min_rows": 64, "max_rows": 64}, "only 64 rows"),
        ({"min_rows": 16}, "16 or more rows"),
    ):
        add(store, **fields)
        assert words in text(page := client.get("/champions/1"), "suits")
    assert '"/champions/1"' in client.get(href(page, "See all row counts at this width")).text


def test_a_users_kernel_is_charted_by_its_own_knobs(client, store):
    def page_of(name, configs):
        trials = [replace(make_trial(time_us=10.0 + n), config=one) for n, one in enumerate(configs)]
        workload = Workload.named(name, "fp16", (8, 64))
        store_champion(store, make_champion(workload, config=configs[0], default_config=configs[-1]), trials)
        return client.get(f"/champions/{store.champions.find(workload, OLD, 'msprof').id}")

    def axes(page):
        layout = chart(page, "search")["layout"]
        return [(layout[axis]["title"]["text"], layout[axis]["ticktext"]) for axis in ("xaxis", "yaxis")]

    several = [
        Config(ROWS=rows, atomic=flag, mode="Fast") for rows in (16, 4, "none") for flag in (True, False)
    ]
    page = page_of("several", several)
    assert axes(page) == [("atomic", ["false", "true"]), ("ROWS", ["4", "16", "none"])]
    assert "ROWS 16 none atomic true false mode Fast Fast" in text(page, "config")
    assert "no vendor operator" in text(page, "over-vendor") and "BLOCK_N" not in page.text
    assert axes(page_of("one", [Config(BT=2), Config(BT=1)])) == [("", [""]), ("BT", ["1", "2"])]
    assert "No knobs" in text(page_of("fixed", [Config()]))


def test_the_operator_of_a_plugin_that_the_server_lacks_is_not_taken_for_a_users_kernel(client, store):
    store_champion(store, make_champion(Workload.named("of_a_plugin", "fp16", (8, 64)), min_bytes=2048))
    page = client.get("/champions/1")
    assert "The vendor's time is not available" in text(page, "over-vendor")
    assert "of the chip's" in text(page, "bandwidth") and "only msprof" not in text(page)
