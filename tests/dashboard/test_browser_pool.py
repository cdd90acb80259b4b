"""The pages of operators, models, jobs and nightly runs in Chromium."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.dashboard import busy_fleet
from tests.dashboard.fleet import MARKUP, MARKUP_CHIP, NEW, STAR
from tests.support.orders import make_order, store_job
from tests.support.records import CHIP

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module", autouse=True)
def busy(site):
    busy_fleet.add_rows(site.store)
    busy_fleet.add_models(site.store)
    busy_fleet.add_bad_night(site.store)
    busy_fleet.report(site.store, MARKUP, NEW, (STAR, 5, "measured"))


def test_an_operator_is_drawn_and_no_page_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/operators")
    page.get_by_role("link", name="5120").click()
    expect(page.locator("#rows-chart .points .point")).to_have_count(15)
    expect(page.locator("#rows-chart .shapelayer path")).to_have_count(6)
    with_markup = (
        "/",
        "/models",
        f"/calls?chip={CHIP}",
        "/failures",
        "/jobs/4",
        f"/operators/{quote(MARKUP, safe='')}",
        f"/demand?chip={MARKUP_CHIP}",
    )
    for path in (*with_markup, "/nightly/2", "/regressions", "/docs"):
        page.goto(path)
        if path == "/docs":
            expect(page.locator(".opblock").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.locator("main img, [href='/injected']").count() == 0
        assert path not in with_markup or MARKUP in page.locator("main").inner_text()


def test_selected_text_pauses_its_part_with_a_notice(page, site):
    page.clock.install()
    page.goto("/activity")
    # It starts above the part, as a drag over the page does.
    ends = "document.querySelector('h1'), 0, document.querySelector('#jobs tbody'), 1"
    page.evaluate(f"getSelection().setBaseAndExtent({ends})")
    store_job(site.store, make_order(777))
    page.clock.run_for(5000)
    expect(page.get_by_role("status")).to_have_text("Paused where text is selected.")
    assert "777" not in page.locator("#jobs").inner_text()
    page.evaluate("getSelection().removeAllRanges()")
    page.clock.run_for(30_000)
    expect(page.locator("#jobs")).to_contain_text("777")
    expect(page.get_by_role("status")).to_be_empty()
    page.get_by_label("Refresh automatically").uncheck()
