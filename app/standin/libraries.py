"""A package's own libraries that are built for the NPU. They seem to load, and fail when they are called."""

import ctypes
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from .device import unusable

_NOT_FOUND = re.compile(r"(\S+): cannot open shared object file: No such file")
_OF_THE_NPU = re.compile(
    r"lib(torch_npu|ascend\w*|acl_\w+|atb\w*|hccl\w*|hcomm|opapi\w*|nnopbase|ops_base|op_plugin\w*"
    r"|runtime|register|platform|tiling_api|graph|graph_base|exe_graph|ge_\w+|error_manager"
    r"|c_sec|mmpa|profapi|msprofiler|unified_dlog|dcmi|drvdsmi_host)\.so[.\d]*"
)
_TEXT = re.compile(rb"[\s -~]{2,}")
_UNKNOWN = "(...) -> ..."
_OF_TORCH = ("aten", "prim", "prims")


@dataclass(frozen=True)
class _Library:
    path: str
    lacks: str

    def member(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return unusable(f"{name} in {self.path}", f"{self.lacks} and a real NPU")

    @functools.cached_property
    def _strings(self) -> frozenset[str]:
        """There are none for a library that the loader found by its bare name."""
        data = Path(self.path).read_bytes() if Path(self.path).is_file() else b""
        return frozenset(map(bytes.decode, _TEXT.findall(data)))

    @functools.cached_property
    def _schemas(self) -> list[str]:
        return sorted(text for text in self._strings if "->" in text and _is_schema(text))

    def schemas(self, namespace: str, name: str) -> list[str]:
        """Those that it would register for an operator. They are plain strings in the file."""
        # A linker stores a string that ends another one only as a part of that.
        for prefix in (f"({re.escape(namespace)}::)?", r"\w+_"):
            pattern = re.compile(rf"\s*{prefix}(?P<schema>{re.escape(name)}(\.\w+)?\s*\(.*)", re.DOTALL)
            if found := [match["schema"] for match in map(pattern.fullmatch, self._schemas) if match]:
                return found
        # `m.def("name", &function)` leaves the schema to the C++ compiler.
        return [name + _UNKNOWN] if {namespace, name} <= self._strings else []


_unloaded: dict[str, _Library] = {}
_defined: dict[tuple[str, str], torch.library.Library | None] = {}
"""Our definitions of operators, or None for one that the program defines."""


def install() -> None:
    _defer_extensions(ExtensionFileLoader)
    _defer_shared_objects(ctypes.CDLL)  # `torch.ops.load_library` uses it too.
    _define_on_demand(torch._ops._OpNamespace, torch.library.Library)


def _deferred(path: object, error: Exception) -> _Library:
    """Raises the loader's error, unless the library is there and needs one of CANN's or torch_npu's."""
    found = _NOT_FOUND.match(str(error))
    if not found or found[1] == str(path) or not _OF_THE_NPU.fullmatch(found[1]):
        raise error
    return _unloaded.setdefault(str(path), _Library(str(path), found[1]))


def _defer_extensions(kind: Any) -> None:
    create = kind.create_module

    def create_module(loader: object, spec: ModuleSpec) -> Any:
        try:
            return create(loader, spec)
        except ImportError as error:
            made = ModuleType(spec.name)
            vars(made)["__getattr__"] = functools.cache(_deferred(spec.origin, error).member)
            return made

    kind.create_module = create_module


def _defer_shared_objects(kind: Any) -> None:
    load, look_up = kind.__init__, kind.__getitem__

    def init(self: Any, name: object, *args: object, **options: object) -> None:
        try:
            load(self, name, *args, **options)
        except OSError as error:
            vars(self).update(_unloaded=_deferred(name, error), _name=name, _handle=0)

    def get_item(self: Any, name: str) -> Any:
        return self._unloaded.member(name) if "_unloaded" in vars(self) else look_up(self, name)

    kind.__init__, kind.__getitem__ = init, get_item


def _define_on_demand(namespace: Any, library: Any) -> None:
    """A file does not say which namespace a schema belongs to, so that is taken from the first use."""
    look_up = namespace.__getattr__
    define, impl, register_fake = library.define, library.impl, library._register_fake

    def get_operator(self: Any, name: str) -> Any:
        try:
            return look_up(self, name)
        except AttributeError:
            if not _define(self.name, name, define):
                raise
        return getattr(self, name)

    @functools.wraps(define)
    def define_own(self: Any, schema: str, *args: object, **options: object) -> Any:
        key = self.ns, _packet(schema)
        if ours := _defined.get(key):
            ours._destroy()  # type: ignore[no-untyped-call]
        _defined[key] = None
        return define(self, schema, *args, **options)

    def demand(owner: Any, op_name: object) -> None:
        if _unloaded and isinstance(op_name, str):
            hasattr(getattr(torch.ops, owner.ns), _packet(op_name))

    @functools.wraps(impl)
    def with_kernel(self: Any, op_name: object, *args: object, **options: object) -> None:
        demand(self, op_name)
        impl(self, op_name, *args, **options)

    def with_fake(self: Any, op_name: str, fn: object, _stacklevel: int = 1, **options: object) -> None:
        demand(self, op_name)
        register_fake(self, op_name, fn, _stacklevel + 1, **options)

    namespace.__getattr__ = get_operator
    library.define, library.impl, library._register_fake = define_own, with_kernel, with_fake


def _define(namespace: str, name: str, define: Callable[..., str]) -> bool:
    if (namespace, name) in _defined or namespace in _OF_TORCH or name.startswith("__"):
        return False
    for library in _unloaded.values():
        if schemas := library.schemas(namespace, name):
            ours = _defined[namespace, name] = torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
            fail = library.member(f"torch.ops.{namespace}.{name}")
            for overload, schema in {one.partition("(")[0].strip(): one for one in schemas}.items():
                define(ours, schema)
                # Under this key it gives way to a kernel or a fake that the program registers.
                ours.impl(overload, fail, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
            if schemas == [name + _UNKNOWN]:  # torch would refuse every argument.
                getattr(getattr(torch.ops, namespace), name)._op = fail
            return True
    return False


def _packet(schema: str) -> str:
    return re.split(r"[\s.(]", schema.strip())[0].rpartition("::")[2]


def _is_schema(text: str) -> bool:
    try:
        torch._C.parse_schema(text)
    except Exception:
        return False
    return True
