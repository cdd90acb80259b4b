"""The hash of one operator's kernel source, read from the files so that nothing imports Triton."""

import ast
import hashlib
import importlib.util
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .catalogue import find_spec
from .errors import HostError
from .same_code import SAME_CODE


@cache
def kernel_hash(op: str) -> str:
    """Covers each `triton.jit` function that the operator can reach, and the constants that they read.

    Comments, docstrings, layout and other operators' kernels do not count.
    """
    module, _, name = find_spec(op).implementation.partition(":")
    parts = sorted(set(_kernel_parts(module, name, False, set())))
    if not parts:
        raise HostError(f"no triton.jit function can be reached from {module}:{name}")
    source_hash = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
    return SAME_CODE.get(source_hash, source_hash)


def _kernel_parts(module: str, name: str, in_kernel: bool, seen: set[tuple[str, str, bool]]) -> Iterator[str]:
    if (module, name, in_kernel) in seen:
        return
    seen.add((module, name, in_kernel))
    definition = _definitions(module).get(name)
    if definition is None:
        return
    if isinstance(definition, tuple):
        yield from _kernel_parts(*definition, in_kernel, seen)
        return
    in_kernel = in_kernel or _is_kernel(definition)
    if in_kernel:
        yield _canonical(definition)
    for node in ast.walk(definition):
        if isinstance(node, ast.Name):
            yield from _kernel_parts(module, node.id, in_kernel, seen)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            origin = _definitions(module).get(node.value.id)
            if isinstance(origin, tuple):
                yield from _kernel_parts(".".join(origin), node.attr, in_kernel, seen)


def _is_kernel(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and any(
        ast.unparse(decorator).partition("(")[0].endswith("jit") for decorator in node.decorator_list
    )


def _canonical(node: object) -> str:
    """Like `ast.dump`, whose own text changes between Python versions."""
    if isinstance(node, list):
        return ",".join(_canonical(item) for item in node if not _is_docstring(item))
    if isinstance(node, ast.AST):
        fields = (
            f"{name}={_canonical(value)}" for name, value in ast.iter_fields(node) if value not in (None, [])
        )
        return f"{type(node).__name__}({';'.join(fields)})"
    return repr(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def _definitions(module: str) -> dict[str, ast.stmt | tuple[str, str]]:
    """A module's top-level names: each its statement, or the module and name that it was imported from."""
    path = _source_path(module)
    if path is None:
        return {}
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    found: dict[str, ast.stmt | tuple[str, str]] = {}
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            found.update({target.id: node for target in targets if isinstance(target, ast.Name)})
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            if origin.partition(".")[0] in (module.partition(".")[0], "tiletune"):
                found.update({alias.asname or alias.name: (origin, alias.name) for alias in node.names})
    return found


def _source_path(module: str) -> Path | None:
    # Only the top-level name is looked up: finding a submodule would import its parents.
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin else None
    bases = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = (file for base in bases for file in (base.with_suffix(".py"), base / "__init__.py"))
    return next((file for file in files if file.is_file()), None)
