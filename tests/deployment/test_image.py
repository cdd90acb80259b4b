"""The worker image's scripts, with the real pip and no index, on empty wheels that have real names."""

import os
import shutil
import subprocess
import tomllib
import venv
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MATCHED_SET = {
    "torch": ("2.10.0+cpu",),
    "torch_npu": ("2.10.0", "torch==2.10.0+cpu"),
    "triton": ("3.5.0",),
    "triton_ascend": ("3.2.1", "triton==3.5.0", "numpy==1.26.4"),
    "numpy": ("1.26.4",),
}
BACKEND = """
import glob, shutil, os
def build_wheel(folder, *_, **__):
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], folder))
"""


def metadata(name, version, *requirements):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: ascend"]
    return "\n".join([*lines, *(f"Requires-Dist: {one}" for one in requirements), ""])


def write_wheel(folder, name, version, *requirements):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", metadata(name, version, *requirements))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def build(tmp_path):
    """Runs install.sh where these packages are, and gives its outcome and the packages afterwards."""
    checkout, index, environment = (tmp_path / name for name in ("checkout", "index", "env"))
    shutil.copytree(ROOT / "docker", checkout / "docker")
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    index.mkdir()
    offered = {"torch": "2.14.0", "torch_npu": "2.14.0", "triton_ascend": "3.2.0", "triton": "3.5.0"}
    for name, version in (offered | {"numpy": "2.3.5", "pybind11": "3.0"}).items():
        write_wheel(index, name, version)
    venv.create(environment, symlinks=True)
    (site,) = environment.glob("lib/*/site-packages")
    (site / "pip").symlink_to(Path(find_spec("pip").origin).parent)  # Importing pip would break setuptools.
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["ascend"]

    def run(packages, needs="numpy>=1.26"):
        write_wheel(checkout, "tiletune", "1", needs, *(f"{one}; extra == 'ascend'" for one in extra))
        for name, (version, *requirements) in packages.items():
            info = site / f"{name}-{version}.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(metadata(name, version, *requirements))
            (info / "RECORD").write_text(f"{info.name}/METADATA,,\n{info.name}/RECORD,,\n")
        variables = {
            "PATH": f"{environment / 'bin'}{os.pathsep}{os.defpath}",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(index),
        }
        command = [checkout / "docker" / "install.sh", "ascend"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        return done, dict(info.stem.split("-") for info in site.glob("*.dist-info"))

    return run


def versions(packages):
    return {name: version for name, (version, *_) in packages.items()}


@pytest.mark.parametrize("removed", [None, "triton"])
def test_the_matched_set_is_left_as_it_was(build, removed):
    before = {name: package for name, package in MATCHED_SET.items() if name != removed}
    done, after = build(before)
    assert done.returncode == 0, done.stderr
    assert after == versions(before) | {"tiletune": "1", "pybind11": "3.0"}


def test_a_build_fails_before_it_moves_a_pin(build):
    done, after = build(MATCHED_SET, needs="numpy>=2")
    assert (done.returncode, after) == (1, versions(MATCHED_SET))


def test_an_image_without_a_set_is_refused(build):
    done, after = build({})
    assert done.returncode == 1 and "holds a matched set" in done.stderr
    assert "torch" not in after


def test_the_entrypoint_runs_its_command_in_canns_environment(tmp_path):
    (tmp_path / "set_env.sh").write_text('export SOURCED="with $# arguments"\n')
    command = [ROOT / "docker" / "with-cann.sh", "sh", "-c", 'echo "$SOURCED, $0"', "a b"]
    variables = {"PATH": os.defpath, "ASCEND_HOME_PATH": str(tmp_path)}
    assert subprocess.check_output(command, env=variables, text=True) == "with 0 arguments, a b\n"
