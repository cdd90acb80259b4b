"""The commands of a first day on an NPU, from the command line to the stand-in device."""

import json
import os
import time
import zipfile

import pytest

from tests.support.server import running_server
from tests.support.standin.host import standin_host

pytestmark = pytest.mark.usefixtures("host")


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    with standin_host(tmp_path_factory.mktemp("npu"), "npu") as host:
        yield host


@pytest.fixture
def host(npu, tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / "cache"))
    npu.behave(formula=True)
    return npu


@pytest.mark.slow
def test_a_models_shape_goes_from_the_search_to_a_rest_reply_by_both_methods(tiletune, host):
    command = ["tune", "rms_norm", "--shape", "4096x7168", "--dtype", "bf16", "--backend", "msprof"]
    query = {"op": "rms_norm", "chip": "Ascend910B3", "dtype": "bf16", "shape": "4096x7168"}
    with running_server(os.environ["TILETUNE_DATABASE_URL"]) as server:
        for flags, method in (([], "trace"), (["--method", "op"], "op")):
            host.behave(formula=True)
            finished = tiletune(*command, *flags, "--trials", 3, "--json")
            assert finished.status == 0, finished.err
            (result,) = finished.json
            assert (result["source"], result["method"], result["raced"]) == ("msprof", method, True)
            assert (result["counts"]["measured"], result["reused"]) == (3, 0)
            assert result["time_us"] == 10 + result["config"]["BT"] <= result["default_time_us"]
            assert result["vendor_time_us"] == 25
            assert result["pipe_utilisation"]["mte2"] == pytest.approx(0.9)
            assert (bool(host.traces), bool(host.collections)) == (method == "trace", method == "op")
            fields = ("config", "time_us", "source", "method")
            patience = time.monotonic() + 30
            while (reply := server.client.get("/v1/configs/best", params=query).json()).get(
                "method"
            ) != method:
                assert time.monotonic() < patience, reply
                time.sleep(0.1)
            assert [reply[name] for name in fields] == [result[name] for name in fields]


@pytest.mark.slow
def test_a_bundle_holds_both_methods_files_and_says_that_they_agree(tiletune, tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_ADMIN_TOKEN", "a-secret-of-this-host")
    finished = tiletune("doctor", "--backend", "msprof", "--bundle", tmp_path / "report.zip")
    assert finished.status == 0, finished.out
    assert "source: msprof trace" in finished.out
    assert "The methods agree" in finished.out
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    for part in ("kernel_details.csv", "worker.log", "OpBasicInfo", "msprof.log", "tiletune.log"):
        assert any(part in name for name in files), part
    assert not any(b"a-secret" in content for content in files.values())
    assert json.loads(files["versions.json"])["cann"] == "8.5.0"
    times = json.loads(files["doctor.json"])["backends"][0]["comparison"]["times_us"]
    assert times["trace"] == times["op"]
    assert len(set(times["op"])) == 3


@pytest.mark.slow
def test_a_bundle_is_written_when_one_method_fails_and_shows_that_the_other_works(tiletune, host, tmp_path):
    host.behave(formula=True, fault="lost_row", kernel="tiletune_control")
    finished = tiletune("doctor", "--backend", "msprof", "--bundle", tmp_path / "report.zip", "--json")
    comparison = finished.json["backends"][0]["comparison"]
    assert (finished.status, comparison["agree"], list(comparison["times_us"])) == (1, None, ["op"])
    assert "the control was launched 65 times" in comparison["errors"]["trace"]
    assert zipfile.is_zipfile(tmp_path / "report.zip")


def test_a_bundle_replaces_no_other_file(tiletune, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    for path, words in (
        (notes, "not a zip file"),
        (tmp_path / "absent" / "a.zip", "folder that you can write"),
    ):
        finished = tiletune("doctor", "--bundle", path)
        assert (finished.status, words in " ".join(finished.err.split())) == (2, True)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--backend", "offline", "--method", "op"], "belongs to the msprof backend"),
        (["--method", "trase"], "Did you mean trace?"),
    ],
)
def test_a_method_that_the_backend_lacks_is_refused(tiletune, flags, words):
    finished = tiletune("tune", "rms_norm", "--shape", "8x8", *flags)
    assert (finished.status, words in " ".join(finished.err.split())) == (2, True)
