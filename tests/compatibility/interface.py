"""The public interface as one fact a line, so that adding to it changes no line. Run this to record it."""

import dataclasses
import importlib
import inspect
import os
import pkgutil
import re
import tempfile
from collections import UserDict
from pathlib import Path
from typing import get_args, get_type_hints
from unittest.mock import patch

import tiletune
from tiletune.api.app import create_app
from tiletune.cli.main import _program
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.runtime import Choice, Dispatcher
from tiletune.settings import Settings
from tiletune.store import open_store
from tiletune.tuner.sampler import CandidateSampler

RECORDED = Path(__file__).with_name("interface.txt")
# Beside each module, what a plugin imports from it. None stands for its `__all__`.
MODULES = {
    "kernels": None,
    "nn": None,
    "nn.functional": None,
    "runtime": None,
    "core.catalogue": "Attribute OperatorSpec has register load_plugins",
    "core.chips": "Chip find_chip",
    "core.config": "Config",
    "core.errors": "TiletuneError InputError HostError DeviceError",
    "kernels.arguments": "as_rows as_vector checked_eps dtype_of expect split_shape",
    "kernels.calling": "call workload_of",
    "kernels.launch": "launch row_launch",
    "kernels.operator": "Operator",
    "kernels.tensors": "TensorSpec activation parameter per_row present",
    "kernels.tiles": "first_row row_step load_tile store_tile load_columns load_rows store_rows",
    "kernels.tiling": "Footprint RowOperator",
}
# Functions, methods and constructors that the manual calls. Other members of their classes are not public.
CALLED = {
    "backends.base": "Backend.measure Backend.close Backend.__enter__",
    "backends.selection": "open_backend",
    "kernels.devices": "current_device",
    "kernels.operator": "load_operator",
    "store": "open_store Store.close Store.__enter__",
    "tuner.budget": "Budget",
    "tuner.ranges": "tune_rows",
    "tuner.sampler": "CandidateSampler",
    "tuner.suite": "load_suite write_suite",
    "tuner.tune": "tune",
}
# Names that programs use in annotations or as base classes.
NAMED = {
    "backends.base": "Backend",
    "core.workload": "Workload",
    "kernels.launch": "Launch",
    "kernels.operator": "VendorCall Operator.scalars",
    "kernels.tensors": "Tensors",
    "store": "Store",
}
# Classes that programs are handed and only read, so their attributes are public and their constructors not.
RESULTS = {
    "core.results": "Champion Measurement Rejection SpaceCounts Verdict",
    "core.target": "Target Toolchain",
    "tuner.tune": "Progress TuneResult",
}


def parameters(name, function):
    yield f"python {name}"
    for position, item in enumerate(inspect.signature(function).parameters.values()):
        place = "by name" if item.kind is item.KEYWORD_ONLY else f"at {position}"
        plain = isinstance(item.default, bool | int | float | str | tuple | None)
        default = " required" if item.default is item.empty else f" = {item.default!r}" if plain else ""
        yield f"python {name}({item.name}) {place}{default}"


def python_facts():
    for path, listed in MODULES.items():
        module = importlib.import_module(f"tiletune.{path}")
        for name in listed.split() if listed else module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value) or (inspect.isclass(value) and issubclass(value, Exception)):
                yield f"python {path}.{name}"
                continue
            yield from parameters(f"{path}.{name}", getattr(value, "fn", value))
            for member, item in vars(value).items() if inspect.isclass(value) else ():
                if not member.startswith("_") and inspect.isfunction(item):
                    yield from parameters(f"{path}.{name}.{member}", item)
                elif not member.startswith("_") and isinstance(item, property):
                    yield f"python {path}.{name}.{member}"


def listed_in(table):
    for path, names in table.items():
        for name in names.split():
            yield f"{path}.{name}", pkgutil.resolve_name(f"tiletune.{path}:{name}")


def attributes(name, kind):
    properties = (member for member, item in inspect.getmembers(kind) if isinstance(item, property))
    members = (*(field.name for field in dataclasses.fields(kind)), *properties)
    return (f"python {name}.{member}" for member in members if not member.startswith("_"))


def manual_facts():
    for name, function in listed_in(CALLED):
        yield from parameters(name, function)
    yield from (f"python {name}" for name, _ in listed_in(NAMED))
    for name, kind in listed_in(RESULTS):
        yield f"python {name}"
        yield from attributes(name, kind)
    for name, error in listed_in({"core.errors": MODULES["core.errors"]}):
        yield from (f"python {name} is a {base.__name__}" for base in error.__mro__[1:-3])
    backend = get_type_hints(pkgutil.resolve_name("tiletune.backends.base:Backend"))
    yield from (f"python backends.base.Backend.{name}" for name in {"chip", "name", "source"} & set(backend))
    yield from (
        f"python tuner.sampler.CandidateSampler.{name}"
        for name in vars(CandidateSampler([{"block": 1}, {"block": 2}]))
        if not name.startswith("_")
    )
    # The manual gives these two results no import path, so they are named by the way to them.
    yield from attributes("runtime.Choice.champion", get_args(get_type_hints(Choice)["champion"])[0])
    with tempfile.TemporaryDirectory() as folder, open_store(f"sqlite:///{folder}/tiletune.db") as store:
        best = store.champions.best
    yield from parameters("store.Store.champions.best", best)
    yield from attributes("store.Store.champions.best()", get_args(get_type_hints(best)["return"])[0])


class WatchedEnvironment(UserDict):
    def __init__(self, **variables):
        self.asked = set()
        super().__init__(variables)

    def get(self, name, default=None):
        self.asked.add(name)
        return super().get(name, default)


def setting_facts():
    """The service's, those that a dispatcher looks for, and those that the source reads by name."""
    names = {f"TILETUNE_{name.upper()}" for name in Settings.model_fields}
    with patch.object(os, "environ", WatchedEnvironment(TILETUNE_URL="http://127.0.0.1")) as environment:
        Dispatcher("Ascend910B3", wait=0).close()  # With no wait and no lookup, it sends no request.
    names.update(name for name in environment.asked if name.startswith("TILETUNE_"))
    for source in Path(tiletune.__file__).parent.rglob("*.py"):
        names.update(re.findall(r'(?:environ\.get\(|environ\[|= )"(TILETUNE_[A-Z_]+)"', source.read_text()))
    return (f"setting {name}" for name in names)


def operator_facts():
    for spec in BUILTIN_SPECS:
        yield from (f"operator {spec.name} dtype {dtype}" for dtype in spec.dtypes)
        yield from (f"operator {spec.name} variant {variant}" for variant in spec.variants)
        yield from (f"operator {spec.name} attribute {one.name} = {one.default!r}" for one in spec.attributes)


def command_facts(command, words):
    yield f"command {words}"
    for parameter in command.params:
        yield from (f"command {words} {flag}" for flag in parameter.opts)
    for name, child in getattr(command, "commands", {}).items():
        yield from command_facts(child, f"{words} {name}")


def route_facts():
    with tempfile.TemporaryDirectory() as folder:
        app = create_app(Settings(database_url=f"sqlite:///{folder}/tiletune.db"))
        with app.state.store:
            description = app.openapi()
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            yield from (f"{route} ?{parameter['name']}" for parameter in operation.get("parameters", ()))
    for name, schema in description["components"]["schemas"].items():
        yield from (f"field {name}.{field}" for field in schema.get("properties", ()))


def facts():
    return {
        *python_facts(),
        *manual_facts(),
        *operator_facts(),
        *command_facts(_program(), "tiletune"),
        *route_facts(),
        *setting_facts(),
    }


if __name__ == "__main__":
    kept = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    RECORDED.write_text("".join(f"{fact}\n" for fact in sorted(facts().union(kept))))
