import subprocess
import sys

from tests.compatibility.interface import RECORDED, facts


def test_the_released_interface_is_whole_and_additions_are_recorded():
    released, present = set(RECORDED.read_text().splitlines()), facts()
    assert sorted(released - present) == [], "programs written against a release rely on these"
    assert sorted(present - released) == [], "record these: python -m tests.compatibility.interface"


def test_help_loads_neither_torch_nor_optuna():
    command = [sys.executable, "-X", "importtime", "-m", "tiletune", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "triton", "optuna", "sqlalchemy"}
