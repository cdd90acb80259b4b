"""Streams a profiler's CSV file, as the profiler wrote it or as a spreadsheet saved it again."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from .errors import InputError, quoted

MAX_ROW_LENGTH = 1 << 20
"""In characters. The csv module limits one field to 131072."""
MAX_LINES_ABOVE_HEADER = 50

_SAMPLED_ROWS = 20
_DECORATION = re.compile(r'[\s"()_-]+')
_MEASURED_COLUMN = re.compile(r"(time|duration)us$|ratio$")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS = {
    point: re.compile(rf"[+-]?(\d+|[1-9]\d{{0,2}}([{groups} ']\d{{3}})+)([{point}]\d*)?([eE][+-]?\d+)?")
    for point, groups in (".,", ",.")
}
_AS_PYTHON = {point: str.maketrans(point, ".", f"{groups} '") for point, groups in (".,", ",.")}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def text(self, column: int | None) -> str:
        return "" if column is None else self.cells[column].strip()


@contextmanager
def open_table(path: Path, key_columns: Collection[str]) -> Iterator["Table"]:
    """The header is the first line with one of `key_columns`. Errors leave the file's name to the caller."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            yield Table(file, key_columns)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error


class Table:
    """Iterates once over the rows that are not blank. One that is cut short has fewer cells than `width`."""

    def __init__(self, file: TextIO, key_columns: Collection[str]) -> None:
        self._file = file
        self._line = 0
        self._room = MAX_ROW_LENGTH
        self._separator, header = self._find_header(key_columns)
        self.width = len(header)
        self._columns = {name: index for index, name in reversed(list(enumerate(header)))}
        self._rest = self._rows()
        self._sample = list(islice(self._rest, _SAMPLED_ROWS))
        self._decimal_mark = self._evident_decimal_mark()

    def __iter__(self) -> Iterator[Row]:
        return chain(self._sample, self._rest)

    def column(self, *names: str) -> int | None:
        """The place of the first of these that the table has, however it is spaced or capitalised."""
        return next((self._columns[key] for key in map(_folded, names) if key in self._columns), None)

    def number(self, row: Row, column: int | None) -> float | None:
        """None for a missing column, and for a cell with no digit, such as `N/A`."""
        text = unicodedata.normalize("NFKC", row.text(column))
        if _EITHER_WAY.fullmatch(text):
            marks: Sequence[str] = self._decimal_mark or self._presumed_decimal_mark(row, text)
        else:
            marks = ".,"
        for mark in marks:
            if _NUMBERS[mark].fullmatch(text):
                value = float(text.translate(_AS_PYTHON[mark]))
                return value if math.isfinite(value) else None
        if any(map(str.isdigit, text)):
            raise InputError(f"has {quoted(text)} on line {row.line}, where a plain number belongs")
        return None

    def _evident_decimal_mark(self) -> str | None:
        """From the times and ratios that can be read in one way only."""
        measured = [index for name, index in self._columns.items() if _MEASURED_COLUMN.search(name)]
        cells = (
            cells[index].strip() for _, cells in self._sample for index in measured if index < len(cells)
        )
        readings = {"".join(mark for mark in ".," if _NUMBERS[mark].fullmatch(cell)) for cell in cells}
        marks = readings & {".", ","}
        return marks.pop() if len(marks) == 1 else None

    def _presumed_decimal_mark(self, row: Row, text: str) -> str:
        # The profiler writes points, and spreadsheets choose semicolons where the comma is taken.
        if "." in text:
            return "."
        if self._separator == ";":
            return ","
        raise InputError(
            f"has {quoted(text)} on line {row.line}, whose comma may mark decimals or thousands; "
            "save it with decimal points and no thousands separators"
        )

    def _find_header(self, key_columns: Collection[str]) -> tuple[str, list[str]]:
        keys = set(map(_folded, key_columns))
        for line in islice(self._lines(), MAX_LINES_ABOVE_HEADER + 1):
            for separator in ",;\t":
                if separator in line and not keys.isdisjoint(map(_folded, set(line.split(separator)))):
                    [cells] = self._records(iter([line]), separator)
                    return separator, [_folded(cell) for cell in cells]
        if self._line == 0:
            raise InputError("is empty")
        raise InputError(
            f"has no header with the column {' or '.join(key_columns)}; "
            "it must be the profiler's CSV file, or one saved as CSV in UTF-8"
        )

    def _rows(self) -> Iterator[Row]:
        for cells in self._records(self._lines(), self._separator):
            if not any(map(str.strip, cells)):
                continue
            if len(cells) > self.width:
                raise InputError(
                    f"has {len(cells)} cells on line {self._line} and {self.width} in its header; "
                    f"a cell that holds {quoted(self._separator)} must be in quotes"
                )
            yield Row(self._line, cells)

    def _records(self, lines: Iterator[str], separator: str) -> Iterator[list[str]]:
        try:
            for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
                self._room = MAX_ROW_LENGTH
                yield cells
        except csv.Error as error:
            raise InputError(f"cannot be read as CSV on line {self._line}: {error}") from error

    def _lines(self) -> Iterator[str]:
        while line := self._file.readline(self._room + 1):
            self._line += 1
            self._room -= len(line)
            if self._room < 0:
                raise InputError(
                    f"has a row on line {self._line} past the limit of {MAX_ROW_LENGTH} characters"
                )
            yield line


def _folded(name: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFKC", name)).lower()
