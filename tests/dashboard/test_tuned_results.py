"""The pages over results that the tuner got from the stand-in profiler."""

import re
import shlex

import pytest

from tests.dashboard.reading import chart, downloaded, href, listed, text
from tests.support.records import make_workload
from tests.support.standin.host import standin_host
from tiletune.backends.selection import open_backend
from tiletune.tuner.budget import Budget
from tiletune.tuner.tune import tune


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_the_pages_show_what_the_tuner_reported(client, store, tmp_path):
    with standin_host(tmp_path / "npu", "npu") as host, open_backend("msprof") as backend:
        host.behave(formula=True)
        workload = make_workload("rms_norm", "bf16", (96, 128))
        first = tune(workload, backend, store, Budget(4))
        last = tune(workload, backend, store, Budget(2), fresh=True)
    champion = last.champion

    assert listed(client, "q=rms_norm bf16 96x128 910B3") == [1]
    (row,) = downloaded(client)
    for name in ("time_us", "default_time_us", "vendor_time_us", "min_rows", "max_rows"):
        assert float(row[name]) == getattr(champion, name)
    page = client.get("/champions/1")
    assert "measured by msprof trace" in text(page) and "≈" not in text(page, "contenders")
    assert "Loads (MTE2) 90% busy" in text(page, "resources")
    assert chart(page, "race")["data"][0]["x"] == [champion.time_us, champion.default_time_us, 25]
    for counts, shown in ((first.counts, client.get("/champions/1?run=1")), (last.counts, page)):
        words = f"{counts.measured} measured, {counts.rejected_by_screen} rejected by the compile screen"
        assert words in text(shown, "summary")
        assert len(re.findall("BT=", text(shown, "fastest"))) == counts.measured
    assert client.get(shlex.split(text(page, "curl"))[-1]).json()["config"] == champion.config

    assert f"{champion.default_time_us / champion.time_us:.2f}x" in text(client.get("/"), "over-default")
    for path in (href(page, "See all row counts at this width"), "/compare", "/regressions", "/activity"):
        assert client.get(path).status_code == 200
