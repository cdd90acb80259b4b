"""Backend selection, the device lock and `tiletune doctor`, on a host with no device."""

import json
import os
import subprocess
import sys
import time

import pytest

from tiletune.backends import host
from tiletune.backends.device_lock import device_lock
from tiletune.backends.numbering import unmasked_npu
from tiletune.backends.registry import find_backend
from tiletune.backends.selection import open_backend, open_screen
from tiletune.cli.main import main
from tiletune.core.chips import OFFLINE_CHIP
from tiletune.core.deadline import OutOfTime
from tiletune.core.errors import HostError, InputError
from tiletune.core.triton_release import installed


@pytest.fixture(autouse=True)
def _no_device(monkeypatch):
    monkeypatch.setattr(host, "has_npu", lambda: False)
    monkeypatch.setattr(host, "has_gpu", lambda: False)
    for name in ("ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution's metadata ahead of what is really installed."""
    monkeypatch.syspath_prepend(tmp_path)

    def add(name, version, record=""):
        folder = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (folder / "RECORD").write_text(record)
        installed.cache_clear()

    yield add
    installed.cache_clear()


@pytest.fixture
def doctor(capsys):
    def run(*flags):
        with pytest.raises(SystemExit) as ending:
            main(["doctor", *flags])
        return ending.value.code, capsys.readouterr().out

    return run


def problems(backend):
    return " | ".join(f"{one.detail}: {one.fix}" for one in find_backend(backend).needs() if not one.ok)


def test_auto_goes_offline_on_the_default_chip():
    with open_backend("auto") as backend, open_screen("910b3") as screen:
        assert (backend.name, backend.chip.name, screen.chip.name) == ("offline", OFFLINE_CHIP, "Ascend910B3")


def test_finding_no_device_loads_no_torch():
    program = (
        "import sys; from tiletune.backends import selection; import tiletune.cli.main;"
        "selection._first_worker(None, 0); print({'torch', 'triton'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(("name", "extra"), [("msprof", "ascend"), ("CUDA", "cuda")])
def test_a_named_backend_never_falls_back(name, extra):
    with pytest.raises(HostError, match=rf"tiletune\[{extra}\]"):
        open_backend(name)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("msprf",), "Did you mean msprof"),
        (("msprof", "910z"), "unknown chip"),
        (("auto", "NVIDIA H100"), "needs the cuda backend"),
        (("auto", None, -1), "0 or more"),
    ],
)
def test_bad_choices_are_input_errors(arguments, words):
    with pytest.raises(InputError, match=words):
        open_backend(*arguments)


def test_auto_says_why_it_passes_over_a_device(monkeypatch, caplog):
    monkeypatch.setattr(host, "has_npu", lambda: True)
    monkeypatch.setitem(vars(find_backend("msprof").device), "is_present", host.has_npu)
    open_backend("auto").close()
    assert "torch_npu is not installed" in caplog.text


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("pybind11", "pip install pybind11"),
        ("ascendnpuir", r"tiletune\[offline\]"),
        ("torch", "torch is not"),
    ],
)
def test_a_missing_package_is_named_with_what_to_install(install, monkeypatch, module, words):
    install("triton-ascend", "3.2.0")
    # No release of the compiler's wheel is for Python 3.12 or later.
    monkeypatch.setitem(sys.modules, "ascendnpuir", pytest)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(HostError, match=words):
        open_backend("offline")


def test_numpy_that_breaks_the_interpreter(install):
    install("triton-ascend", "3.2.0")
    install("numpy", "2.4.0rc1")
    assert "numpy<2.4" in problems("offline")


def test_triton_ascend_3_6_needs_only_its_own_compiler(install, tmp_path, monkeypatch):
    install("triton-ascend", "3.6.0.post4")
    install("numpy", "2.4.0")
    monkeypatch.setitem(sys.modules, "ascendnpuir", None)
    assert "--force-reinstall --no-deps triton-ascend==3.6.0.post4" in problems("offline")
    (folder := tmp_path / "triton/backends/ascend/bishengir/bin").mkdir(parents=True)
    (folder / "bishengir-compile").touch(0o700)
    assert problems("offline") == ""


@pytest.mark.parametrize(("minor", "refused"), [(11, False), (14, False), (15, True)])
def test_a_python_without_a_wheel(monkeypatch, minor, refused):
    monkeypatch.setattr(host, "package_version", lambda name: None)
    monkeypatch.setattr(host.sys, "version_info", (3, minor, 0))
    assert (f"no wheel for Python 3.{minor}" in problems("offline")) == refused


@pytest.mark.parametrize(("size", "broken"), [(5, False), (6, True), (None, True)])
def test_triton_ascend_beside_upstream_triton_is_judged_by_whose_files_remain(
    install, tmp_path, size, broken
):
    install("triton", "3.5.0")
    install("triton-ascend", "3.2.0", "triton/_C/libtriton.so,sha256=x,5\n")
    if size:
        (tmp_path / "triton" / "_C").mkdir(parents=True)
        (tmp_path / "triton" / "_C" / "libtriton.so").write_bytes(bytes(size))
    assert ("triton triton-ascend && pip install triton-ascend==3.2.0" in problems("offline")) == broken


def test_triton_ascend_on_a_gpu_host(monkeypatch):
    monkeypatch.setattr(host, "package_version", {"triton-ascend": "3.2.0"}.get)
    monkeypatch.setattr(host, "has_gpu", lambda: True)
    assert "triton-ascend is installed in place of triton" in problems("cuda")


def test_torch_npu_without_cann(tmp_path, monkeypatch, doctor):
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so')")
    monkeypatch.syspath_prepend(tmp_path)
    status, out = doctor()
    assert status == 1
    assert "torch_npu is installed without CANN" in out
    assert "set_env.sh" in out


def test_doctor_tries_what_is_installed(doctor, tmp_path):
    status, out = doctor("--json")
    report = json.loads(out)
    assert (status, report["usable"]) == (0, ["offline"])
    assert "source: estimate" in report["backends"][2]["findings"][-1]["detail"]
    assert report["backends"][2]["operators"] == [], "they are tried only on a device"
    assert report["database"]["detail"] == str(tmp_path / "tiletune.db")


def test_doctor_fails_for_a_backend_asked_for_and_explains_the_database(doctor, tmp_path):
    (tmp_path / "tiletune.db").write_text("This is not a database. " * 20)
    status, out = doctor("--backend", "msprof")
    assert status == 1
    assert "no Ascend device" in out
    assert "fix: set TILETUNE_DATABASE_URL" in out


@pytest.mark.parametrize(("mask", "index", "physical"), [("4,6", 1, 6), ("4, 6", 1, None), ("", 0, None)])
def test_the_device_mask_is_read_as_the_runtime_reads_it(monkeypatch, mask, index, physical):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", mask)
    if physical is None:
        with pytest.raises(InputError, match="there is no device"):
            unmasked_npu(index)
    else:
        assert unmasked_npu(index) == physical


def test_the_lock_holds_across_processes_is_open_to_all_users_and_dies_with_its_holder(tmp_path, monkeypatch):
    folder = tmp_path / "locks"
    monkeypatch.setenv("TILETUNE_LOCK_DIR", str(folder))
    program = (
        "from tiletune.backends.device_lock import device_lock\n"
        "with device_lock('npu-0', None): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], umask=0o077, **pipes) as holder:
        holder.stdout.readline()
        assert [oct(path.stat().st_mode)[-4:] for path in (folder, folder / "npu-0.lock")] == ["0777", "0666"]
        with pytest.raises(OutOfTime), device_lock("npu-0", time.monotonic() + 0.1):
            pass
        with device_lock("npu-1", time.monotonic() + 5):
            holder.kill()
    with device_lock("npu-0", time.monotonic() + 5):
        pass


def test_an_unusable_lock_folder_is_explained(monkeypatch):
    monkeypatch.setenv("TILETUNE_LOCK_DIR", f"{os.devnull}/locks")
    with pytest.raises(HostError, match="TILETUNE_LOCK_DIR"), device_lock("npu-0", None):
        pass
