"""Which statement of a kernel each scalar loop came from.

Lines reach the compiled code only in a debug build, whose binary and hash differ from those that run. So a
kernel with a scalar loop is compiled a second time, for the lines alone.
"""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from unittest.mock import patch

from ..operators.request import KernelRequest
from . import hivm
from .compiled import Compiled

_ALIAS = re.compile(r"^(#loc\d*) = (.*)$", re.M)
_PLACE_OR_ALIAS = re.compile(r'"([^"]*)":(\d+):\d+|(#loc\d*)')
_SLOW_COMPILE_SECONDS = 20
"""Two compiles that take longer could pass the time limit that one keeps."""


def compile_with_lines(compile_one: Callable[[KernelRequest], Compiled], request: KernelRequest) -> Compiled:
    started = time.monotonic()
    compiled = compile_one(request)
    if compiled.verdict.scalar_fallback and time.monotonic() - started < _SLOW_COMPILE_SECONDS:
        # The verdict stands, whatever the debug build does.
        with (
            contextlib.suppress(Exception),
            tempfile.TemporaryDirectory(prefix="tiletune-lines-") as cache,
            patch.dict(os.environ, TRITON_DISABLE_LINE_INFO="0", TRITON_CACHE_DIR=cache),
        ):
            return replace(compiled, scalar_loop_lines=_lines(compile_one(request).hivm, request))
    return compiled


def location_of(loop: int, compiled: Compiled, request: KernelRequest) -> str | None:
    """`file:line` of the scalar loop with that index in `Module.scalar_loops`."""
    if loop >= len(compiled.scalar_loop_lines) or not compiled.scalar_loop_lines[loop]:
        return None
    file, _, line = compiled.scalar_loop_lines[loop].rpartition(":")
    return f"{request.functions[int(file)][0] if file.isdecimal() else file}:{line}"


def _lines(code: str, request: KernelRequest) -> list[str]:
    """A recorded kernel's file is given by its index, since copies in other folders share a cached result."""
    aliases, files = dict(_ALIAS.findall(code)), [file for file, _ in request.functions]

    def innermost(loop: hivm.Loop) -> str:
        for file, line in _places(loop.locations, aliases):
            if file in files:
                return f"{files.index(file)}:{line}"
            if not request.source and "/triton/" not in file:
                return f"{file}:{line}"
        return ""

    return [innermost(loop) for loop in hivm.parse(code).scalar_loops]


def _places(location: str, aliases: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """A callee's place comes before its caller's."""
    for file, line, alias in _PLACE_OR_ALIAS.findall(location):
        yield from _places(aliases.get(alias, ""), aliases) if alias else [(file, line)]
