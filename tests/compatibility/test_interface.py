"""What the manual names exists. tests/test_manual.py runs its examples."""

import os
import pkgutil
import re
import subprocess
import sys
from collections import UserDict
from pathlib import Path

import tiletune
from tiletune.api.app import create_app
from tiletune.cli.main import _program
from tiletune.runtime import Dispatcher
from tiletune.settings import Settings

ROOT = Path(__file__).parents[2]
# The page on the architecture is about the inside, and offers nothing.
PAGES = {*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py")}
MANUAL = "\n".join(page.read_text() for page in sorted(PAGES - {ROOT / "docs/architecture.md"}))
OTHER_PROGRAMS_FLAGS = {"--privileged", "--task-time"}
"""Docker's and msprof's."""


def offered_names():
    """Without `tiletune.`. A file such as tiletune.db is no name, nor is a child process run with -m."""
    for module, names in re.findall(r"from tiletune\.([\w.]+) import (\([^)]*\)|[\w, ]+)", MANUAL):
        yield from (f"{module}.{name.split()[0]}" for name in names.strip("(), \n").split(","))
    packages = {module.name for module in pkgutil.iter_modules(tiletune.__path__)}
    for name in re.findall(r"(?<!-m )(?<![\w/])tiletune\.(\w+(?:\.\w+)*)", MANUAL):
        if name.partition(".")[0] in packages:
            yield name
    yield from re.findall(r"@tiletune\.(\w+)", MANUAL)


def test_every_python_name_resolves():
    offered = set(offered_names())
    assert {"tuner.tune.tune", "runtime.warmup", "kernels.tensors.Tensors", "tunable"} <= offered
    for name in offered:
        pkgutil.resolve_name(f"tiletune.{name}")


class WatchedEnvironment(UserDict):
    def __init__(self, **variables):
        self.asked = set()
        super().__init__(variables)

    def get(self, name, default=None):
        self.asked.add(name)
        return super().get(name, default)


def test_every_setting_is_read(monkeypatch):
    read = {f"TILETUNE_{name.upper()}" for name in Settings.model_fields}
    with monkeypatch.context() as patched:
        patched.setattr(os, "environ", environment := WatchedEnvironment(TILETUNE_URL="http://127.0.0.1"))
        Dispatcher("Ascend910B3", wait=0).close()  # With no wait and no lookup, it sends no request.
    for source in Path(tiletune.__file__).parent.rglob("*.py"):
        read.update(re.findall(r'(?:environ\.get\(|environ\[|= )"(TILETUNE_[A-Z_]+)"', source.read_text()))
    offered = set(re.findall(r"TILETUNE_[A-Z_]*[A-Z]\b", MANUAL))
    assert "TILETUNE_ALLOW_STALE" in offered
    assert offered - read - environment.asked == set()


def flags_of(command):
    """With those of its subcommands."""
    own = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))


def test_every_command_takes_the_flags_that_it_is_shown_with():
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", MANUAL, re.DOTALL)
    lines = [*"".join(blocks).replace("\\\n", "").splitlines(), *re.findall(r"`(tiletune [^`\n]*)`", MANUAL)]
    shown, program = set(), _program()
    for line in lines:
        # Quoted text is another program's, as after --run.
        found = re.match(r"(?:\$ )?(?:\w+=\S+ )*tiletune +([a-z][^#|]*)", re.sub(r"'[^']*'", "", line))
        command, words = program, found[1].split() if found else []
        while words and hasattr(command, "commands") and words[0].isascii() and words[0][0].islower():
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        assert set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", " ".join(words))) <= flags_of(command), line
        shown.add(command.name)
    assert {"tune", "pin", "serve"} <= shown


def test_every_flag_that_stands_alone_belongs_to_a_command():
    offered = set(re.findall(r"`(--[a-z][a-z-]*)", MANUAL))
    assert "--measure" in offered
    scripts = "".join(one.read_text() for one in ROOT.glob("benchmarks/*.py"))
    of_benchmarks = set(re.findall(r'"(--[a-z-]+)"', scripts))
    assert offered - flags_of(_program()) - of_benchmarks - OTHER_PROGRAMS_FLAGS == set()


def test_every_route_exists_with_its_method_and_parameters():
    app = create_app(Settings())
    with app.state.store:
        paths = app.openapi()["paths"]
    offered = set(re.findall(r"(?:(GET|POST|DELETE) )?(/v1/[\w/{}]*[\w}])(\?[^\s`'\"]*)?", MANUAL))
    assert ("POST", "/v1/demand", "") in offered
    routes = {re.sub(r"\{\w+\}", "{}", path): methods for path, methods in paths.items()}
    for method, path, query in offered:
        methods = routes.get(re.sub(r"\{\w+\}|(?<=/)\d+", "{}", path), {})
        found = [one for name, one in methods.items() if method in ("", name.upper())]
        taken = {one["name"] for operation in found for one in operation.get("parameters", ())}
        assert found and set(re.findall(r"[?&](\w+)=", query)) <= taken, (method, path, query)


def test_help_loads_neither_torch_nor_optuna():
    command = [sys.executable, "-X", "importtime", "-m", "tiletune", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "triton", "optuna", "sqlalchemy"}
