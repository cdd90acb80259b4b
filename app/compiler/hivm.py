"""Reads `module.hivm.opt.mlir`: a kernel as loops around calls into the vector library.

A2 and A3 code has structured loops. Code for a 950 has basic blocks, and its arithmetic is in outlined
functions of register instructions. Both become the same tree. Compiler 1.0.0 stops a step earlier, with an
operation where later ones have a library call, and each is read as that call.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .expressions import OPERATIONS, Expression, affine_maps, apply_map

_UB_ALIGNMENT = 32
_VALUE = re.compile(r"%[\w.#-]+")
_STATEMENT = re.compile(r'(?:(%[\w.-]+)(?::\d+)?(?:, %[\w.:-]+)* = )?"?([\w.]+)"?(.*)')
_MEMREF = re.compile(r"memref<((?:[\d?]+x)*)[a-z]+(\d+)(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>")
_SCALAR_ACCESS = re.compile(r"memref\.(?:load|store)")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_COPIES = ("index_cast", "index_castui", "extsi", "extui", "trunci", "sext", "zext", "trunc", "cast")
_VIEWS = ("collapse_shape", "expand_shape", "unrealized_conversion_cast", "memory_space_cast", *_COPIES)
_CALL_OF = {
    "load": "load_gm_to_ubuf",
    "store": "store_ubuf_to_gm",
    **{name: name for name in ("copy", "nd2nz", "fixpipe", "mmadL1")},
}


@dataclass(frozen=True)
class Buffer:
    extents: tuple[Expression, ...]
    element_bytes: float
    in_ub: bool
    tile: tuple[Expression, ...] | None = None
    """For the part of a tile that a mask leaves, the extents of the whole."""


@dataclass
class Call:
    name: str
    buffers: list[Buffer]


@dataclass
class ScalarAccess:
    in_ub: bool


@dataclass
class RegisterInstruction:
    pass


@dataclass
class Branch:
    condition: Expression
    body: list["Node"] = field(default_factory=list)


@dataclass
class Loop:
    variable: str
    start: Expression
    stop: Expression
    step: Expression = None
    body: list["Node"] = field(default_factory=list)
    operations: set[str] = field(default_factory=set)
    """Of the scalar statements in it, and "i64" if it reads or writes such elements."""
    locations: str = ""
    """In a debug build, those of its scalar accesses and its own."""

    @property
    def is_scalar(self) -> bool:
        """Whether it goes through a tensor one element at a time, calling nothing that is vectorised."""
        kinds = {type(node) for node in walk(self.body)}
        return ScalarAccess in kinds and not kinds & {Call, RegisterInstruction}


Node = Call | ScalarAccess | RegisterInstruction | Branch | Loop


@dataclass
class Function:
    arguments: list[str]
    """Those that the launch gives, in order, and then the three extents of the grid."""
    is_entry: bool
    body: list[Node] = field(default_factory=list)


@dataclass
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    ub_bytes: int = 0
    double_buffered: bool = False
    unknown_work: bool = False
    """Whether it moves or computes data in a form whose cost is not known here."""

    @property
    def readable(self) -> bool:
        entries = (function for function in self.functions.values() if function.is_entry)
        has_work = any(isinstance(node, Call | ScalarAccess) for one in entries for node in walk(one.body))
        return has_work and not self.unknown_work

    @property
    def scalar_loops(self) -> list[Loop]:
        nodes = (node for function in self.functions.values() for node in walk(function.body))
        return [node for node in nodes if isinstance(node, Loop) and node.is_scalar]

    @property
    def scalar_fallback(self) -> bool:
        return bool(self.scalar_loops)


def walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, Loop | Branch):
            yield from walk(node.body)


def parse(text: str) -> Module:
    """Lines that it does not know are skipped, and values that it cannot follow are None."""
    reader = _Reader(text)
    for line in text.splitlines():
        reader.read(line.strip())
    return reader.module


class _Reader:
    def __init__(self, text: str) -> None:
        self.module = Module()
        self._maps = affine_maps(text)
        self._begin(Function([], False))

    def _begin(self, function: Function) -> None:
        self._values: dict[str, Expression] = {name: name for name in function.arguments}
        self._buffers: dict[str, Buffer] = {}
        self._counters: set[str] = set()
        # Each open body, with its node and the block label that ends it (None for a closing brace).
        self._open: list[tuple[list[Node], Node | None, str | None]] = [(function.body, None, None)]
        self._entry_values: list[str] = []
        self._header: tuple[str, str, Expression] | None = None
        self._loops: dict[str, Loop] = {}

    def read(self, line: str) -> None:
        if not line.endswith("{"):
            line, _, location = line.partition(" loc(")
            loop = self._innermost_loop()
            if loop and location and (line.startswith("}") or _SCALAR_ACCESS.search(line)):
                loop.locations += f" {location}"
        if line.startswith("func.func"):
            self._function(line)
        elif line.startswith("^"):
            self._label(line)
        elif line.startswith("}"):
            node = self._open.pop()[1] if len(self._open) > 1 else None
            if line.endswith("{"):
                condition = ("eq", node.condition, 0) if isinstance(node, Branch) else None
                self._enter(Branch(condition))
        elif match := _STATEMENT.fullmatch(line):
            result, operation, rest = match.groups()
            depth = len(self._open)
            self._statement(result, operation, rest)
            if line.endswith("{") and len(self._open) == depth:
                self._enter(Branch(1))

    def _function(self, line: str) -> None:
        name = re.search(r"@(\w+)", line)
        if name and line.endswith("{"):
            declared = re.split(r"(?=%arg\d+:)", line.partition(" attributes ")[0])[1:]
            arguments = [item.partition(":")[0] for item in declared if "hacc.arg_type" not in item]
            self._begin(self.module.functions.setdefault(name[1], Function(arguments, "hacc.entry" in line)))

    def _innermost_loop(self) -> Loop | None:
        return next((node for _, node, _ in reversed(self._open) if isinstance(node, Loop)), None)

    def _enter(self, node: Loop | Branch, until: str | None = None) -> None:
        self._open[-1][0].append(node)
        self._open.append((node.body, node, until))

    def _label(self, line: str) -> None:
        label = re.split(r"[(:]", line)[0]
        while self._open[-1][2] == label:
            self._open.pop()
        variables = _VALUE.findall(line)
        self._header = None
        if variables and self._entry_values:
            self._header = label, variables[0], self._values.get(self._entry_values[0])
            self._values[variables[0]] = variables[0]

    def _statement(self, result: str | None, operation: str, rest: str) -> None:
        names = _VALUE.findall(rest)
        operands = [self._values.get(name) for name in names]
        body = self._open[-1][0]
        if loop := self._innermost_loop():
            loop.operations.add(operation.rpartition(".")[2])
        if operation == "scf.for" and len(names) >= 4:
            self._values[names[0]] = names[0]
            self._enter(Loop(names[0], operands[1], operands[2], operands[3]))
        elif operation == "scf.if" and operands:
            self._enter(Branch(operands[0]))
        elif operation in ("cf.br", "cf.cond_br"):
            self._jump(re.findall(r"\^\w+", rest), names, operands)
        elif operation in ("call", "func.call"):
            body.append(self._call(rest.strip(" @").partition("(")[0], names))
        elif operation.startswith("hivm.hir.") and "outs(" in rest:
            name = operation.removeprefix("hivm.hir.")
            self.module.unknown_work |= name not in _CALL_OF and not name.startswith("v")
            body.append(self._call(_CALL_OF.get(name, name), names))
        elif operation.startswith(("vector.", "linalg.", "ave.")):
            # As from compiler 1.1.0 for a 950, which has yet to choose the register instructions.
            self.module.unknown_work = True
            body.append(RegisterInstruction())
        elif _SCALAR_ACCESS.fullmatch(operation):
            if not self._counters.intersection(names):
                body.append(ScalarAccess("address_space<gm>" not in rest))
                if loop and "xi64" in rest:
                    loop.operations.add("i64")
        elif ".intr.hivm.v" in operation:
            body.append(RegisterInstruction())
        if result:
            kind = operation.rpartition(".")[2]
            self._values[result] = self._value(kind, rest, operands)
            self._define_buffer(result, kind, rest, names)

    def _call(self, function: str, names: list[str]) -> Call:
        return Call(function, [self._buffers[name] for name in names if name in self._buffers])

    def _jump(self, labels: list[str], names: list[str], operands: list[Expression]) -> None:
        header, self._header, self._entry_values = self._header, None, names
        first = operands[0] if operands else None
        if len(labels) == 1 and labels[0] in self._loops and isinstance(first, tuple):
            self._loops[labels[0]].step = first[-1]
        elif len(labels) == 2 and header and isinstance(first, tuple) and first[:2] == ("slt", header[1]):
            self._loops[header[0]] = Loop(header[1], header[2], first[-1])
            self._enter(self._loops[header[0]], until=labels[1])
        elif len(labels) == 2:
            self._enter(Branch(first), until=labels[1])

    def _value(self, kind: str, rest: str, operands: list[Expression]) -> Expression:
        if kind == "constant":
            number = re.match(r"[ (](-?\d{1,20}) :", rest)
            return int(number[1]) if number else None
        if kind == "get_block_idx":
            # It counts over the whole grid. The code divides it by the grid's extents for each axis's id.
            return "program"
        if kind in _VIEWS and operands:
            return operands[0]
        if kind in ("cmpi", "icmp"):
            kind = re.sub(r"\W.*", "", rest.strip(' "'))
        if mapped := re.match(r" (#map\d*)", rest):
            return apply_map(self._maps.get(mapped[1]), kind, operands)
        return (kind, *operands) if kind in OPERATIONS and len(operands) == 2 else None

    def _define_buffer(self, result: str, kind: str, rest: str, names: list[str]) -> None:
        self._buffers.pop(result, None)
        # Code for a 950 may choose between buffers by their raw pointers, in which 6 stands for the UB.
        if "multi_buffer_counter" in rest or (kind == "select" and "struct<(ptr<6>" in rest):
            self.module.double_buffered = True
        if "multi_buffer_counter" in rest or (kind == "alloca" and "address_space" not in rest):
            self._counters.add(result)
        types = list(_MEMREF.finditer(rest))
        if not types:
            return
        dimensions, bits = types[-1].groups()
        extents: tuple[Expression, ...] = tuple(self._extent(item) for item in dimensions.split("x")[:-1])
        in_ub = "address_space<ub>" in types[-1][0]
        viewed = self._buffers.get(names[0]) if names else None
        tile = viewed.tile if viewed and kind in _VIEWS else None
        if kind in ("subview", "reinterpret_cast") and len(lists := _BRACKETS.findall(rest)) > 1:
            sizes = [self._extent(item.strip()) for item in lists[1].split(",")]
            # A view may drop axes of one element.
            while len(sizes) > len(extents) and sizes[-1] == 1:
                sizes.pop()
            extents = tuple(sizes)
            # A view at an offset is one piece of a tile that is filled piece by piece.
            if viewed and kind == "subview" and not lists[0].strip("0, "):
                tile = viewed.tile or viewed.extents
        elif kind in _VIEWS and None in extents and viewed:
            extents = viewed.extents
        self._buffers[result] = Buffer(extents, int(bits) / 8, in_ub, tile)
        if kind == "select" and in_ub:
            self.module.double_buffered = True
        if kind == "pointer_cast" and in_ub and names:
            self._reserve(self._values.get(names[0]), self._buffers[result])

    def _extent(self, text: str) -> Expression:
        return int(text) if text.isdecimal() and len(text) < 20 else self._values.get(text)

    def _reserve(self, offset: Expression, buffer: Buffer) -> None:
        sizes = [extent for extent in buffer.extents if isinstance(extent, int)]
        if isinstance(offset, int) and len(sizes) == len(buffer.extents):
            blocks = math.ceil(math.prod(sizes) * buffer.element_bytes / _UB_ALIGNMENT)
            self.module.ub_bytes = max(self.module.ub_bytes, offset + blocks * _UB_ALIGNMENT)
