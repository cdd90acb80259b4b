"""The functions that a plain patch adds to a file."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from .plan import Case, Term
from .spelling import INDENT, LINE, bracketed, comment, literal

Settings = Mapping[str, object]
"""What a lookup returns."""


def look_up_text(name: str) -> list[str]:
    return f'''

def {name}(table, *arguments):
    """The settings that were tuned and checked for such a call. Any other call gets none."""
    if torch.compiler.is_compiling():
        return {{}}
    try:
        for suits, settings in table(*arguments):
            if suits:
                return settings
    except Exception:  # Another kind of call, such as one with None for a tensor.
        pass
    return {{}}
'''.splitlines()


def heuristics_text(name: str) -> list[str]:
    """The file may import Triton only where it is installed."""
    return f"""

@functools.cache
def {name}(kernel, *names, inner=None):
    rules = {{name: rule for name, rule in kernel.values.items() if name not in names}}
    return type(kernel)(inner or kernel.fn, kernel.arg_names, rules)
""".splitlines()


def chip_name_text(name: str, chips: Collection[str]) -> list[str]:
    lines = ["", "", "@functools.cache", f"def {name}():"]
    if any(one.startswith("Ascend") for one in chips):
        lines += ['    if hasattr(torch, "npu") and torch.npu.is_available():']
        lines += ["        return torch.npu.get_device_name()"]
    if not all(one.startswith("Ascend") for one in chips):
        lines += ["    if torch.cuda.is_available():"]
        lines += ['        return torch.cuda.get_device_name().replace(" ", "_")']
    return [*lines, "    return None"]


def table_text(
    name: str,
    inputs: Sequence[str],
    cases: Sequence[Case],
    settings: Sequence[Sequence[Settings]],
    chip_name: str,
) -> list[str]:
    """A generator for `look_up_text`. `settings` has those of each choice of each case."""
    first = cases[0].condition
    terms = [[*one.condition.terms, Term("", f"{chip_name}() == {literal(one.chip)}")] for one in cases]
    common = [term for term in terms[0] if all(term in others for others in terms)]
    shared = [term for term in common if not term.is_guard]
    lines = ["", "", *bracketed(f"def {name}(", inputs, "):", 0)]
    lines += [f"    {first.rows}, {first.width} = {first.main}.shape[:-1].numel(), {first.main}.shape[-1]"]
    lines += _test(shared, 1)
    for case, own, values in zip(cases, terms, settings, strict=True):
        rest, depth = [term for term in own if term not in common], 1 + bool(shared)
        lines += [*comment(case.comment, depth), *_test(rest, depth)]
        for choice, given in zip(case.choices, values, strict=True):
            low, high = map(literal, choice.rows)
            test = f"{first.rows} == {low}" if low == high else f"{low} <= {first.rows} <= {high}"
            items = [f"{literal(key)}: {literal(value)}" for key, value in given.items()]
            lines += bracketed(f"yield {test}, {{", items, "}", depth + bool(rest))
    return lines


def _test(terms: Sequence[Term], depth: int) -> list[str]:
    """The terms about one value are parted only if they do not fit on a line."""
    indent, inner = INDENT * depth, INDENT * (depth + 1)
    if len(line := f"{indent}if {_all_of(terms)}:") <= LINE and "\n" not in line:
        return [line] if terms else []
    lines: list[str] = []
    for alike in ([*some] for _, some in groupby(terms, attrgetter("subject"))):
        is_short = len(f"{inner}and {_all_of(alike)}") <= LINE
        for text in [_all_of(alike)] if is_short else [one.text for one in alike]:
            if lines and len(longer := f"{lines[-1]} and {text}") <= LINE:
                lines[-1] = longer
            else:
                lines.append(f"{inner}{'and ' * bool(lines)}{text}")
    return [f"{indent}if (", *(one.replace("\n ", f"\n{inner}{INDENT}") for one in lines), f"{indent}):"]


def _all_of(terms: Sequence[Term]) -> str:
    return " and ".join(one.text for one in terms)
