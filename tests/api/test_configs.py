from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_target, make_workload, store_champion
from tiletune.api.routes.configs import BestConfig
from tiletune.core.workload import Workload

QUERY = {"op": "rms_norm", "chip": CHIP, "dtype": "fp16", "shape": "64x1024"}


def _best(client, **changes):
    return client.get("/v1/configs/best", params=QUERY | changes)


@sqlite_only
def test_the_champion_is_served_however_the_workload_is_spelt(client, store):
    champion = make_champion(make_workload(param_dtype="fp32"), vendor_time_us=12.0)
    store_champion(store, champion)
    expected = champion.to_json() | {
        "id": 1,
        "pinned": False,
        "workload": champion.workload.key,
        "match": "exact",
        "stale": None,
    }
    assert _best(client, attr="param_dtype=fp32").json() == expected
    assert expected.keys() == BestConfig.model_fields.keys()
    typed = {"op": "RMS-Norm", "chip": "910_9382", "dtype": "Float16", "shape": "64 X 1024", "cann": ""}
    assert _best(client, attr="PARAM_DTYPE=float32", **typed).json() == expected
    assert _best(client).status_code == 404


def test_a_winner_does_not_outlive_its_conditions(client, store):
    store_champion(store)
    own = {"cann": "8.5.0", "triton": "3.2.0", "kernel_hash": make_target().kernel_hash}
    for change in ({"cann": "9.0.0"}, {"triton": "3.2.1"}, {"kernel_hash": "edited"}):
        reply = _best(client, **own | change).json()
        assert (reply["stale"], reply["target"]) == (True, make_target().to_json())
    for change in ({"chip": "Ascend910B4"}, {"dtype": "bf16"}, {"shape": "64x2048"}, {"op": "softmax"}):
        assert _best(client, **own | change).status_code == 404
    reply = _best(client, **own).json()
    assert (reply["match"], reply["stale"]) == ("exact", False)

    store_champion(store, make_champion(target=make_target(cann="9.0.0"), BT=8))
    assert [_best(client, cann=cann).json()["config"]["BT"] for cann in ("8.5.0", "9.0.0")] == [4, 8]


@sqlite_only
def test_a_neighbour_is_labelled_and_keeps_its_own_shape(client, store):
    store_champion(store)
    reply = _best(client, shape="100x1024").json()
    assert (reply["match"], reply["shape"]) == ("nearest", [64, 1024])


def test_an_estimate_is_withheld_and_never_displaces_a_measurement(client, store):
    assert "withheld" not in _best(client).json()["detail"]
    store_champion(store, make_champion(source="estimate", time_us=1))
    withheld = _best(client)
    assert withheld.status_code == 404
    assert "an estimate was withheld, which allow_estimates=true" in withheld.json()["detail"]
    assert _best(client, allow_estimates="true").json()["source"] == "estimate"
    store_champion(store)
    assert _best(client, allow_estimates="true").json()["source"] == "msprof"


@sqlite_only
def test_a_wrong_query_is_told_the_cause(client):
    for change, cause in [
        ({"op": "rms_nrom"}, "Did you mean rms_norm"),
        ({"chip": "910B"}, "names a family"),
        ({"dtype": "fp64"}, "unknown dtype"),
        ({"shape": "1024"}, "not MxN"),
        ({"shape": "0x8"}, "rows must be between"),
        ({"attr": "param_dtype"}, "not KEY=VALUE"),
        ({"attr": "gate=none"}, "unknown rms_norm attribute"),
        ({"attrs": "param_dtype=fp32"}, "'attrs'"),
        ({"allow_estimates": "perhaps"}, "'allow_estimates'"),
    ]:
        reply = _best(client, **change)
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
    assert "'shape': Field required" in client.get("/v1/configs/best?op=softmax").json()["detail"]


def test_a_miss_names_the_attributes_of_a_champion_and_users_operators(client, store, tiletune):  # noqa: F811
    store_champion(store, make_champion(make_workload(param_dtype="fp32")))
    store_champion(store, make_champion(Workload.named("gated_norm", "fp16", (64, 1024), {"heads": 4})))
    for changes, status, words in [
        ({}, 404, "differs from a champion in param_dtype (the usual, not fp32)"),
        ({"op": "gated_norm"}, 404, "in heads (the usual, not 4)"),
        ({"op": "gated_norm", "chip": "Ascend910B3"}, 404, "no champion for gated_norm"),
        ({"op": "gated_nrom"}, 422, "Did you mean gated_norm? Known: "),
    ]:
        reply = _best(client, **changes)
        assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text
    assert "differs" not in _best(client, shape="64x512").text
    assert client.get("/v1/operators").json()["items"][-1]["name"] == "gated_norm"
    for op, words in (("gated_norm", "has no champion"), ("gated_nrom", "Did you mean gated_norm?")):
        assert words in tiletune("pin", op, "--shape", "8x8").err
