"""What the names of a module stand for, read from its file so that nothing is imported."""

import ast
import builtins
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

# The toolchain is part of the target, and the others hold no kernels.
_NOT_READ = frozenset({"triton", "torch", "torch_npu", "numpy", *sys.stdlib_module_names})
_ENVIRONMENT = ("tiletune.", "tbe.", "acl.", "packaging.", "transformers.utils.")
"""Launchers ask these about the chip and the installed packages. Their state tells no two calls apart."""
_STAR = "*"

Binding = ast.stmt | tuple[str, ...]
"""A statement, or an import: a module, and the name that is taken from it, if any."""


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    changed_at: int

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.path.read_bytes())

    @cached_property
    def names(self) -> dict[str, list[Binding]]:
        """A name that is bound under `if` or `try`, or as in `f = wrap(f)`, keeps every alternative."""
        found: dict[str, list[Binding]] = {}
        for statement in self.tree.body:
            for name, binding in self._bound_by(statement):
                is_final = binding is statement and not _wraps(statement, name)
                found[name] = [binding] if is_final else [*found.get(name, ()), binding]
        return found

    def imported_by(self, node: ast.AST) -> Iterator[tuple[str, Binding]]:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, (alias.name,)) if alias.asname else (top, (top,))
        elif isinstance(node, ast.ImportFrom):
            package = self.name if self.path.name == "__init__.py" else self.name.rpartition(".")[0]
            with suppress(ImportError):  # A relative import that the module's own would fail on too.
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    yield alias.asname or alias.name, (origin, alias.name)

    def _bound_by(self, node: ast.AST) -> Iterator[tuple[str, Binding]]:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for name in (one for target in targets for one in ast.walk(target) if isinstance(one, ast.Name)):
                if isinstance(name.ctx, ast.Store):
                    yield name.id, node
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            for child in ast.iter_child_nodes(node):
                yield from self._bound_by(child)
        else:
            yield from self.imported_by(node)


Definition = tuple[Module, ast.stmt]


def is_library(module: str) -> bool:
    """Whether it holds nothing of a user's."""
    return module.partition(".")[0] in _NOT_READ or f"{module}.".startswith(_ENVIRONMENT)


def module_at(name: str, path: Path) -> Module:
    return _module(name, path, path.stat().st_mtime_ns)


_module = lru_cache(1024)(Module)


def find_module(name: str) -> Module | None:
    path = _source_path(name)
    return module_at(name, path) if path else None


def definitions(module: Module, path: tuple[str, ...], seen: set[object] | None = None) -> list[Definition]:
    """What a dotted name means in the module, through any imports."""
    seen = set() if seen is None else seen
    if not path or (module, path) in seen:
        return []
    seen.add((module, path))
    found = resolved(module, module.names.get(path[0], ()), path[1:], seen)
    if path[0] not in module.names and not hasattr(builtins, path[0]):
        for binding in module.names.get(_STAR, ()):
            if isinstance(binding, tuple) and (origin := find_module(binding[0])):
                found += definitions(origin, path, seen)
    return found


def resolved(
    module: Module, bindings: Iterable[Binding], attributes: tuple[str, ...], seen: set[object] | None = None
) -> list[Definition]:
    found: list[Definition] = []
    for binding in bindings:
        if isinstance(binding, ast.stmt):
            found.append((module, binding))
            continue
        # A package often has a function and a module of one name, and an import may mean either.
        path = (*binding, *attributes)
        for length in range(1, len(path)):
            if outer := find_module(".".join(path[:length])):
                found += definitions(outer, path[length:], seen)
    return found


def _wraps(statement: ast.stmt, name: str) -> bool:
    read = ast.walk(statement.value) if isinstance(statement, ast.Assign) else ()
    return any(isinstance(node, ast.Name) and node.id == name for node in read)


def _source_path(module: str) -> Path | None:
    top, *rest = module.split(".")
    if top in _NOT_READ or top == "__main__":
        return None
    if loaded := getattr(sys.modules.get(module), "__file__", None):
        return Path(loaded) if loaded.endswith(".py") else None
    try:
        # Only the top-level name is looked up: finding a submodule would import its parents.
        spec = importlib.util.find_spec(top)
    except ValueError:  # A module that was made in memory.
        return None
    if spec is None:
        return None
    bases = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [file for base in bases for file in (base.with_suffix(".py"), base / "__init__.py")]
    candidates = files if rest else [Path(spec.origin or "")]
    return next((file for file in candidates if file.suffix == ".py" and file.is_file()), None)
