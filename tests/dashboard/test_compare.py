"""Two toolchains side by side."""

import re

import pytest

from tests.dashboard.reading import add, text
from tests.support.records import make_config, make_target, make_workload

NEW = make_target(cann="9.0.0")


@pytest.fixture(autouse=True)
def _two_sides(store):
    def on(op, rows):
        return make_workload(op, shape=(rows, 64))

    add(store, on("rms_norm", 1), time_us=10.25)
    add(store, on("rms_norm", 1), NEW, time_us=12.3, config=make_config(multibuffer=False))
    add(store, on("rms_norm", 2), time_us=10.0)
    add(store, on("rms_norm", 2), NEW, time_us=5.0)
    add(store, on("rms_norm", 3))
    add(store, on("rms_norm", 3), NEW, method="trace")
    add(store, on("rms_norm", 4))
    add(store, on("softmax", 5))
    add(store, on("softmax", 6), NEW)


def test_the_ratio_is_named_for_what_it_is_and_configs_show_how_they_differ(client):
    page = client.get("/compare")
    assert "B over A" not in text(page) and "Workload Speedup of B" in text(page, "pairs")
    configs = "whole_row 4x1024 multibuffer=true whole_row 4x1024 multibuffer=false"
    assert f"0.83x 10.25 op 12.30 op {configs}" in text(page, "pairs")


def test_each_count_obeys_the_operator_and_leads_to_its_rows(client):
    def views(query):
        found = {}
        for link, view, count in re.findall(
            r'href="(\?[^"#]*show=(\w+))#workloads">(\d+)', client.get(query).text
        ):
            table = text(client.get("/compare" + link.replace("&amp;", "&")), "pairs")
            found[view] = [int(rows) for rows in re.findall(r"(\d+)x64", table)]
            assert len(found[view]) == int(count)
        return found

    shared = {"slower": [1], "faster": [2], "no_ratio": [3]}
    assert views("/compare") == {**shared, "only_a": [4, 5], "only_b": [6]}
    assert views("/compare?op=rms_norm") == {**shared, "only_a": [4]}
    assert views("/compare?op=softmax") == {"only_a": [5], "only_b": [6]}
    assert "1 1 on A and 0 on B" in text(client.get("/compare?op=rms_norm"), "one-side")
