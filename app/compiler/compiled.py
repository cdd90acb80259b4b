"""What the compiler made of one kernel."""

import hashlib
import math
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import HostError
from ..core.integers import cdiv
from ..core.paths import cache_folder
from ..core.results import Rejection, Verdict
from ..operators.source import KernelSource
from . import hivm

_OVERFLOW = re.compile(r"ub overflow, requires (\d+) bits while (\d+) bits available")
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded")
_UNKNOWN_CHIP = re.compile(r"--target option: Cannot find option named '([^']*)'")
_NOISE = re.compile(
    r"hivmc.*version|^\s*#?\d+\s+(0x|\S+\s+0x)|^PLEASE submit|^Stack dump|Program arguments:"
    r"|^\[save-temps\]|--enable-preload=true overrides"
)
_CRASH = re.compile(r"^(PLEASE submit a bug report|Stack dump)", re.M)
_ASSERTION = re.compile(r"^\S+: \S*/([^/\s]+:\d+): .*: (Assertion .*)$", re.M)
_MESSAGE_CHARACTERS = 1500
RETRY = "overflow detected; automatically"


@dataclass(frozen=True)
class Compiled:
    verdict: Verdict
    linalg: str = ""
    """The input of Huawei's compiler."""
    hivm: str = ""
    """Its output after memory planning, where it was saved."""
    readable: bool = False
    """Whether the work in that output can be counted, as an estimate needs."""
    merged: Sequence[int] = (1, 1, 1)
    """How many programs of each axis the compiler has made into one."""
    most_programs: int | None = None
    """Set where it has given them a loop over the first axis, which is then cut to keep to this number."""
    folded_onto: int | None = None
    """The number of cores, if the code loops over all programs and is started once on each."""
    scalar_loop_lines: Sequence[str] = ()
    """For `source_lines.location_of`."""
    overflows: Mapping[str, int] = field(default_factory=dict)
    """The UB bytes that it needs under each judged release of CANN whose compiler refuses it for that."""
    retried: bool = False
    """Whether its first plan overflowed, so that the compiler tried again with fewer buffers."""
    ignored_options: Sequence[str] = ()
    """Launch options of another release of triton-ascend, without which it was compiled."""
    crashed: bool = False
    """Whether the rejection is a crash of one of Huawei's tools, and so no known fault of the kernel."""

    def axes(self, asked: Sequence[int]) -> list[int]:
        """The grid that the code sees."""
        first, second, third = map(cdiv, asked, self.merged)
        if self.most_programs:
            first = min(first, max(self.most_programs // (second * third), 1))
        return [first, second, third]

    def blocks(self, asked: Sequence[int]) -> int:
        """How many times the device starts the code."""
        programs = math.prod(self.axes(asked))
        return min(programs, self.folded_onto or programs)


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def accepted(linalg: str, code: str) -> Compiled:
    module = hivm.parse(code)
    verdict = Verdict(None, module.ub_bytes, module.double_buffered, module.scalar_fallback, digest(code))
    return Compiled(verdict, linalg, code, module.readable)


def ensure_disk_had_room(message: str) -> None:
    """A full disk is no config's fault, and whatever the compiler did write may be cut short."""
    if found := _NO_ROOM.search(message):
        raise HostError(
            f"the compiler cannot write its files: {found[0]}. Make room in {tempfile.gettempdir()} (TMPDIR) "
            f"and {cache_folder()} (TILETUNE_CACHE_DIR)"
        )


def failed(error: BaseException, source: KernelSource | None = None) -> Compiled:
    """The verdict in an error from Triton. Raises `HostError` where the config is not to blame."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    # Triton wraps an error once per stage or inlined function, and the innermost says what is wrong.
    for one in chain:
        if isinstance(one, subprocess.CalledProcessError):
            streams = (text for text in (one.stdout, one.stderr) if text)
            output = (text if isinstance(text, str) else text.decode(errors="replace") for text in streams)
            command = [one.cmd] if isinstance(one.cmd, str) else one.cmd
            result = refused("\n".join(output) or str(error), status=one.returncode)
            return blamed_on(Path(command[0]).name, result) if command else result
        if isinstance(one, OSError):
            ensure_disk_had_room(str(one))
            raise HostError(f"the compiler cannot run: {one}. `tiletune doctor` checks its tools") from error
    place = source and source.place_of(error)
    while error.__cause__ is not None:
        error = error.__cause__
    return refused(f"{type(error).__name__}: {error}" + (f"\nThe statement is at {place}." if place else ""))


def with_printed_reason(compiled: Compiled, output: Callable[[], str]) -> Compiled:
    """Triton's passes print why they fail, before a copy of the code, and raise only that they did."""
    rejection = compiled.verdict.rejection
    if rejection is None or "PassManager::run failed" not in rejection.detail:
        return compiled
    reasons = re.findall(r"^.*: error: (?!Failures have been detected).*", output(), re.M)
    return refused("\n".join(["a pass of Triton failed", *reasons[-1:]]))


def refused(message: str, linalg: str = "", status: int = 1) -> Compiled:
    """The verdict in what a compiler printed, before it exited with `status`."""
    ensure_disk_had_room(message)
    if chip := _UNKNOWN_CHIP.search(message):
        raise HostError(
            f"this release of bishengir-compile does not know the chip {chip[1]}. Upgrade CANN, or without "
            "a device ascendnpu-ir: a 950 needs 1.1.0 or later"
        )
    if overflows := _OVERFLOW.findall(message):
        # Release 1.2.0 retries with less buffering, so the last figure is the least that would do.
        needed, available = (int(bits) // 8 for bits in overflows[-1])
        verdict = Verdict(Rejection("ub_overflow", overflow_detail(needed, available)), ub_bytes=needed)
        return Compiled(verdict, linalg, retried=RETRY in message)
    if tool := re.search(r"Cannot find (hivmc|bisheng|ld\.lld)\b", message):
        raise HostError(f"the compiler cannot run: it finds no {tool[1]}, a last stage that ships with CANN")
    shortened = _ASSERTION.sub(r"\1: \2", message)
    lines = [line for line in shortened.strip().splitlines() if not _NOISE.search(line)]
    if status < 0:
        lines.append(f"the compiler crashed, with signal {-status}")
    detail = "\n".join(lines)[-_MESSAGE_CHARACTERS:] or "the compiler gave no output"
    crashed = status < 0 or bool(_CRASH.search(message))
    return Compiled(Verdict(Rejection("compile_error", detail)), linalg, crashed=crashed)


def overflow_detail(needed: int, available: int) -> str:
    return f"needs {needed} bytes of the Unified Buffer (UB), which holds {available}"


def blamed_on(tool: str, compiled: Compiled) -> Compiled:
    """If that was a crash, with the tool's name and what to try."""
    if not compiled.crashed or compiled.verdict.rejection is None:
        return compiled
    printed = compiled.verdict.rejection.detail
    role = "the compiler" if tool.startswith("bishengir") else "the front end of Triton"
    advice = (
        "It fails on two stores or loads that interleave with stride 2: give each a tensor of its own, or "
        "try triton-ascend 3.6"
        if "InterleaveOptimization" in printed
        else "Try other tile sizes, another way to write the loads and stores, or another release"
    )
    detail = f"{tool}, {role}, crashed. That is a bug in the tool, and the kernel may be right.\n{advice}."
    return replace(compiled, verdict=Verdict(Rejection("compile_error", f"{detail}\n{printed}")))


def died(epitaph: str) -> Compiled:
    """The verdict on a launch whose compile ended its process, in which some of Triton's passes run."""
    ending, _, printed = epitaph.partition(".")
    number = ending.rpartition("signal ")[2]
    if number.isdecimal() and int(number) in (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV):
        last_words = "\n".join(_CRASH.split(printed)[0].strip().splitlines()[-1:])
        return blamed_on("libtriton", refused(last_words, status=-int(number)))
    ensure_disk_had_room(epitaph)
    return Compiled(Verdict(Rejection("compile_error", epitaph)))
