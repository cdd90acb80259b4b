"""Chips that the table lacks, from their names and from a device, up to a served config."""

import json
from types import SimpleNamespace

import pytest
import torch
from fastapi.testclient import TestClient

from tests.support.records import store_champion
from tests.support.snapshots import champion, own_dispatchers, own_target  # noqa: F401
from tests.support.standin.host import standin_host
from tiletune import runtime
from tiletune.api.app import create_app
from tiletune.backends.worker import Device, DeviceProcess
from tiletune.cli.main import main
from tiletune.core.chips import CHIPS, UnsupportedChip, chip_name, find_chip, npu_chip
from tiletune.core.errors import InputError
from tiletune.kernels import devices
from tiletune.settings import Settings
from tiletune.store import open_store

PROPERTIES = {"vector_core_num": 6, "cube_core_num": 3, "L2_cache_size": 1 << 16}


def test_the_910b4_1_has_twice_the_bandwidth_of_the_910b4():
    assert find_chip("910B4-1").bandwidth == 2 * find_chip("910B4").bandwidth


@pytest.mark.parametrize(
    ("name", "relative", "cores"),
    [
        ("Ascend910_9363", "Ascend910_9362", 40),
        ("Ascend950PR_957d", "Ascend950PR_957c", 56),
        ("Ascend950PR_958b", "Ascend950PR_9589", 64),
        ("Ascend950DT_9572", "Ascend950DT_9571", 56),
        ("Ascend950DT_95A1", "Ascend950DT_9591", 72),
        ("Ascend910_9589", "Ascend950PR_9589", 64),
    ],
)
def test_a_real_name_borrows_from_its_nearest_relative_and_says_so(name, relative, cores):
    chip = find_chip(name.swapcase())
    assert (chip.name, chip.listed_name, chip.vector_cores, chip.bandwidth) == (name, relative, cores, None)
    assert f"Assumed from {relative}: {cores} vector cores" in chip.assumed
    assert chip_name(name.removeprefix("Ascend")) == name


@pytest.mark.parametrize("typo", ["910B9x", "910_938", "950PR_957", "Ascend", "910B3; --target=x"])
@pytest.mark.parametrize("read", [find_chip, chip_name])
def test_a_typo_is_refused(read, typo):
    with pytest.raises(InputError, match="unknown chip"):
        read(typo)


def test_a_new_series_needs_a_device_to_vouch_for_it():
    with pytest.raises(InputError, match="unknown chip"):
        find_chip("Ascend910B5")
    assert chip_name("910b5") == npu_chip("Ascend910B5").name == "Ascend910B5"


@pytest.mark.parametrize("name", ["Ascend310P3", "Ascend310B4", "Ascend910ProB"])
@pytest.mark.parametrize("read", [find_chip, chip_name, npu_chip])
def test_another_family_is_named_as_unsupported(read, name):
    with pytest.raises(UnsupportedChip, match=f"not on '{name}'"):
        read(name)


def test_a_device_gives_what_it_knows_and_a_listed_chip_keeps_its_row():
    chip = npu_chip("Ascend950DT_9572", SimpleNamespace(vector_core_num=16, L2_cache_size=0))
    assert (chip.vector_cores, chip.cube_cores, chip.l2_bytes, chip.ub_bytes) == (16, 8, 128 << 20, 253952)
    assert "reports 16 vector cores. Assumed from Ascend950DT_9571: 128 MiB of L2" in chip.assumed
    assert npu_chip("Ascend910B3", SimpleNamespace(**PROPERTIES)) is CHIPS["Ascend910B3"]


def test_the_compiler_is_given_a_name_that_it_knows(capsys):
    with pytest.raises(SystemExit) as ending:
        main(["check", "rms_norm", "--shape", "8x128", "--chip", "910_9363", "--json"])
    out, err = capsys.readouterr()
    assert (ending.value.code, json.loads(out)[0]["chip"]) == (0, "Ascend910_9363")
    assert "Assumed from Ascend910_9362" in " ".join(err.split())


@pytest.mark.usefixtures("own_dispatchers")
def test_the_tuner_and_a_model_describe_a_new_chip_alike_and_share_its_champions(tmp_path, monkeypatch):
    name = "Ascend910B5"
    with standin_host(tmp_path, "npu") as host:
        host.behave(soc=name)
        worker = DeviceProcess(Device("npu", 0))
        worker.close()
    chip = worker.identity.chip
    assert (chip.name, chip.family, chip.vector_cores, chip.cube_cores) == (name, "A2", 6, 3)

    class Npu:
        type = "npu"

    api = SimpleNamespace(get_device_properties=lambda _: SimpleNamespace(name=name, **PROPERTIES))
    monkeypatch.setattr(torch, "get_device_module", lambda _: api)
    assert devices.chip_of(Npu()) == chip

    best = champion(target=own_target(chip=name))
    with open_store() as store:
        store_champion(store, best)
    with TestClient(create_app(Settings())) as client:
        (tmp_path / "served.json").write_bytes(client.get("/v1/snapshot", params={"chip": "910b5"}).content)
    with runtime.Dispatcher(chip.name, snapshot=tmp_path / "served.json") as dispatcher:
        assert dispatcher.lookup("rms_norm", "fp16", (64, 1024)) == best.config
