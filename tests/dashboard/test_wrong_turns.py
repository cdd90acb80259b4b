"""What a browser gets for a wrong address, parameter or token."""

from fastapi.testclient import TestClient

from tests.dashboard import busy_fleet, fleet
from tests.dashboard.reading import href, text
from tests.support.databases import sqlite_only
from tiletune.api.app import create_app
from tiletune.api.dashboard import activity, nights, operators, production
from tiletune.settings import Settings

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
PAGES = {
    "/models": production.ChipState,
    "/calls": production.CallsState,
    "/demand": production.DemandState,
    "/failures": production.ChipState,
    "/operators": operators.OperatorsState,
    "/operators/rms_norm": operators.OperatorState,
    "/nightly": nights.NightsState,
    "/nightly/1": nights.NightState,
    "/workers": activity.WorkersState,
}


@sqlite_only
def test_a_mistyped_address_gets_a_page_in_a_browser_and_json_elsewhere(client):
    for address, nearest in {
        "/champoins": "/champions",
        "/Regression": "/regressions",
        "/v1/x": "/docs",
    }.items():
        page = client.get(address, headers=BROWSER)
        assert page.status_code == 404 and href(page, nearest) == nearest
        assert client.get(address).json() == {"detail": "Not Found"}
    assert "<i>" not in client.get("/<i>`a`", headers=BROWSER).text
    assert client.get("/v1/jobs/1", headers=BROWSER).json()["detail"]
    assert client.get("/v1/x", headers={"Accept": "text/html, image/gif, */*"}).json()["detail"]


@sqlite_only
def test_a_missing_token_gets_a_page_that_needs_no_other_file(database_url):
    with TestClient(create_app(Settings(database_url=database_url, client_token=fleet.TOKEN))) as client:
        page = client.get("/activity", headers=BROWSER)
        assert page.status_code == 401 and page.headers["www-authenticate"].startswith("Basic")
        assert "The password is the server's TILETUNE_CLIENT_TOKEN" in text(page)
        assert "/static/" not in page.text and fleet.TOKEN not in page.text
        assert "no token was given" in client.get("/activity").json()["detail"]


def test_every_list_takes_an_empty_database_and_bad_parameters(client, store):
    assert {client.get(path).status_code for path in PAGES if path.count("/") == 1} == {200}
    busy_fleet.add_rows(store)
    busy_fleet.add_models(store)
    busy_fleet.add_bad_night(store)
    for path, state in PAGES.items():
        for name in (*state.model_fields, "misspelt"):
            for value in ("a%00%27%ED%A0%80%FF<i>", str(2**63)):
                reply = client.get(f"{path}?{name}={value}")
                assert reply.status_code in (200, 404, 422) and "<i>" not in reply.text, (path, name, value)
                assert reply.status_code == 200 or name in text(reply), (path, name, value)
