"""The API reference in Chromium. The `page` fixture fails on any request to another origin."""

import pytest
from playwright.sync_api import expect

from tests.dashboard import fleet

expect.set_options(timeout=20_000)


def send(page, operation):
    """Sends the page's own example, and gives the reply."""
    block = page.locator(f".opblock[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    with page.expect_response("**/v1/**") as answered:
        block.get_by_role("button", name="Execute").click()
    expect(block.locator(".live-responses-table")).to_contain_text(str(answered.value.status))
    return answered.value


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_route_is_described_under_the_content_security_policy(scheme, page):
    paths = page.request.get("/openapi.json").json()["paths"]
    page.emulate_media(color_scheme=scheme)
    assert "script-src 'self';" in page.goto("/docs").headers["content-security-policy"]
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    assert page.locator("html.dark-mode").count() == (scheme == "dark")
    assert send(page, "list_champions").json()["total"] > 0
    assert send(page, "best_config").status == 200


def test_the_saved_password_opens_it_and_only_a_token_writes(browser, site):
    for path in ("/docs", "/openapi.json", "/static/swagger-ui-bundle.js"):
        assert site.client.get(path).status_code == 401
    login = {"username": "anyone", "password": fleet.TOKEN}
    with browser.new_context(base_url=site.url, http_credentials=login) as context:
        page = context.new_page()
        page.goto("/docs")
        assert send(page, "post_demand").status == 401
        page.goto("/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        form = page.locator(".auth-container", has_text="TILETUNE_CLIENT_TOKEN")
        form.get_by_role("textbox").fill(fleet.TOKEN)
        form.get_by_role("button", name="Apply credentials").click()
        form.get_by_role("button", name="Close").click()
        assert send(page, "post_demand").status == 200
