import re

from tests.support.databases import sqlite_only
from tests.support.orders import postgres_only
from tests.support.records import CHIP, make_champion, make_target, make_trial, store_champion
from tiletune.core.workload import Workload

VALID = {"op": "rms_norm", "chip": CHIP, "dtype": "fp16", "shape": "64x1024"}
AWKWARD = ["a%00=%27%ED%A0%80%FF", str(2**63 - 1), "9" * 5000, f"{'9' * 19}x{'9' * 19}"]


def _reads(client):
    paths = client.get("/openapi.json").json()["paths"]
    return {path: methods["get"] for path, methods in paths.items() if "get" in methods}


def test_awkward_values_get_only_declared_replies_and_no_server_error(client, store):
    store_champion(store, trials=[make_trial()])
    seen = set()
    for path, operation in _reads(client).items():
        parameters = operation.get("parameters", [])
        required = {item["name"]: VALID.get(item["name"], "1") for item in parameters if item["required"]}
        for name, value in ((item["name"], value) for item in parameters for value in AWKWARD):
            values = required | {name: value}
            query = "&".join(f"{key}={text}" for key, text in values.items() if f"{{{key}}}" not in path)
            reply = client.get(f"{path.format(**values)}?{query}")
            assert reply.status_code < 500, (path, name, value)
            assert str(reply.status_code) in operation["responses"], (path, name, value)
            assert reply.is_success or len(reply.json()["detail"]) < 2000
            seen.add(reply.status_code)
    assert seen == {200, 404, 422}


@postgres_only
def test_no_example_is_malformed(client, store):
    store_champion(store)
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            required = [one for one in operation.get("parameters", ()) if one["required"]]
            values = {one["name"]: one["schema"].get("examples", [1])[0] for one in required}
            query = {one["name"]: values[one["name"]] for one in required if one["in"] == "query"}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            reply = client.request(method, path.format(**values), params=query, json=body.get("example"))
            assert reply.status_code in (200, 202, 404) or "no earlier config" in reply.text, (
                path,
                reply.text,
            )


@sqlite_only
def test_errors_are_described_in_one_form_and_no_page_loads_from_elsewhere(client):
    for path, operation in _reads(client).items():
        for status, reply in operation["responses"].items():
            if re.fullmatch(r"[45]\d\d", status):
                assert reply["content"]["application/json"]["schema"]["$ref"].endswith("/ErrorReply"), path
    assert client.get("/redoc").status_code == 404
    assert not re.search(r'(src|href)="(https?:)?//', client.get("/docs").text)


@sqlite_only
def test_the_first_example_finds_a_champion_of_this_server(client, store):
    own = Workload.named("gated_norm", "int8", (8, 64), {"heads": 4, "causal": True})
    for champion in (make_champion(own, make_target("Ascend910B3"), "estimate"), make_champion()):
        store_champion(store, champion)
        path, operation = next(iter(_reads(client).items()))
        query = {one["name"]: one["example"] for one in operation["parameters"] if "example" in one}
        assert client.get(path, params=query).json()["workload"] == champion.workload.key
