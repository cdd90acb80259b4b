import pytest
from fastapi.testclient import TestClient

from tests.support.orders import postgres_only
from tiletune.api.app import create_app
from tiletune.settings import Settings

pytestmark = postgres_only

POST = {"op": "RMS-Norm", "dtype": "bfloat16", "shape": "64x1024", "chip": "910b3"}


def test_a_job_is_submitted_joined_listed_and_cancelled(client):
    reply = client.post("/v1/jobs", json={**POST, "cann": " 8.5.0 "})
    job = reply.json()
    assert (reply.status_code, client.get(reply.headers["Location"]).json()) == (202, job)
    assert (job["workload"], job["chip"]) == ("rms_norm bf16 64x1024", "Ascend910B3")
    assert (job["backend"], job["toolchain"], job["status"]) == ("msprof", {"cann": "8.5.0"}, "waiting")
    assert (
        client.post("/v1/jobs", json={**POST, "shape": [64, 1024], "cann": "8.5.0"}).json()["id"] == job["id"]
    )
    assert client.post("/v1/jobs", json={**POST, "chip": "NVIDIA H100"}).json()["backend"] == "cuda"

    for _ in range(2):
        assert client.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
    totals = {"": 2, "status=cancelled": 1, "chip=910b3": 1, "backend=offline": 0, "op=RMS-norm": 2}
    assert {query: client.get(f"/v1/jobs?{query}").json()["total"] for query in totals} == totals
    assert client.get("/v1/jobs/99").status_code == client.post("/v1/jobs/99/cancel").status_code == 404


def test_a_job_that_names_a_method_joins_only_its_like(client):
    jobs = [client.post("/v1/jobs", json=POST | {"method": one}).json() for one in ("op", None, "op")]
    assert [(job["id"], job["method"]) for job in jobs] == [(1, "op"), (2, None), (1, "op")]


def test_a_bad_job_is_refused_with_its_cause(client):
    causes = {
        "unknown operator": {"op": "rms"},
        "family": {"chip": "910B"},
        "rows must be": {"shape": [0, 8]},
        "'backend'": {"backend": "auto"},
        "does not work on": {"backend": "cuda"},
        "uses no CANN": {"backend": "offline", "cann": "8.5.0"},
        "belongs to the msprof backend": {"backend": "offline", "method": "op"},
        "'trials'": {"trials": 10**30},
        "'time_budget'": {"time_budget": "nan"},
        "'triton'": {"triton": "3.2\0"},
        "'trails'": {"trails": 3},
    }
    for cause, change in causes.items():
        reply = client.post("/v1/jobs", json=POST | change)
        assert reply.status_code == 422
        assert cause in reply.json()["detail"]
    assert client.get("/v1/jobs").json()["total"] == 0


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/jobs/1/cancel", "/v1/regressions/1/accept"])
def test_writes_need_the_admin_token(database_url, path):
    with TestClient(create_app(Settings(admin_token="admin", client_token="client"))) as api:
        statuses = [
            api.post(path, json=POST, headers={"Authorization": f"Bearer {token}"}).status_code
            for token in ("wrong", "client", "admin")
        ]
    assert statuses == [401, 403, 202 if path == "/v1/jobs" else 404]
