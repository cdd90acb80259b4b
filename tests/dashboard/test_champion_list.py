"""The list of champions and its download."""

import re

from tests.dashboard.reading import add, downloaded, listed, text
from tests.support.records import (
    CHIP,
    begin_run,
    make_rejected_trial,
    make_target,
    make_workload,
)
from tiletune.core.config import COMMON_KEYS, Config
from tiletune.core.workload import Workload
from tiletune.store.reports.listing import is_ahead, is_behind

NEW = make_target(cann="9.0.0")


def test_a_search_matches_whole_numbers_and_chips_and_puts_the_named_operator_first(client, store):
    add(store, make_workload("add_rms_norm", "bf16", (4096, 7168)))
    add(store, make_workload("rms_norm", "bf16", (4096, 7168)))
    add(store, make_workload("rms_norm", "bf16", (14096, 7168)))
    add(store, make_workload("rms_norm", "bf16", (4096, 7168)), make_target("Ascend910B3", cann="9.0.0"))
    add(store, make_workload("rms_norm", "fp16", (4096, 71680)))
    for words, expected in {
        "rms_norm bf16 4096x7168": [4, 2, 1],
        "rms_norm bf16 4096x7168 910B3": [4],
        "RMSNorm, bfloat16, 4,096 \N{MULTIPLICATION SIGN} 7168": [4, 2, 1],
        "bf16 x7168 8.5": [1, 2, 3],
        "14096": [3],
        "096": [],
        "fp16 9382": [5],
        "CANN 9.0": [4],
    }.items():
        assert sorted(found := listed(client, f"q={words}")) == sorted(expected), words
        assert found[-1:] == expected[-1:], words


def test_a_search_finds_what_the_pages_say_of_a_champion(client, store):
    add(store, BT=8, method="trace", min_rows=32, max_rows=100)
    add(
        store,
        make_workload(shape=(512, 1024)),
        make_target("Ascend910B2C"),
        BT=80,
        min_rows=300,
        max_rows=3000,
    )
    config = Config(ROWS=8, mode="Fast", atomic=True)
    own = Workload.named("gated_norm", "int8", (8, 64), {"heads": 40})
    add(
        store,
        own,
        make_target("Ascend950PR_9579", kernel_hash="fedcba9876543210"),
        "estimate",
        config=config,
        max_rows=80,
    )
    store.pins.pin(2)
    for words, expected in {
        "910C": [1], "Ascend910c": [1], "A2": [2], "950": [3],
        "measured": [1, 2], "estimated": [3], "trace": [1], "pinned": [2], "fedcba98": [3],
        "BT=8": [1], "bt = 80": [2], "num_stages=2": [1, 2], "whole_row": [1, 2],
        "mode=fast atomic=true": [3],
        "ROWS=8": [3], "atomic": [3], "heads=40": [3], "heads=4": [], "BT=%25": [],
        "64": [1, 3], "70": [1, 3], "rms_norm 2,000": [2], "70x1024": [1], "200x1024": [],
    }.items():  # fmt: skip
        assert sorted(listed(client, f"q={words}")) == expected, words
    assert listed(client, "rows=2000") == [int(one["id"]) for one in downloaded(client, "q=2000")] == [2]
    assert "These suit it" in text(page := client.get("/champions?q=2000")) and "300 to 3,000 rows" in text(
        page
    )
    assert "These suit it" not in text(client.get("/champions?q=512"))


def test_rows_are_read_as_people_type_them(client, store):
    for rows in (128, 4096, 8192):
        add(store, make_workload(shape=(rows, 1024)))
    for typed, expected in {
        ">4096": [3],
        ">= 4,096": [2, 3],
        "\N{LESS-THAN OR EQUAL TO}4096": [1, 2],
        "<4096": [1],
        "4,096": [2],
        "4 096": [2],
        "\uff14\uff10\uff19\uff16": [2],
        "4096%2B": [2, 3],
        "1..4096": [1, 2],
        "8,192 - 1,024": [2, 3],
    }.items():
        assert listed(client, f"rows={typed}") == expected, typed


def test_a_filter_that_cannot_be_read_keeps_the_form(client, store):
    add(store)
    reply = client.get(f"/champions?q=rms&chip={CHIP}&rows=many&sort=time")
    assert reply.status_code == 422 and "rows must be a number or a range" in text(reply, "problem")
    for kept in ('name="q" value="rms"', f'"{CHIP}" selected', 'value="many"', 'name="sort" value="time"'):
        assert kept in reply.text
    assert "champions.csv" not in reply.text and "/champions/1" not in reply.text


def test_a_result_selects_what_the_overview_counts(client, store):
    baselines = [5.0, 9.96, 10.04, 20.0, None]
    for rows, baseline_us in enumerate(baselines, 1):
        add(store, make_workload(shape=(rows, 64)), vendor_time_us=baseline_us, default_time_us=baseline_us)
    assert listed(client, "result=behind_vendor") == [1]
    assert listed(client, "result=ahead_of_vendor") == listed(client, "result=ahead_of_default") == [4]
    assert listed(client, "result=has_vendor") == listed(client, "result=has_default") == [1, 2, 3, 4]
    assert [one for one in baselines if is_behind(one, 10.0)] == [5.0]
    assert [one for one in baselines if is_ahead(one, 10.0)] == [20.0]


def test_the_list_and_the_download_say_which_champion_is_current_and_what_it_suits(client, store):
    add(store, min_rows=32, max_rows=100)
    add(store, target=NEW, BT=8)
    marks = re.findall(r"(not current|current|retired) triton", text(client.get("/champions"), "champions"))
    assert marks == ["not current", "current"]
    old, new = downloaded(client)
    assert (old["current"], old["min_rows"], old["max_rows"], new["current"]) == (
        "false",
        "32",
        "100",
        "true",
    )
    assert client.get(old["operator_page"]).status_code == 200

    run_id = begin_run(store, store.champions.get(2).champion)
    store.runs.add_trials(run_id, [make_rejected_trial(8, "wrong_output")])
    assert listed(client, "targets=current") == [1] and listed(client, "targets=retired") == [2]


def test_a_users_kernel_is_listed_with_its_own_knobs_and_dtype(client, store):
    workload = Workload.named("gated_norm", "torch.int64", (8, 64))
    add(store, workload, config=Config(ROWS=16, mode="Fast"), default_config=Config(ROWS=4, mode="Fast"))
    page = client.get("/champions?dtype=int64")
    assert "ROWS=16 mode=Fast" in text(page, "champions") and "None" not in text(page, "champions")


def test_knobs_with_all_the_names_of_a_built_ins_may_hold_words(client, store):
    config = Config(dict.fromkeys(COMMON_KEYS, 1), variant=0, BT="default")
    add(store, Workload.named("gated_norm", "int8", (8, 64)), config=config, default_config=config)
    for path in ("/champions", "/champions/1", "/operators/gated_norm"):
        assert "variant=0 BT=default" in text(client.get(path).raise_for_status()), path
