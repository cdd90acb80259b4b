"""What an Ascend host is told about its matched set and Triton's tools."""

import sysconfig

import pytest

from tiletune.backends import host
from tiletune.core.errors import HostError
from tiletune.core.target import cann_version
from tiletune.core.triton_release import ascend_release, installed

LIBRARY = "triton/_C/libtriton.so"
TOOLS = ("msprof", "bisheng", "bishengir-compile", "g++")


class Ascend:
    """One folder as the host's site-packages, CANN, PATH and headers."""

    def __init__(self, folder):
        self.folder = folder
        for name in (*TOOLS, "Python.h", "torch_npu.py"):
            self.add(name)

    def add(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def install(self, cann, triton, library_size=5):
        self.add("x86_64-linux/ascend_toolkit_install.info", f"version={cann}\n")
        for name, version, size in (("triton_ascend", triton, 5), ("triton", "3.5.0", 6)):
            self.add(f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
            record = f"{LIBRARY},sha256=x,{size}\r\n"
            self.add(f"{name}-{version}.dist-info/RECORD", record)
        if library_size:
            self.add(LIBRARY, "x" * library_size)


@pytest.fixture
def ascend(tmp_path, monkeypatch):
    made = Ascend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    for name in ("PATH", "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("CC", "CPATH", "TRITON_NPU_COMPILER_PATH"):
        monkeypatch.delenv(name, raising=False)
    installed.cache_clear()
    yield made
    installed.cache_clear()


def problems(needs=host.msprof_needs):
    return [one for one in needs() if not one.ok]


@pytest.mark.parametrize(
    ("cann", "triton", "refused"),
    [
        ("8.5.1", "3.2.0", False),
        ("9.0.0", "3.2.0", True),
        ("9.1.T1", "3.2.0rc4", True),
        ("9.0.0", "3.2.0.dev20260322", False),
        ("9.0.0", "3.2.1", False),
        ("9.1.0", "3.2.2", False),
        ("9.1.0", "3.6.0.post4", False),
    ],
)
def test_triton_ascend_must_suit_cann(ascend, cann, triton, refused):
    ascend.install(cann, triton)
    assert [f"cannot start on CANN {cann}" in one.detail for one in problems()] == [True] * refused


@pytest.mark.parametrize("needs", [host.msprof_needs, host.offline_needs])
def test_an_unknown_triton_ascend_gets_one_message(ascend, needs):
    ascend.install("9.1.0", "3.7.0")
    with pytest.raises(HostError) as refusal:
        ascend_release()
    assert [f"{one.detail}. {one.fix}" for one in problems(needs)] == [str(refusal.value)]


@pytest.mark.parametrize("version", ["3.2.1", "3.6.0.post4"])
@pytest.mark.parametrize(("size", "broken"), [(5, False), (7, False), (6, True), (None, True)])
def test_a_later_triton_ascend_is_broken_only_if_its_library_is_gone_or_upstreams(
    ascend, version, size, broken
):
    ascend.install("9.0.0", version, size)
    fixes = [one.fix.partition(",")[0] for one in problems()]
    assert fixes == [f"pip install --force-reinstall --no-deps triton-ascend=={version}"] * broken


@pytest.mark.parametrize("name", [*TOOLS, "Python.h"])
def test_a_missing_tool_is_named(ascend, name):
    ascend.install("8.5.0", "3.2.0")
    (ascend.folder / name).unlink()
    assert [f"{name} is not" in one.detail for one in problems()] == [True]


def test_tools_are_found_wherever_triton_finds_them(ascend, monkeypatch):
    ascend.install("9.0.0", "3.2.1")
    for name in ("bisheng", "bishengir-compile", "g++"):
        (ascend.folder / name).unlink()
    for name in ("own/ccec", "own/c++", "triton/backends/ascend/bishengir/bin/bishengir-compile"):
        ascend.add(name)
    monkeypatch.setenv("TRITON_NPU_COMPILER_PATH", str(ascend.folder / "own"))
    monkeypatch.setenv("CC", str(ascend.folder / "own" / "c++"))
    assert problems() == []
    monkeypatch.delenv("ASCEND_HOME_PATH")
    assert ["ASCEND_HOME_PATH" in one.detail for one in problems()] == [True]


@pytest.mark.parametrize("version", ["3.2.1", "3.6.0.post4"])
def test_no_advice_for_another_backend_touches_the_set(ascend, monkeypatch, version):
    ascend.install("9.0.0", version)
    monkeypatch.setitem(host.sys.modules, "ascendnpuir", None)
    monkeypatch.setattr(host, "has_gpu", lambda: True)
    for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        monkeypatch.delenv(name)
    fixes = [one.fix for needs in (host.offline_needs, host.cuda_needs) for one in problems(needs)]
    assert ["in a new one" in fix for fix in fixes if "pip " in fix] == [True, True]


@pytest.mark.parametrize("name", ["ascend_toolkit_install.info", "ascend_all_cann_install.info"])
def test_canns_version_file_has_two_names(ascend, name):
    ascend.add("compiler/version.info", "Version=7.6.0.1\n")
    ascend.add(f"aarch64-linux/{name}", "package_name=cann\nversion=9.0.1\n")
    assert cann_version() == "9.0.1"
