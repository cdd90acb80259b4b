"""Edits of a file at the nodes of its `ast`, which `knobs/sites.py` names. LibCST keeps all else."""

import ast
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from .plan import Unwritable
from .spelling import INDENT, LINE

OWN = "__own__"
"""In a replacement, the expression that is replaced."""

_Point = tuple[int, int]


class Editor:
    def __init__(self, source: bytes) -> None:
        self._source, self.tree = source, ast.parse(source)
        self._lines = importlib.util.decode_source(source).split("\n")
        self.names = {
            name for node in ast.walk(self.tree) for name in map(vars(node).get, _NAMING) if type(name) is str
        }
        """Every identifier of the file."""
        self._edits = _Edits(self._lines)

    def function_at(self, line: int) -> ast.FunctionDef:
        functions = (one for one in ast.walk(self.tree) if isinstance(one, ast.FunctionDef))
        return next(one for one in functions if one.lineno == line)

    def outermost(self, node: ast.stmt) -> ast.stmt:
        return next(one for one in self.tree.body if node in ast.walk(one))

    def replace(self, node: ast.expr, text: str) -> None:
        self._edits.expressions[self._start(node), self._end(node)].append(text)

    def add_keywords(self, call: ast.Call, mapping: str) -> None:
        """They take the place of any that the call unpacks from a dictionary of its own."""
        self._edits.keywords[self._start(call), self._end(call)] = mapping

    def after(self, statement: ast.stmt, lines: Iterable[str]) -> None:
        self._edits.after[self._start(statement)] += lines

    def before(self, statement: ast.stmt, lines: Iterable[str]) -> None:
        """Above its comments too."""
        self._edits.before[self._start(statement)] += lines

    def at_start(self, function: ast.FunctionDef, lines: Iterable[str]) -> None:
        (self.before if ast.get_docstring(function) is None else self.after)(function.body[0], lines)

    def decorate(self, function: ast.FunctionDef, lines: Sequence[str]) -> None:
        """Right above the `def`."""
        self._edits.decorators[self._start(function)] = lines

    def require(self, module: str, user: ast.stmt) -> None:
        """Imports it above that statement of the module, unless the file does."""
        above = self.tree.body[: self.tree.body.index(user)]
        imports = [one for one in above if isinstance(one, ast.Import | ast.ImportFrom)]
        aliases = (alias for one in imports if isinstance(one, ast.Import) for alias in one.names)
        if any(one.name.partition(".")[0] == module and not one.asname for one in aliases):
            return
        line, ordinary = f"import {module}", [one for one in imports if _package(one) != "__future__"]
        if module in sys.stdlib_module_names and ordinary:
            self.before(ordinary[0], [line])
            if _package(ordinary[0]) not in sys.stdlib_module_names:
                self._edits.set_apart.add(self._start(ordinary[0]))
        elif module == "torch" and (triton := [one for one in imports if _package(one) == "triton"]):
            self.before(triton[0], [line])
        elif imports:
            self.after(imports[-1], [line])
        else:
            self._edits.before[self._start(user)].insert(0, line)

    def result(self) -> bytes:
        """Raises `Unwritable`."""
        try:
            module = cst.parse_module(self._source)
        except cst.ParserSyntaxError as error:
            raise Unwritable(f"LibCST cannot read its file: {error.message}") from error
        if module.bytes != self._source:
            raise Unwritable("LibCST cannot keep the layout of its file")
        return MetadataWrapper(module, unsafe_skip_copy=True).visit(self._edits).bytes

    def _start(self, node: ast.expr | ast.stmt) -> _Point:
        return self._point(node.lineno, node.col_offset)

    def _end(self, node: ast.expr) -> _Point:
        return self._point(node.end_lineno or 0, node.end_col_offset or 0)

    def _point(self, line: int, offset: int) -> _Point:
        """`ast` counts bytes, and LibCST characters."""
        return line, len(self._lines[line - 1].encode()[:offset].decode())


_NAMING = ("id", "arg", "name", "asname")


class _Edits(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__()
        self._lines = lines
        self.expressions: dict[tuple[_Point, _Point], list[str]] = defaultdict(list)
        self.keywords: dict[tuple[_Point, _Point], str] = {}
        self.before: dict[_Point, list[str]] = defaultdict(list)
        self.after: dict[_Point, list[str]] = defaultdict(list)
        self.decorators: dict[_Point, Sequence[str]] = {}
        self.set_apart: set[_Point] = set()
        """The statements that get a blank line between them and what is added above."""
        self._elifs: set[cst.CSTNode] = set()

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.If) and isinstance(node.orelse, cst.If):
            self._elifs.add(node.orelse)
        return True

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        original, node = original_node, updated_node
        if isinstance(original, cst.BaseExpression):
            return self._expression(original, node)
        if isinstance(original, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            return self._line(original, node)
        if not isinstance(original, cst.BaseCompoundStatement):
            return node
        start = self._span(original)[0]
        if lines := self.decorators.get(start):
            [sample] = _statements([*lines, "def _(): ..."])
            node = node.with_changes(decorators=[*node.decorators, *sample.decorators])
        around = [*_statements(self.before.get(start)), node, *_statements(self.after.get(start))]
        if len(around) == 1:
            return node
        return cst.Else(cst.IndentedBlock(around)) if original in self._elifs else cst.FlattenSentinel(around)

    def _line(self, original: Any, node: Any) -> Any:
        """Statements that shared a line get one each."""
        starts = [self._span(one)[0] for one in original.body]
        if not any(one in self.before or one in self.after for one in starts):
            return node
        made: list[Any] = []
        for start, small in zip(starts, node.body, strict=True):
            line = cst.SimpleStatementLine([small.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
            if start == starts[0]:
                line = line.with_changes(leading_lines=getattr(node, "leading_lines", ()))
            if start == starts[-1]:
                line = line.with_changes(trailing_whitespace=node.trailing_whitespace)
            added = _statements(self.before.get(start))
            blank = [one for one in line.leading_lines[:1] if added and not one.comment]
            if blank and not added[0].leading_lines:
                added[0] = added[0].with_changes(leading_lines=blank)
                line = line.with_changes(leading_lines=line.leading_lines[1:])
            if start in self.set_apart:
                line = line.with_changes(leading_lines=[cst.EmptyLine(indent=False), *line.leading_lines])
            made += [*added, line, *_statements(self.after.get(start))]
        return (
            cst.IndentedBlock(made)
            if isinstance(node, cst.SimpleStatementSuite)
            else cst.FlattenSentinel(made)
        )

    def _expression(self, original: Any, node: Any) -> Any:
        span = self._span(original)
        if (isinstance(node, cst.Call) and _code(node) != _code(original)) or span in self.keywords:
            node = self._fitted(original, self._with_keywords(original, node, self.keywords.get(span)))
        for text in self.expressions.pop(span, ()):
            node = cst.parse_expression(text).visit(_Filling(node))
        return node

    def _with_keywords(self, original: cst.Call, call: cst.Call, mapping: str | None) -> cst.Call:
        if mapping is None:
            return call
        added, arguments = cst.parse_expression(mapping), list(call.args)
        if unpacked := [at for at, one in enumerate(arguments) if one.star == "**"]:
            own = arguments[unpacked[-1]]
            both = cst.Dict([cst.StarredDictElement(own.value), cst.StarredDictElement(added)])
            arguments[unpacked[-1]] = own.with_changes(value=both)
            return call.with_changes(args=arguments)
        new = cst.Arg(added, star="**")
        if not arguments:
            return call.with_changes(args=[new])
        last = arguments.pop()
        has_comma = isinstance(last.comma, cst.Comma)
        closing: Any = (
            last.comma.whitespace_after if isinstance(last.comma, cst.Comma) else last.whitespace_after_arg
        )
        (first, _), (line, _) = self._span(original)[0], self._span(original.args[-1])[1]
        gap: Any = cst.SimpleWhitespace(" ")
        if line > first:
            margin = cst.SimpleWhitespace(_indent_of(self._lines[self._span(original.args[-1])[0][0] - 1]))
            gap = cst.ParenthesizedWhitespace(last_line=margin)
        if isinstance(closing, cst.ParenthesizedWhitespace) and line > first:
            # A comment stays with its argument.
            gap = gap.with_changes(first_line=closing.first_line)
            closing = closing.with_changes(first_line=cst.TrailingWhitespace())
        last = last.with_changes(
            comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=cst.SimpleWhitespace("")
        )
        ending = (
            {"comma": cst.Comma(whitespace_after=closing)} if has_comma else {"whitespace_after_arg": closing}
        )
        return call.with_changes(args=[*arguments, last, new.with_changes(**ending)])

    def _fitted(self, original: cst.Call, call: cst.Call) -> cst.Call:
        """A call that has outgrown its one line is spread as Black would."""
        (line, _), (last_line, _) = self._span(original)
        text = self._lines[line - 1]
        if last_line > line or len(text) + len(_code(call)) - len(_code(original)) <= LINE or not call.args:
            return call
        indent = _indent_of(text)
        bare = [one.with_changes(comma=cst.MaybeSentinel.DEFAULT) for one in call.args]
        inner, outer = (
            cst.ParenthesizedWhitespace(last_line=cst.SimpleWhitespace(one))
            for one in (indent + ("\t" if "\t" in indent else INDENT), indent)
        )
        if len(indent + INDENT + ", ".join(map(_code, bare))) <= LINE:
            spread = [*bare[:-1], bare[-1].with_changes(whitespace_after_arg=outer)]
        else:
            gaps = [*[inner] * (len(bare) - 1), outer]
            spread = [
                one.with_changes(comma=cst.Comma(whitespace_after=gap))
                for one, gap in zip(bare, gaps, strict=True)
            ]
        return call.with_changes(whitespace_before_args=inner, args=spread)

    def _span(self, node: cst.CSTNode) -> tuple[_Point, _Point]:
        found = self.get_metadata(PositionProvider, node)
        return (found.start.line, found.start.column), (found.end.line, found.end.column)


class _Filling(cst.CSTTransformer):
    def __init__(self, own: cst.BaseExpression) -> None:
        super().__init__()
        self._own = own

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        return self._own if original_node.value == OWN else updated_node


def _statements(lines: Sequence[str] | None) -> list[Any]:
    """Below a first line, so that blank lines belong to a statement and not to the module."""
    return list(cst.parse_module("\n".join(["pass", *lines, ""])).body[1:]) if lines else []


def _code(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _package(statement: ast.Import | ast.ImportFrom) -> str:
    name = (
        statement.names[0].name
        if isinstance(statement, ast.Import)
        else "." * statement.level + (statement.module or "")
    )
    return name.partition(".")[0]
