"""The command after `pip install --no-deps`, in an environment that really lacks the packages."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SCRIPT = "from {} import {} as run; run()".format(*PROJECT["scripts"]["tiletune"].split(":"))


def run_with(folder, is_installed, *arguments):
    site = Path(metadata.distribution("typer").locate_file(""))
    for entry in site.iterdir():
        if entry.name.startswith("tiletune-") or (entry.name != "tiletune" and is_installed(entry.name)):
            (folder / entry.name).symlink_to(entry)
    (folder / "tiletune").symlink_to(ROOT / "app")
    command = [sys.executable, "-S", "-P", *arguments]
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )


@pytest.mark.parametrize("arguments", [("-c", SCRIPT, "doctor"), ("-m", "tiletune", "--help")])
def test_with_no_dependency_every_one_is_named(tmp_path, arguments):
    done = run_with(tmp_path, lambda name: False, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert "pip install 'alembic>=" in done.stderr and "'typer>=" in done.stderr
    assert "torch" not in done.stderr


def test_a_package_that_a_command_imports_late_is_named_alone(tmp_path):
    done = run_with(tmp_path, lambda name: not name.lower().startswith("sqlalchemy"), "-c", SCRIPT, "migrate")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert done.stderr.endswith("pip install 'sqlalchemy>=2.0.36'\n")
