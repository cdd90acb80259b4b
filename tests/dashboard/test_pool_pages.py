"""Nightly runs, jobs and regressions: an honest status, and what to do next."""

import html
import re
import shlex
from dataclasses import replace

from tests.cli.conftest import tiletune  # noqa: F401
from tests.dashboard import busy_fleet
from tests.dashboard.busy_fleet import ENVIRONMENT, GATED, NORM
from tests.dashboard.fleet import NEW, OLD
from tests.dashboard.reading import add, href, text
from tests.support.databases import sqlite_only
from tests.support.orders import consumer, make_order, postgres_only, store_job
from tests.support.records import CHIP, make_champion, make_workload
from tests.support.server import running_server
from tiletune.api.dashboard import PAGES
from tiletune.cli.main import _program
from tiletune.core.usage import Usage
from tiletune.jobs.queue import Queue
from tiletune.nightly.report import conclude
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import AttemptResult

TROUBLE = "finished with problems 2 failed steps , 3 regressions"


def test_a_night_with_failures_and_regressions_is_never_plainly_finished(client, store):
    busy_fleet.add_rows(store)
    night = busy_fleet.add_bad_night(store)
    store_job(store, Order(CHIP, "msprof", None, 30, nightly_id=night), outcome=AttemptResult("done"))
    for address in (
        "/",
        "/activity",
        "/nightly",
        f"/nightly/{night}",
        f"/jobs/{store.jobs.page().items[0].id}",
    ):
        page = client.get(address)
        assert TROUBLE in text(page) and not re.search('class="status (finished|succeeded)"', page.text)
    failed = client.get(href(page, "2 failed steps").partition("#")[0])
    assert text(failed, "step-table").count("cannot be timed: <no data>") == 2
    assert "usually" not in text(failed, "step-table")
    assert text(failed, "left-open-table").count("--accept") == 3

    # A later night finds nothing new, but leaves them open. One after their acceptance is clean.
    conclude(store, store.nightly.begin(ENVIRONMENT, Limits(60, 60, 4), []))
    for regression in (1, 2, 3):
        store.regressions.accept(regression)
    conclude(store, store.nightly.begin(ENVIRONMENT, Limits(60, 60, 4), []))
    statuses = [text(client.get(f"/nightly/{one}"), "status") for one in (1, 2, 3)]
    assert statuses == [f"Status {TROUBLE}", "Status finished with problems 3 regressions", "Status finished"]


@sqlite_only
def test_a_night_that_lost_its_process_says_so(client, store):
    store.nightly.begin(ENVIRONMENT, Limits(60, 60, 4), [])
    consumer(store).recover()
    assert "No running process can continue" in text(client.get("/nightly/1"))
    assert [client.get(one).status_code for one in ("/nightly/2", "/jobs/1", "/jobs/x")] == [404] * 3


@postgres_only
def test_a_job_says_why_it_waits_and_the_queue_agrees(client, store):
    def why(job):
        reason = client.get(f"/v1/jobs/{job.id}").json()["why_waiting"]
        assert reason in text(client.get(f"/jobs/{job.id}"), "why")
        assert reason in text(client.get("/activity"), "jobs")
        return reason

    queue = Queue(store)
    job = queue.submit(make_order(toolchain={"cann": "8.5.0"}))
    assert f"No worker for {CHIP} is running" in why(job)
    assert not consumer(store, replace(ENVIRONMENT, backend="offline")).take()
    assert "uses the msprof backend" in why(job)
    assert not consumer(store, ENVIRONMENT).take()
    assert "has CANN 8.5.0. Its workers have CANN 9.0.0" in why(job)
    own = queue.submit(Order(CHIP, "msprof", GATED, 4))
    assert "only if its --plugin defines gated_norm" in why(own)

    worker = consumer(store, replace(ENVIRONMENT, toolchain=OLD.toolchain))
    store.workers.report_device(3, 3, "fault", set_aside=True)
    assert "set aside" in why(job)
    store.workers.report_device(3, 0, None, set_aside=False)
    assert "should take it soon" in why(job)
    attempt = worker.take()
    assert f"Job {job.id} is tuning the same workload" in why(queue.submit(job.order))
    assert "is busy" in why(queue.submit(make_order(128, toolchain={"cann": "8.5.0"})))
    worker.fail(attempt, AttemptResult("waiting", error="the device hung"), pause=True)
    assert "An attempt failed, and the next may start at" in why(job)
    assert "the device hung" in text(client.get(f"/jobs/{job.id}"))
    store.workers.stop(3)
    assert "has CANN 8.5.0" in why(job)


def test_a_job_shows_each_result_and_each_row_count_that_failed(client, store):
    items = [make_champion(NORM.with_rows(rows), source="estimate").to_json() for rows in (1, 1024)]
    result = {**items[-1], "row_counts": items, "failures": {NORM.with_rows(64).key: "nothing <fits>"}}
    store_job(store, Order(CHIP, "offline", NORM, 4, min_rows=1), outcome=AttemptResult("done", result))
    activity = client.get("/activity")
    assert "succeeded in part 1 row count failed" in text(activity, "jobs")
    page = client.get(href(activity, "1"))
    assert re.findall(r"(\d+)x5120 ≈10.00 ≈2.00x", text(page, "result")) == ["1", "1024"]
    assert "64x5120 nothing <fits>" in text(page, "failed-rows")


@sqlite_only
def test_the_commands_beside_a_regression_do_what_they_say(store, database_url, tiletune):  # noqa: F811
    add(store, NORM, OLD)
    add(store, NORM.with_rows(1), OLD)
    for BT in (2, 8):
        add(store, NORM, NEW, BT=BT, time_us=15.0)
    for champion_id, target in ((1, NEW), (2, OLD)):
        store.regressions.open(
            store.champions.get(champion_id).champion, Slowdown(10.0, OLD, 0.03, 15.0, target)
        )
    with running_server(database_url) as server:
        page = server.client.get("/regressions")
        assert 'id="roll-back-2"' not in page.text and "has had no other config" in text(page)
        for name in ("roll-back-1", "accept-2"):
            tiletune(*shlex.split(text(page, name))[1:])
        assert 'id="accept-2"' not in server.client.get("/regressions").text
    assert store.champions.find(NORM, NEW, "msprof").champion.config.tile_rows == 2
    assert store.regressions.get(2).resolution == "accepted"


@sqlite_only
def test_every_command_on_a_page_has_the_arguments_that_it_needs(client, store):
    def printed():
        paths = set(PAGES) - {"/docs"}  # It only names commands.
        pages = (client.get(path + query).text for path in paths for query in ("", "?chip=NVIDIA+H100"))
        found = (line for page in pages for line in re.findall(r"(?m)(?:<code>|^)tiletune ([^<\n]*)", page))
        return set(map(html.unescape, found))

    lines = printed()
    add(store, source="estimate")
    lines |= printed()
    assert {f"nightly --backend offline --chip {CHIP}", "worker --backend cuda"} <= lines
    for line in lines:
        command, words = _program(), shlex.split(line)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)


@sqlite_only
def test_an_empty_filter_does_not_say_that_there_are_no_regressions(client, store):
    assert "No regressions" in text(client.get("/regressions"))
    add(store)
    store.regressions.open(store.champions.get(1).champion, Slowdown(10.0, OLD, 0.03, 15.0, OLD))
    for query in ("status=closed", "source=cuda", "chip=910b3"):
        shown = text(client.get(f"/regressions?{query}"))
        assert "Nothing matches these filters" in shown and "No regressions" not in shown


def test_every_night_and_all_demand_can_be_reached(client, store):
    def walk(address, pattern):
        page = client.get(address)
        found = re.findall(pattern, page.text)
        return found + (
            walk(address.partition("?")[0] + href(page, "Next"), pattern) if 'rel="next"' in page.text else []
        )

    for _ in range(51):
        store.nightly.begin(ENVIRONMENT, Limits(60, 60, 4), [])
    store.demand.add(CHIP, [Usage(make_workload(shape=(1, width)), width) for width in range(1, 104)])
    add(store, make_workload(shape=(1, 1)))
    page = client.get("/activity")
    assert walk(href(page, "See all 51"), r'href="/nightly/(\d+)"') == [str(one) for one in range(51, 0, -1)]
    assert walk(href(page, "See all"), r"fp16 1.(\d+)<") == [str(one) for one in range(103, 1, -1)]
