"""The `sitecustomize` of a program under `--run`. It is copied to a folder at the front of PYTHONPATH.

Every Python process of the program runs it, so it imports little until torch or Triton is imported.
"""

from __future__ import annotations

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


class _Watcher:
    """An import hook that acts when the import of a framework has finished."""

    def __init__(self, site: str, settings: str) -> None:
        self._site, self._settings = site, settings
        self._package, self._chip, self._hook, self._folder, self._interpret = settings.split("\n")
        self._importing: list[str] = []
        self._finding: set[str] = set()
        self._has_device = self._has_hook = False
        self._recordings: list[object] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        waits = not self._has_hook and (name in _FRAMEWORKS or name.partition(".")[0] == "tiletune")
        if not (waits or name == "subprocess") or name in self._finding:
            return None
        from importlib import util

        if name == "torch_npu" and self._chip:
            return util.spec_from_loader(name, self)  # type: ignore[arg-type]
        self._finding.add(name)
        try:
            spec = util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is None and name == "tiletune":
            # The program has an environment of its own.
            spec = util.spec_from_file_location(name, f"{self._package}/__init__.py")
        if spec is not None and hasattr(spec.loader, "path"):
            vars(spec.loader)["exec_module"] = self._watched(name, spec.loader.exec_module)  # type: ignore[union-attr]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Of `torch_npu`, which the stand-in then replaces."""
        __import__("torch")

    def _watched(self, name: str, execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
        def run(module: ModuleType) -> None:
            if name == "subprocess":
                execute(module)
                self.follow_children(module)
                return
            if name in _FRAMEWORKS and self._chip:
                os.environ.update(TRITON_INTERPRET="1", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
            self._importing.append(name)
            try:
                execute(module)
            finally:
                self._importing.remove(name)
            self._act()

        return run

    def _act(self) -> None:
        if not any(name in sys.modules for name in _FRAMEWORKS[:2]) or set(self._importing) & set(
            _FRAMEWORKS
        ):
            return
        from importlib import import_module, util
        from pathlib import Path

        if not self._has_device and util.find_spec("triton") is None:
            # Such a process launches nothing.
            self._has_device = self._has_hook = True
        if not self._has_device:
            self._has_device = True
            self._importing.append("the stand-in")
            try:
                import_module("torch")
                if self._chip:
                    import_module("tiletune.standin").install(self._chip)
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
    is_first = not any(hasattr(finder, "follow_children") for finder in sys.meta_path)
    if (settings := os.environ.get(SETTINGS)) and is_first and sys.version_info >= _OLDEST_PYTHON:
        watcher = _Watcher(site, settings)
        sys.meta_path.insert(0, watcher)
        if "subprocess" in sys.modules:
            watcher.follow_children(sys.modules["subprocess"])
        watcher._act()
    if site in sys.path:
        sys.path.remove(site)
        try:
            _run_the_programs_own(site)
        finally:
            sys.path.insert(0, site)


if __name__ == "sitecustomize":
    _start()
