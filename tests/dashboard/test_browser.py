"""The pages in Chromium, against a real server. The `page` fixture checks the console and the requests."""

import csv
import os
import re
import shutil
import subprocess
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.dashboard.fleet import MARKUP, MARKUP_CHIP, OTHER_CHIP, TOKEN
from tests.support.orders import store_job
from tests.support.records import CHIP, make_champion, make_target, make_workload, store_champion
from tiletune.core.workload import Workload
from tiletune.store.pool.jobs import Order

expect.set_options(timeout=20_000)

CHARTS = {
    "race-chart": (".bars .point", 3),
    "search-chart": (".heatmap-label", 17),
    "progress-chart": (".points .point", 17),
    "history-chart": (".points .point", 36),
}


def column(page, table, index):
    return page.locator(f"#{table} tbody td:nth-child({index})").all_inner_texts()


def hover(page, marker):
    marker.scroll_into_view_if_needed()
    box = marker.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_links_lead_from_the_overview_to_the_evidence(page):
    page.goto("/")
    questions = ["Is tuning paying off?", "What got worse?", "Why is this config the best?"]
    assert page.locator("h2").all_inner_texts() == ["What is tuning worth in production?", *questions]
    assert not any("plotly" in url for url in page.requested)
    page.locator("#regressions a").click()
    expect(page.locator("h1")).to_contain_text("rms_norm bf16 4096")
    for chart, (marks, number) in CHARTS.items():
        expect(page.locator(f"#{chart} {marks}")).to_have_count(number)
    expect(page.locator("#history-chart .annotation")).to_have_text("CANN 8.5.0 → 9.0.0")
    hover(page, page.locator("#search-chart .scatterlayer .trace").last.locator(".point").first)
    expect(page.locator("#search-chart .hovertext")).to_contain_text("Does not fit the Unified Buffer")

    paper = "document.getElementById('race-chart')._fullLayout.paper_bgcolor"
    assert page.evaluate(paper) == "#ffffff"
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#race-chart .main-svg").first).to_have_css("background-color", "rgb(22, 29, 38)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 19, 25)")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_copied_curl_line_fetches_this_champion(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/champions/1")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    line = page.evaluate("navigator.clipboard.readText()")
    assert TOKEN not in page.content()
    env = {"PATH": os.environ["PATH"], "TILETUNE_CLIENT_TOKEN": TOKEN}
    reply = subprocess.run(line, shell=True, env=env, capture_output=True, text=True, check=True).stdout
    # Not the latest of its workload, which a line without the target would fetch.
    assert re.search(r'"id":1,.*"match":"exact","stale":false', reply)


def test_champions_are_filtered_sorted_paged_and_downloaded_by_keyboard(page):
    page.goto("/champions")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Search")).to_be_focused()
    page.keyboard.type("FP16")
    page.get_by_label("Chip").select_option(OTHER_CHIP)
    page.get_by_label("Search").press("Enter")
    expect(page.locator(".pager span")).to_have_text(re.compile("1.50 of 60"))
    page.get_by_role("link", name="Over default").press("Enter")
    expect(page.locator("[aria-sort=descending]")).to_contain_text("Over default")
    speedups = column(page, "champions", 3)
    page.get_by_role("link", name="Next").press("Enter")
    page.wait_for_url("**/*page=2")
    page.reload()
    expect(page.get_by_label("Chip")).to_have_value(OTHER_CHIP)
    speedups = [float(text[:-1]) for text in speedups + column(page, "champions", 3)]
    assert len(speedups) == 60 and speedups == sorted(speedups, reverse=True)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").press("Enter")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [float(row["speedup_over_default"]) for row in rows] == pytest.approx(speedups, abs=0.006)


def test_two_toolchains_and_two_chips_are_compared(page):
    page.goto("/compare?" + urlencode({"a": f"{CHIP}/msprof/triton 3.2.0, CANN 8.5.0"}))
    expect(page.get_by_label("Side B")).to_have_value(f"{CHIP}/msprof/triton 3.2.0, CANN 9.0.0")
    expect(page.locator("#b-over-a")).to_contain_text("61 workloads")
    page.get_by_label("Side B").select_option(f"{OTHER_CHIP}/msprof/triton 3.2.0, CANN 8.5.0")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#b-over-a")).to_contain_text("60 workloads")
    expect(page.locator("#compare-chart .bars .point")).to_have_count(5)


def test_an_estimate_differs_by_more_than_colour(page):
    page.goto("/")
    assert "≈" not in page.locator("main").inner_text()
    expect(page.locator("a.cell").first).to_have_css("background-image", "none")
    page.get_by_role("link", name="Estimates").click()
    expect(page.locator("#over-default .figure")).to_have_text(re.compile("^≈1.50"))
    expect(page.locator("#over-default .figure")).to_have_css("font-style", "italic")
    expect(page.locator("a.cell").first).to_have_css("background-image", re.compile("repeating"))
    page.locator("a.cell").first.click()
    expect(page.locator("#race-chart pattern").first).to_be_attached()
    expect(page.locator("#search-chart .heatmap-label").first).to_contain_text("≈")
    assert page.locator("#contenders .figure:not(.estimated)").count() == 0


def test_markup_stays_text_in_pages_and_charts(page, site):
    def assert_only_text(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP[:30])
        assert page.locator("main img, [href='/injected'], svg a").count() == 0

    for path in ("/", "/champions", "/regressions", "/activity"):
        page.goto(f"{path}?chip={MARKUP_CHIP}")
        assert_only_text("main")
    page.goto("/champions?" + urlencode({"q": MARKUP, "op": MARKUP}))
    expect(page.get_by_label("Search")).to_have_value(MARKUP)
    page.goto("/compare?" + urlencode({"a": f"{MARKUP_CHIP}/msprof/triton 3.2.0, CANN 8.5.0"}))
    expect(page.locator("#compare-chart .ytick")).to_have_text(MARKUP)
    page.goto(f"/champions/{site.markup_id}")
    expect(page.locator("#rejected samp")).to_have_text(MARKUP)
    expect(page.locator("#history-chart .annotation")).to_contain_text(MARKUP[:20])
    hover(page, page.locator("#search-chart .scatterlayer .trace").last.locator(".point"))
    assert_only_text("#search-chart .hovertext")
    hover(page, page.locator("#history-chart .points .point").last)
    assert_only_text("#history-chart .hoverlayer")


def test_the_policy_stops_an_inline_script(page):
    page.goto("/regressions")
    with page.expect_console_message():
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
        )
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in page.problems.pop()


def test_no_page_is_wider_than_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", "/champions", f"/champions/{site.star_id}", "/regressions", "/compare", "/activity"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_long_name_leaves_the_heat_map_in_view_on_a_phone(page, site):
    workload = Workload.named("vllm_ascend_ops_triton_layernorm_gated_" + "x" * 25, "fp16", (8, 64))
    store_champion(site.store, make_champion(workload, make_target("Ascend910B2"), "estimate"))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/?chip=Ascend910B2")
    name, cell = (page.locator(f"#heat tbody {part}").first.bounding_box() for part in ("th", ".cell"))
    assert name["x"] + name["width"] <= cell["x"] < cell["x"] + cell["width"] < 300
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/champions?chip=Ascend910B2")
    assert page.locator("#champions").evaluate("table => table.offsetWidth <= table.parentNode.clientWidth")


def test_activity_refreshes_itself_keeps_the_focus_and_says_when_it_cannot(page, site):
    page.clock.install()
    page.goto("/activity")
    expect(page.locator("#jobs")).to_contain_text("12 of 30 trials")
    expect(page.locator("#workers")).to_contain_text("set aside")
    expect(page.locator("#demand")).to_contain_text("151936")
    page.locator("#jobs a[href='/jobs/2']").focus()
    store_job(site.store, Order(CHIP, "msprof", make_workload("log_softmax"), 30))
    page.clock.run_for(5000)
    expect(page.locator("#jobs")).to_contain_text("log_softmax")
    expect(page.locator("#jobs a[href='/jobs/2']")).to_be_focused()

    page.get_by_label("Refresh automatically").uncheck()
    requests = len(page.requested)
    page.clock.run_for(60_000)
    assert len(page.requested) == requests

    page.get_by_label("Refresh automatically").check()
    page.route("**/activity", lambda route: route.fulfill(status=503))
    page.clock.run_for(5000)
    expect(page.get_by_role("status")).to_contain_text("Out of date")
    expect(page.locator("#jobs")).to_contain_text("log_softmax")
    page.get_by_label("Refresh automatically").uncheck()
    page.problems[:] = [problem for problem in page.problems if "503" not in problem]


def test_the_browser_asks_for_the_token_as_a_password(browser, site):
    with browser.new_context(http_credentials={"username": "anyone", "password": TOKEN}) as context:
        assert context.new_page().goto(site.url).status == 200


def test_nothing_is_served_without_the_token(site):
    for path in ("/", "/champions.csv", "/champions/1", "/activity", "/static/page.css"):
        assert site.client.get(path).status_code == 401


def test_after_back_the_form_shows_the_filters_of_the_list(page):
    page.goto("/champions?q=softmax")
    page.get_by_label("Search").fill("layer_norm")
    page.get_by_label("Chip").select_option(OTHER_CHIP)
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url("**/*layer_norm*")
    page.go_back()
    expect(page.locator("#champions")).to_contain_text("softmax")
    expect(page.get_by_label("Search")).to_have_value("softmax")
    expect(page.get_by_label("Chip")).to_have_value("")

    # Playwright turns off the cache from which a browser restores a whole page.
    page.get_by_label("Search").fill("layer_norm")
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(page.get_by_label("Search")).to_have_value("softmax")


def test_compare_keeps_the_order(page):
    page.goto("/compare?" + urlencode({"a": f"{CHIP}/msprof/triton 3.2.0, CANN 8.5.0", "sort": "faster"}))
    page.get_by_label("Operator", exact=True).select_option("softmax")
    page.get_by_role("button", name="Compare").click()
    page.wait_for_url("**/*op=softmax*")
    expect(page.get_by_role("link", name="Faster first")).to_have_attribute("aria-current", "true")


def test_a_phone_shows_the_chip_and_the_champions_tile_and_scrolls_over_charts(browser, site):
    login = {"Authorization": f"Bearer {TOKEN}"}
    phone = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
    with browser.new_context(base_url=site.url, extra_http_headers=login, **phone) as context:
        page = context.new_page()
        screen = context.new_cdp_session(page)

        def swipe(element, right, down):
            element.scroll_into_view_if_needed()
            box = element.bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            for step in range(6):
                point = {"x": x + right * step / 5, "y": y + down * step / 5}
                kind = "touchMove" if step else "touchStart"
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
            screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        page.goto("/champions")
        chip = page.locator("#champions tbody td").first.get_by_text("Ascend")
        page.evaluate("document.querySelector('#champions td').scrollIntoView()")
        expect(chip).to_be_in_viewport(ratio=0.9)

        page.goto(f"/champions/{site.wide_id}")
        frame = page.get_by_role("region", name="Tile sizes")
        frame.scroll_into_view_if_needed()
        expect(page.locator("#search-chart .scatterlayer .point").first).to_be_in_viewport()
        left = frame.evaluate("frame => frame.scrollLeft")
        swipe(frame, 100, 0)
        page.wait_for_function(
            "([frame, left]) => frame.scrollLeft < left", arg=[frame.element_handle(), left]
        )

        (race := page.locator("#race-chart")).scroll_into_view_if_needed()
        top = page.evaluate("scrollY")
        swipe(race, 0, -60)
        page.wait_for_function("top => scrollY > top", arg=top)
