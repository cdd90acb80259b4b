"""The `sitecustomize` of a program under `--run`. It is copied to a folder at the front of PYTHONPATH.

Every Python process of the program runs it, so it imports little until torch or Triton is imported.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

SETTINGS = "TILETUNE_PROGRAM"
_FRAMEWORKS = ("torch", "triton", "torch_npu")
_OLDEST_PYTHON = (3, 11)
_IMPORTLIB: Any = sys.modules["_frozen_importlib"]


class _Loader:
    """Runs in place of another loader, which is left as it is because it may serve many modules."""

    def __init__(self, loader: Any, execute: Callable[[Any, ModuleType], None]) -> None:
        self._loader, self._execute = loader, execute

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        spec: Any = module.__spec__
        if spec and spec.loader is self:
            module.__loader__ = spec.loader = self._loader
        self._execute(self._loader, module)


class _Watcher:
    """Acts when the import of a framework has finished."""

    def __init__(self, site: str, settings: str) -> None:
        self._site, self._settings = site, settings
        self._package, self._chip, self._hook, self._folder, self._interpret = settings.split("\n")
        self._importing: set[str] = set()
        self._has_device = self._has_hook = False
        self._recordings: list[object] = []
        self._find = _IMPORTLIB._find_spec

    def watch_imports(self) -> None:
        """Around the search of `sys.meta_path`, where another hook could go first or remove ours."""
        for module in filter(None, (_IMPORTLIB, sys.modules.get("importlib.util"))):
            vars(module)["_find_spec"] = self._find_spec
        atexit.register(self._warn_if_missed)

    def _find_spec(self, name: str, path: object, target: object = None) -> Any:
        waits = not self._has_hook and (name in _FRAMEWORKS or name.partition(".")[0] == "tiletune")
        if not (waits or name == "subprocess"):
            return self._find(name, path, target)
        if name == "torch_npu" and self._chip:
            return _IMPORTLIB.ModuleSpec(name, self)
        spec = self._find(name, path, target)
        if spec is None and name == "tiletune":
            # The program has an environment of its own.
            locate = sys.modules["_frozen_importlib_external"].spec_from_file_location
            spec = locate(name, f"{self._package}/__init__.py")
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._execute)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Of `torch_npu`, which the stand-in then replaces."""
        __import__("torch")
        self.act()

    def _execute(self, loader: Any, module: ModuleType) -> None:
        name = module.__name__
        if name == "subprocess":
            loader.exec_module(module)
            self.follow_children(module)
            return
        if name in _FRAMEWORKS and self._chip:
            os.environ.update(TRITON_INTERPRET="1", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
        self._importing.add(name)
        try:
            loader.exec_module(module)
        finally:
            self._importing.discard(name)
        self.act()

    def act(self) -> None:
        if sys.modules.keys().isdisjoint(_FRAMEWORKS[:2]) or not self._importing.isdisjoint(_FRAMEWORKS):
            return
        try:
            self._set_up()
        except Exception as error:
            # The program may take it for a framework that is not installed, and go on.
            self._warn(f"{type(error).__name__}: {error}")
            raise

    def _set_up(self) -> None:
        from importlib import import_module, util
        from pathlib import Path

        if util.find_spec("triton") is None and not self._has_device:
            # Such a process launches nothing.
            self._has_device = self._has_hook = True
            if self._chip:
                self._warn(f"{sys.executable} has no Triton")
        if not self._has_device:
            self._has_device = True
            self._importing.add("the stand-in")
            try:
                import_module("torch")
                if self._chip:
                    import_module("tiletune.launchers.programs.autotuners").install_stand_in(self._chip)
            finally:
                self._importing.remove("the stand-in")
        # The hook imports parts of tiletune, so it waits for any that is half imported.
        if not self._has_hook and not self._importing:
            self._has_hook = True
            if not self._interpret:
                launches = import_module("tiletune.launchers.recording")
                skipping = launches.recording(lambda launch: None, run=False, all_threads=True)
                skipping.__enter__()
                self._recordings.append(skipping)
            module, _, function = self._hook.partition(":")
            getattr(import_module(module), function)(Path(self._folder))

    def _warn_if_missed(self) -> None:
        # A lazy import that was never used has loaded neither.
        if not self._has_device and not sys.modules.keys().isdisjoint(("torch.nn", "triton.runtime")):
            self._warn("it loaded torch or Triton past Python's import system")

    def _warn(self, cause: str) -> None:
        lacks = "has no stand-in device, and its" if self._chip else "is not followed, so its"
        print(
            f"tiletune: warning: process {os.getpid()} {lacks} launches are missed: {cause}", file=sys.stderr
        )

    def follow_children(self, subprocess: ModuleType) -> None:
        """Also those that get an environment or a PYTHONPATH of their own."""
        start = subprocess.Popen.__init__

        def followed(process: object, *args: Any, **options: Any) -> None:
            given = os.environ if options.get("env") is None else options["env"]
            env = dict(given)
            if env.setdefault(SETTINGS, self._settings):
                others = [one for one in str(env.get("PYTHONPATH", "")).split(os.pathsep) if one]
                env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([self._site, *others]))
            if env != given:
                options["env"] = env
            start(process, *args, **options)

        subprocess.Popen.__init__ = followed


def _run_the_programs_own(site: str) -> None:
    from importlib import machinery, util

    spec = machinery.PathFinder.find_spec(__name__, [one for one in sys.path if one != site])
    if spec is not None and spec.loader is not None:
        own = sys.modules[__name__] = util.module_from_spec(spec)
        spec.loader.exec_module(own)


def _start() -> None:
    site = __file__.rpartition(os.sep)[0]
    # With a `--run` inside a `--run`, two copies of this file are on the path.
    is_first = not hasattr(getattr(_IMPORTLIB._find_spec, "__self__", None), "follow_children")
    if (settings := os.environ.get(SETTINGS)) and is_first and sys.version_info >= _OLDEST_PYTHON:
        watcher = _Watcher(site, settings)
        watcher.watch_imports()
        if "subprocess" in sys.modules:
            watcher.follow_children(sys.modules["subprocess"])
        watcher.act()
    if site in sys.path:
        sys.path.remove(site)
        try:
            _run_the_programs_own(site)
        finally:
            sys.path.insert(0, site)


if __name__ == "sitecustomize":
    _start()
