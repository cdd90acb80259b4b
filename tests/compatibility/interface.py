"""The public interface as one fact a line, so that adding to it changes no line. Run this to record it."""

import importlib
import inspect
import tempfile
from pathlib import Path

from tiletune.api.app import create_app
from tiletune.cli.main import _program
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.settings import Settings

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
    settings = (f"setting TILETUNE_{name.upper()}" for name in Settings.model_fields)
    return {
        *python_facts(),
        *operator_facts(),
        *command_facts(_program(), "tiletune"),
        *route_facts(),
        *settings,
    }


if __name__ == "__main__":
    kept = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    RECORDED.write_text("".join(f"{fact}\n" for fact in sorted(facts().union(kept))))
