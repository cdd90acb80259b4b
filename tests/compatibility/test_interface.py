import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import tiletune
from tests.compatibility.interface import RECORDED, facts

ROOT = Path(__file__).parents[2]
# The page on the architecture is about the inside, and offers nothing.
MANUAL = sorted(
    {ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py")}
    - {ROOT / "docs/architecture.md"}
)


def offered_names(text):
    """Without `tiletune.`. A file such as tiletune.db is no name, nor is a child process run with -m."""
    for module, names in re.findall(r"from tiletune\.([\w.]+) import (\([^)]*\)|[\w, ]+)", text):
        yield from (f"{module}.{name.split()[0]}" for name in names.strip("(), \n").split(","))
    packages = {module.name for module in pkgutil.iter_modules(tiletune.__path__)}
    for name in re.findall(r"(?<!-m )(?<![\w/])tiletune\.(\w+(?:\.\w+)*)", text):
        if name.partition(".")[0] in packages:
            yield name


def test_the_released_interface_is_whole_and_additions_are_recorded():
    released, present = set(RECORDED.read_text().splitlines()), facts()
    assert sorted(released - present) == [], "programs written against a release rely on these"
    assert sorted(present - released) == [], "record these: python -m tests.compatibility.interface"


def test_every_name_in_the_manual_resolves_and_is_recorded():
    offered = {name for page in MANUAL for name in offered_names(page.read_text())}
    assert {"tuner.tune.tune", "runtime.warmup", "kernels.tensors.Tensors"} <= offered
    for name in offered:
        pkgutil.resolve_name(f"tiletune.{name}")
    recorded = RECORDED.read_text()
    unrecorded = [name for name in offered if not re.search(rf"^python {re.escape(name)}\b", recorded, re.M)]
    assert sorted(unrecorded) == [], "list these in tests/compatibility/interface.py"


def test_every_setting_in_the_manual_is_recorded():
    offered = {name for page in MANUAL for name in re.findall(r"TILETUNE_[A-Z_]*[A-Z]\b", page.read_text())}
    assert "TILETUNE_ALLOW_STALE" in offered
    assert {f"setting {name}" for name in offered} - set(RECORDED.read_text().splitlines()) == set()


def test_help_loads_neither_torch_nor_optuna():
    command = [sys.executable, "-X", "importtime", "-m", "tiletune", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "triton", "optuna", "sqlalchemy"}
