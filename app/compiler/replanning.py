"""What the compilers of CANN 8.5 and 9.0 need of the UB, as far as a later compiler can tell.

They plan memory once, whereas a later one tries again with fewer buffers and forgets its first figure. So
the code of that first attempt is planned again, alone. `benchmarks/cann_agreement.py` measures how often
that gives the real compilers' answers.
"""

import re
import subprocess
from pathlib import Path

from .compiled import RETRY, refused

DUMP_FLAGS = (
    "--mlir-print-ir-before=hivm-plan-memory",
    "--mlir-print-ir-module-scope",
    "--mlir-disable-threading",
)
_DUMP = re.compile(r"^// -----// IR Dump[^\n]*\n(.*?^\}\n)\n*", re.M | re.S)
_TILE = r"memref<[\dx]+x{}, #hivm\.address_space<ub>>"
_SELECT = re.compile(rf"vsel ins\((.*?) : (.*?)\) outs\(\S+ : ({_TILE.format('[a-z]+[0-9]+')})\)")
# Later compilers order int32 by a maximum or a minimum, and then a test for equality.
_ORDERING = re.compile(
    rf"hivm\.hir\.vm(?:ax|in) ins\((%\w+), (%\w+) : ({_TILE.format('i32')}), i32\) outs\((%\w+) .*\n"
    r"(.*memref\.alloc.*\n)?.*vcmp ins\(\4, \1 .*\) outs(.*)"
)
_CONSTANT = re.compile(r"(%[\w-]+) = arith\.constant (.*)")


def first_attempt(output: str) -> str | None:
    """The code whose UB was first planned, in what a compiler printed under `DUMP_FLAGS`."""
    dumps = reversed(_DUMP.findall(output.partition(RETRY)[0]))
    return next((code for code in dumps if re.search(r"memref\.alloc\(.*address_space<ub>", code)), None)


def overflow_of(compiler: Path, code: str) -> int | None:
    """The bytes that the code needs, if that is more than the UB holds."""
    command = [str(compiler.with_name("bishengir-opt")), "--hivm-plan-memory", "--mlir-disable-threading"]
    done = subprocess.run(command, input=code, capture_output=True, text=True, errors="replace")
    return refused(done.stderr).verdict.ub_bytes


def may_grow_under_8_5(linalg: str) -> bool:
    return bool(re.search(r"arith\.(select|cmpi) .*: tensor<", linalg))


def as_under_8_5(code: str, linalg: str) -> str:
    """With the buffers that CANN 8.5 adds. Only its memory is planned, so it need not compute the same.

    That compiler keeps a whole tile of each constant in a `tl.where`, and orders integers as int64.
    """
    selected = _selected_constants(linalg)
    return "".join(_widened(part, selected) for part in re.split(r"(?m)^(?=\s*func\.func)", code))


def _selected_constants(linalg: str) -> set[str]:
    """The compiler's own selects, as in a power, keep their scalars."""
    constants = dict(_CONSTANT.findall(linalg))
    filled = dict(re.findall(r"(%\w+) = linalg\.fill ins\((%[\w-]+) ", linalg))
    choices = re.findall(r"arith\.select %\w+, (%\w+), (%\w+) : tensor", linalg)
    return {constants[filled[one]] for pair in choices for one in pair if filled.get(one) in constants}


def _widened(function: str, selected: set[str]) -> str:
    constants = dict(_CONSTANT.findall(function))
    tiles: dict[tuple[str, str], str] = {}
    head = re.split(r"scf\.for|hir\.vsel|hir\.vcmp", function, maxsplit=1)[0]

    def tile(scalar: str, kind: str) -> str:
        if made := re.search(
            rf"^    hivm.hir.vbrc ins\({scalar} .* outs\((%\w+) : {re.escape(kind)}", head, re.M
        ):
            return made[1]
        return tiles.setdefault((scalar, kind), f"%tile{len(tiles)}")

    def select(found: re.Match[str]) -> str:
        names, kinds = found[1].split(", "), re.split(r", (?=[a-z])(?!offset|strided)", found[2])
        for index, name in enumerate(names):
            if constants.get(name) in selected:
                names[index], kinds[index] = tile(name, found[3]), found[3]
        return found[0].replace(f"{found[1]} : {found[2]}", f"{', '.join(names)} : {', '.join(kinds)}")

    def ordering(found: re.Match[str]) -> str:
        value, bound, kind, _, allocation, result = found.groups("")
        wide, flags, halves = (kind.replace("xi32", element) for element in ("xi64", "xi8", "xf16"))
        new = f"%at{found.start()}"
        return (
            f"{allocation}{new}w = memref.alloc() : {wide}\n"
            f"hivm.hir.vcast ins({value} : {kind}) outs({new}w : {wide})\n"
            f"{new}f = memref.alloc() : {flags}\n"
            f"hivm.hir.vcmp ins({new}w, {tile(bound, wide)} : {wide}, {wide}) outs({new}f : {flags})\n"
            f"{new}h = memref.alloc() : {halves}\n"
            f"hivm.hir.vcast ins({new}f : {flags}) outs({new}h : {halves})\n"
            f"{_filled(f'{new}z', halves)}"
            f"hivm.hir.vcmp ins({new}h, {new}z : {halves}, {halves}) outs{result}"
        )

    body = _ORDERING.sub(ordering, _SELECT.sub(select, function))
    # It moves constant tiles out of every loop.
    return body.replace("{\n", "{\n" + "".join(_filled(name, kind) for (_, kind), name in tiles.items()), 1)


def _filled(name: str, kind: str) -> str:
    element = kind.partition(",")[0].rpartition("x")[2]
    return (
        f"{name}v = arith.constant {'0' if element[0] == 'i' else '0.0'} : {element}\n"
        f"{name} = memref.alloc() : {kind}\n"
        f"hivm.hir.vbrc ins({name}v : {element}) outs({name} : {kind})\n"
    )
