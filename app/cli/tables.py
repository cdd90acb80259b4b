"""The cells and layout that result tables share."""

from rich import box
from rich.table import Column, Table

from ..core.results import Method, Source, timed_by
from ..core.row_ranges import RowRange, spell_range
from ..core.values import spell
from ..core.workload import Workload


def table(title: str, *headers: str, unwrapped: tuple[str, ...] = ()) -> Table:
    """Cells fold and are never cut short, so that a narrow terminal hides nothing."""
    columns = [Column(header, overflow="fold", no_wrap=header in unwrapped) for header in headers]
    return Table(
        *columns,
        title=title,
        title_justify="left",
        title_style="bold",
        box=box.HORIZONTALS,
        show_lines=True,
        pad_edge=False,
        collapse_padding=True,
    )


def workload_cell(workload: Workload, rows: RowRange | None = None) -> str:
    shape = f"{spell_range(rows) if rows else workload.rows}x{workload.width}"
    return f"{workload.op}\n{workload.dtype} {shape}\n{spell(workload.attrs)}".strip()


def time_cell(time_us: float, source: Source, method: Method | None = None) -> str:
    return f"{time_us:.{2 if time_us < 100 else 1}f} us\n{timed_by(source, method)}"


def speedup_cell(time_us: float, **baselines: float | None) -> str:
    """The times must share a source."""
    return "\n".join(f"{other / time_us:.2f}x vs {name}" for name, other in baselines.items() if other)
