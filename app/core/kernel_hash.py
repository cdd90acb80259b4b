"""The hash of one operator's kernel source, read from the files so that nothing imports Triton."""

import ast
import copy
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .catalogue import find_spec
from .catalogue.spec import Code
from .errors import HostError
from .source_names import Binding, Definition, Module, definitions, find_module, module_at, resolved

_KEY_VERSION = "key 2"


def kernel_hash(op: str) -> str:
    """Covers each `triton.jit` function that the operator can reach, in any package, and the constants that
    they read. For a decorated function it covers the Python on the way to them too.

    Comments, docstrings, layout and other operators' kernels do not count.
    """
    return hash_of(find_spec(op).code)


def hashed_kernels(code: Code) -> set[str]:
    """The names of the kernels that the hash covers. One that is looked up at run time is not among them."""
    nodes = (node for _, statement, _ in _reach(_roots(code)) for node in ast.walk(statement))
    return {node.name for node in nodes if isinstance(node, ast.FunctionDef)}


@cache
def hash_of(code: Code) -> str:
    if code.known_hash:
        return code.known_hash
    parts = {
        _canonical(statement)
        for module, statement, in_kernel in _reach(_roots(code))
        if in_kernel or (code.with_python and module.name.partition(".")[0] != "tiletune")
    }
    if not parts:
        raise HostError(f"no triton.jit function can be reached from {code.module}:{code.qualified_name}")
    # A user's champion was checked under one version of the key of a call.
    parts |= {_KEY_VERSION} if code.with_python else set()
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:16]


def _roots(code: Code) -> list[Definition]:
    if code.file is None:
        found = find_module(code.module)
        return definitions(found, (code.qualified_name,)) if found else []
    try:
        module = module_at(code.module, Path(code.file))
    except OSError as error:
        raise HostError(f"the source of {code.qualified_name} cannot be read: {error}") from error
    # A nested function may use anything of the one around it.
    outermost = code.qualified_name.partition(".")[0]
    roots = [
        (module, _without_decorators(node, "tunable", "autotune"))
        for node in ast.walk(module.tree)
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == outermost
    ]
    if not roots:
        raise HostError(f"{code.file} has no `def {outermost}`, so its source cannot be hashed")
    return roots


def _without_decorators(node: ast.FunctionDef | ast.ClassDef, *endings: str) -> ast.stmt:
    """More choices, or another tolerance, leave a champion as good as it was."""
    bare = copy.copy(node)
    bare.decorator_list = [one for one in node.decorator_list if not _calls(one, *endings)]
    return bare


def _reach(roots: list[Definition]) -> Iterator[tuple[Module, ast.stmt, bool]]:
    """Each statement that the roots name, however indirectly, and whether it is part of a kernel."""
    waiting = [(module, statement, False) for module, statement in roots]
    seen: set[tuple[ast.stmt, bool]] = set()
    while waiting:
        module, statement, in_kernel = waiting.pop()
        in_kernel = in_kernel or _is_kernel(statement)
        is_our_plumbing = module.name.startswith("tiletune.") and not module.name.startswith(
            "tiletune.kernels"
        )
        if (statement, in_kernel) not in seen and not is_our_plumbing:
            seen.add((statement, in_kernel))
            yield module, statement, in_kernel
            waiting += [(*found, in_kernel) for found in _named_by(module, statement)]


def _named_by(module: Module, statement: ast.stmt) -> Iterator[Definition]:
    nodes = list(ast.walk(statement))
    imported: dict[str, list[Binding]] = {}
    for name, binding in (pair for node in nodes for pair in module.imported_by(node)):
        imported.setdefault(name, []).append(binding)
    local = _locals(statement)
    for first, *attributes in dict.fromkeys(filter(None, map(_dotted, nodes))):
        if first in imported:
            yield from resolved(module, imported[first], tuple(attributes))
        elif first not in local:
            yield from definitions(module, (first, *attributes))


def _locals(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.FunctionDef):
        return set()
    nodes = list(ast.walk(statement))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    # As in `BT=BT`, a default is read outside the function.
    defaults = filter(None, (*statement.args.defaults, *statement.args.kw_defaults))
    outer = {node.id for default in defaults for node in ast.walk(default) if isinstance(node, ast.Name)}
    return names - outer - {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _dotted(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (outer := _dotted(node.value)):
        return (*outer, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _is_kernel(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef):
        return any(_calls(decorator, "jit") for decorator in node.decorator_list)
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and _calls(node.value, "jit")


def _calls(node: ast.expr, *endings: str) -> bool:
    return ast.unparse(node).partition("(")[0].endswith(endings)


def _canonical(node: object) -> str:
    """Like `ast.dump`, whose own text changes between Python versions."""
    if isinstance(node, ast.FunctionDef):
        # A launcher keeps its champions when it gets our decorator, and so do its callers and its class.
        node = _without_decorators(node, "tunable")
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
