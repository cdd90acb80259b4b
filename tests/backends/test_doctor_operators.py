"""`tiletune doctor` launches every operator on a device."""

import json

import pytest

from tests.support.standin.host import standin_host
from tiletune.backends.device_backend import DeviceBackend
from tiletune.cli.main import main
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.core.results import Rejection, Verdict


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    with standin_host(tmp_path_factory.mktemp("npu"), "npu") as host:
        yield host


def doctor(capsys, *flags):
    with pytest.raises(SystemExit) as ending:
        main(["doctor", "--backend", "msprof", *flags])
    return ending.value.code, capsys.readouterr().out


@pytest.mark.slow
def test_every_operator_is_launched_and_checked(npu, capsys):
    status, out = doctor(capsys, "--json")
    operators = json.loads(out)["backends"][0]["operators"]
    assert [(one["name"], one["ok"]) for one in operators] == [(spec.name, True) for spec in BUILTIN_SPECS]
    assert status == 0


def test_those_that_fail_are_named_and_the_rest_go_on(npu, capsys, monkeypatch):
    def screen(_, workload, configs, deadline):
        return [Verdict(Rejection("compile_error", "no such cast") if workload.op == "softmax" else None)]

    def check(_, workload, configs, deadline):
        return [Rejection("crash", "a global has changed") if workload.op == "nll_loss" else None]

    monkeypatch.setattr(DeviceBackend, "screen", screen)
    monkeypatch.setattr(DeviceBackend, "check", check)
    status, out = doctor(capsys)
    words = " ".join(out.split())
    assert status == 1 and "ready, except for softmax, nll_loss" in words
    assert "no such cast" in words and "a global has changed" in words
    assert f"{len(BUILTIN_SPECS) - 2} operators compiled" in words and "can tune with: msprof" in words
