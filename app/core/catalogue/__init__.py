"""The operators that exist, built in or registered by a plugin."""

import importlib
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from importlib.metadata import entry_points

from ..errors import InputError, quoted, unknown
from . import gradients, losses, mhc, norms, quantised, softmaxes
from .launcher import LauncherSpec
from .spec import PARAM_DTYPE, Attribute, OperatorSpec, has

__all__ = [
    "BUILTIN_SPECS",
    "PARAM_DTYPE",
    "Attribute",
    "OperatorSpec",
    "find_spec",
    "has",
    "load_plugins",
    "register",
    "spec_of",
    "specs",
]

PLUGIN_GROUP = "tiletune.operators"
PLUGIN_VARIABLE = "TILETUNE_PLUGINS"

BUILTIN_SPECS = (
    *norms.SPECS,
    *gradients.SPECS,
    *quantised.SPECS,
    *softmaxes.SPECS,
    *losses.SPECS,
    *mhc.SPECS,
)
_SPECS = {spec.name: spec for spec in BUILTIN_SPECS}
_importer: Callable[[str], object] = importlib.import_module


def register(spec: OperatorSpec) -> None:
    """Add an operator. A plugin module calls this when it is imported."""
    checked_name(spec.name)
    registered = _SPECS.get(spec.name, spec)
    if registered.owner != spec.owner:
        raise InputError(
            f"operator {spec.name} is already registered by {registered.owner}; choose another name"
        )
    _SPECS[spec.name] = spec.in_place_of(registered)


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InputError(f"operator name {quoted(name)} must be at most 64 of a-z, 0-9 and _")
    return name


def canonical_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def load_plugins(modules: Iterable[str]) -> None:
    """Import plugin modules, here and in every child process started from now on."""
    for module in modules:
        _import_plugin(module)
        if module not in _configured_plugins():
            os.environ[PLUGIN_VARIABLE] = ",".join([*_configured_plugins(), module])


def specs() -> list[OperatorSpec]:
    _load_installed_plugins()
    return list(_SPECS.values())


def registered_spec(name: str) -> OperatorSpec | None:
    """Unlike `known_spec`, it imports no plugin."""
    return _SPECS.get(name)


def import_plugins_with(importer: Callable[[str], object]) -> None:
    """For the command line, which can give a plugin a device to import with."""
    global _importer
    _importer = importer


def registered_names() -> frozenset[str]:
    """Unlike `specs`, it imports no plugin."""
    return frozenset(_SPECS)


def known_spec(name: str) -> OperatorSpec | None:
    """None for an operator that this process lacks. A service may still hold results for it."""
    canonical = canonical_name(name)
    if canonical not in _SPECS:
        _load_installed_plugins()
    return _SPECS.get(canonical)


def spec_of(name: str, import_plugins: bool = False) -> OperatorSpec:
    """An operator that this process lacks is taken for a user's function, of which the database may know."""
    return (known_spec(name) if import_plugins else _SPECS.get(name)) or _unloaded(name)


@lru_cache(1024)
def _unloaded(name: str) -> LauncherSpec:
    return LauncherSpec(canonical_name(name))


def find_spec(name: str) -> OperatorSpec:
    if spec := known_spec(name):
        return spec
    raise unknown_operator(name)


def unknown_operator(name: str, stored: Iterable[str] = ()) -> InputError:
    """`stored` are those that a database knows."""
    return unknown("operator", name, dict.fromkeys([*_SPECS, *stored]))


def _configured_plugins() -> list[str]:
    return os.environ.get(PLUGIN_VARIABLE, "").replace(",", " ").split()


def _import_plugin(module: str) -> None:
    try:
        _importer(module)
    except Exception as error:
        raise InputError(f"plugin {quoted(module)} cannot be imported: {error}") from error


@cache
def _load_installed_plugins() -> None:
    for module in [*(point.module for point in entry_points(group=PLUGIN_GROUP)), *_configured_plugins()]:
        _import_plugin(module)
