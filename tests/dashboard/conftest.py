import os
import shutil

import pytest
from fastapi.testclient import TestClient

from tests.dashboard import fleet
from tests.support.server import running_server
from tiletune.api.app import create_app
from tiletune.settings import Settings
from tiletune.store import open_store

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture
def client(database_url):
    """On the same database as `store`, and so on both kinds."""
    with TestClient(create_app(Settings(database_url=database_url))) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    """Ends with the module, since Playwright's event loop is in the way of tests that start their own."""
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if executable is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"no browser: none of {', '.join(BROWSERS)} is on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def site(browser, postgres):
    """A real server on PostgreSQL, behind the client token, on the made-up fleet."""
    url = postgres.new_database()
    with open_store(url) as store, running_server(url, env={"TILETUNE_CLIENT_TOKEN": fleet.TOKEN}) as server:
        fleet.add_champions(store)
        fleet.add_pool(store)
        server.markup_id = fleet.add_markup(store)
        server.wide_id = fleet.add_wide_search(store)
        server.star_id = store.champions.find(fleet.STAR, fleet.NEW, "msprof").id
        server.store = store
        yield server


@pytest.fixture(scope="module")
def tab(browser, site):
    """Shared, since a new one costs more than most tests."""
    login = {"Authorization": f"Bearer {fleet.TOKEN}"}
    with browser.new_context(base_url=site.url, extra_http_headers=login) as context:
        opened = context.new_page()
        opened.on("console", lambda message: opened.problems.append(message.text))
        opened.on("pageerror", lambda error: opened.problems.append(str(error)))
        opened.on("dialog", lambda dialog: (opened.problems.append("dialog"), dialog.dismiss()))
        opened.on("request", lambda request: opened.requested.append(request.url))
        yield opened


@pytest.fixture
def page(tab, site):
    """Fails the test on anything in the console, a dialog, or a request to another origin."""
    tab.problems, tab.requested = [], []
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light")
    yield tab
    tab.unroute_all()
    assert tab.problems == []
    assert tab.requested and all(url.startswith(f"{site.url}/") for url in tab.requested)
