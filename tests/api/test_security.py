import re

import pytest
from fastapi import Depends
from fastapi.testclient import TestClient

from tests.support.records import CHIP, store_champion
from tiletune.api.app import create_app
from tiletune.api.security import require_admin
from tiletune.cli.serve import serve
from tiletune.core.errors import InputError
from tiletune.settings import Settings, load_settings

ADMIN, CLIENT = {"Authorization": "Bearer admin-secret"}, {"Authorization": "Bearer client-secret"}
PIN, DEMAND = "/v1/champions/1/pin", {"chip": CHIP}


@pytest.fixture
def service(sqlite_url):
    """Requests go straight to the application: `base_url` only sets the address that it is told."""
    apps = []

    def start(base_url="http://127.0.0.1:8000", **tokens):
        settings = Settings(
            database_url=sqlite_url, **{f"{role}_token": text for role, text in tokens.items()}
        )
        apps.append(create_app(settings))
        store_champion(apps[-1].state.store)
        return TestClient(apps[-1], base_url=base_url)

    yield start
    for app in apps:
        app.state.store.close()


def test_every_route_needs_its_token_even_one_added_later(service):
    client = service(admin="admin-secret", client="client-secret")
    client.app.put("/later")(lambda: None)
    paths = client.get("/openapi.json", headers=CLIENT).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert {("post", "/v1/demand"), ("get", "/metrics"), ("put", "/later")} <= set(routes)
    for method, path in [*routes, ("get", "/"), ("get", "/openapi.json"), ("head", "/v1/runs")]:
        url = re.sub(r"{.*?}", "1", path)
        statuses = [
            client.request(method, url, headers=headers).status_code
            for headers in ({}, {"Authorization": "Bearer admin-secre"}, CLIENT, ADMIN)
        ]
        refusals = [status if status in (401, 403) else None for status in statuses]
        if path == "/healthz":
            assert refusals == [None] * 4
            continue
        for_clients = method in ("get", "head") or path == "/v1/demand"
        assert refusals == [401, 401, None if for_clients else 403, None], (method, path)
        if (method, path) in routes:
            assert {"401", "403"} <= paths[path][method]["responses"].keys()


def test_a_browser_reads_with_the_token_as_its_password_but_cannot_write(service):
    client = service(admin="admin-secret", client="client-secret")
    assert client.get("/v1/runs").headers["www-authenticate"].startswith("Basic ")
    assert client.get("/v1/runs", auth=("anyone", "client-secret")).status_code == 200
    assert client.get("/v1/runs", auth=("client-secret", "")).status_code == 401
    assert client.post(PIN, auth=("", "admin-secret")).status_code == 401
    for garbled in (b"Basic A", b"Bearer \xff", b"Bearer", b""):
        assert client.get("/v1/runs", headers={b"Authorization": garbled}).status_code == 401


def test_with_only_the_admin_token_other_hosts_read_nothing(service, monkeypatch):
    assert service(admin="admin-secret").get("/v1/runs").status_code == 200
    for address, host in (("http://192.0.2.1:8000", "localhost"), ("http://127.0.0.1", "tuning.example")):
        client = service(address, admin="admin-secret")
        statuses = [
            client.get("/v1/models", headers={"Host": host, **one}).status_code for one in ({}, ADMIN)
        ]
        assert statuses == [401, 200]
    monkeypatch.setenv("TILETUNE_ADMIN_TOKEN", "admin-secret")
    with pytest.raises(InputError, match="needs TILETUNE_CLIENT_TOKEN, or --open-reads"):
        serve(host="0.0.0.0", port=0)
    monkeypatch.setenv("TILETUNE_CLIENT_TOKEN", "client-secret")
    with pytest.raises(InputError, match="choose one"):
        serve(port=0, open_reads=True)


def test_with_open_reads_demand_is_still_not_open(service, monkeypatch):
    monkeypatch.setenv("TILETUNE_OPEN_READS", "1")
    client = service("http://192.0.2.1:8000", admin="admin-secret")
    client.app.get("/private", dependencies=[Depends(require_admin)])(lambda: None)
    assert client.get("/v1/runs").status_code == 200
    assert "TILETUNE_ADMIN_TOKEN" in client.post("/v1/demand", json=DEMAND).json()["detail"]
    assert client.post("/v1/demand", json=DEMAND, headers=ADMIN).status_code == 200
    assert [client.get("/private", headers=headers).status_code for headers in ({}, ADMIN)] == [401, 200]


def test_with_only_the_client_token_nobody_is_an_administrator(service):
    client = service(client="client-secret")
    assert client.post("/v1/demand", json=DEMAND, headers=CLIENT).status_code == 200
    assert [client.post(PIN, headers=headers).status_code for headers in ({}, CLIENT)] == [403, 403]


def test_a_page_on_another_origin_cannot_write_to_a_server_without_tokens(service):
    client = service()
    rebound = {"Host": "other.example:8000", "Origin": "http://other.example:8000"}
    for headers, status in [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        (rebound, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "["}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ]:
        assert client.post(PIN, headers=headers).status_code == status, headers
    assert client.post(PIN, content=b"{}").status_code == 415
    assert client.get("/v1/runs", headers=rebound).status_code == 403
    preflight = client.options(PIN, headers={"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in preflight.headers
    assert client.get("/v1/champions/1").json()["pinned"] is False

    for host in ("localhost:9000", "127.0.0.1:8000", "[::1]:8000"):
        assert client.post(PIN, headers={"Host": host, "Origin": f"http://{host}"}).json()["pinned"] is True


def test_without_tokens_nothing_is_served_beyond_loopback(service):
    with pytest.raises(InputError, match="needs TILETUNE_ADMIN_TOKEN"):
        serve(host="0.0.0.0", port=0)
    under_another_server = service("http://192.0.2.1:8000")
    assert under_another_server.post(PIN, headers={"Host": "localhost"}).status_code == 403


def test_tokens_are_cleaned_checked_and_never_shown(monkeypatch, service):
    monkeypatch.setenv("TILETUNE_ADMIN_TOKEN", " admin-secret\r\n")
    monkeypatch.setenv("TILETUNE_CLIENT_TOKEN", " ")
    settings = load_settings()
    assert (settings.admin_token.get_secret_value(), settings.client_token) == ("admin-secret", None)
    assert "admin-secret" not in repr(settings)
    with pytest.raises(InputError, match="are the same"):
        service(client="admin-secret")
    monkeypatch.setenv("TILETUNE_ADMIN_TOKEN", "two\nlines")
    with pytest.raises(InputError, match=r"^TILETUNE_ADMIN_TOKEN: must be one line of printable ASCII$"):
        load_settings()
