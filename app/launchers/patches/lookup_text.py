"""The functions that a plain patch adds to a file."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from .plan import WITHOUT_HEURISTICS, Case, Term
from .spelling import INDENT, LINE, bracketed, comment, literal

Settings = Mapping[str, object]
"""What a lookup returns."""

HEURISTICS = f"""

@functools.cache
def {WITHOUT_HEURISTICS}(kernel, *names, inner=None):
    rules = {{name: rule for name, rule in kernel.values.items() if name not in names}}
    return triton.heuristics(rules)(inner or kernel.fn)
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


def lookup_text(
    name: str,
    inputs: Sequence[str],
    cases: Sequence[Case],
    settings: Sequence[Sequence[Settings]],
    chip_name: str,
) -> list[str]:
    """`settings` has those of each choice of each case."""
    first = cases[0].condition
    terms = [[*one.condition.terms, Term("", f"{chip_name}() == {literal(one.chip)}")] for one in cases]
    shared = [term for term in terms[0] if all(term in others for others in terms)]
    lines = ["", "", *bracketed(f"def {name}(", inputs, "):", 0)]
    lines += ['    """The settings that were tuned and checked for such a call, if there are any."""']
    lines += ["    if torch.compiler.is_compiling():", "        return {}", "    try:"]
    lines += [
        f"        {first.rows}, {first.width} = {first.main}.shape[:-1].numel(), {first.main}.shape[-1]"
    ]
    if len(cases) > 1 and shared:
        lines += [*_test("if not (", shared, "):"), "            return {}"]
    for case, own, values in zip(cases, terms, settings, strict=True):
        rest = [term for term in own if len(cases) == 1 or term not in shared]
        lines += [*comment(case.comment, 2), *(_test("if ", rest, ":") if rest else ())]
        depth = 2 + bool(rest)
        for choice, given in zip(case.choices, values, strict=True):
            low, high = map(literal, choice.rows)
            test = f"{first.rows} == {low}" if low == high else f"{low} <= {first.rows} <= {high}"
            items = [f"{literal(key)}: {literal(value)}" for key, value in given.items()]
            lines += [f"{INDENT * depth}if {test}:", *bracketed("return {", items, "}", depth + 1)]
    ending = "    except Exception:  # Another kind of call, such as one with None for a tensor."
    return [*lines, ending, "        pass", "    return {}"]


def _test(start: str, terms: Sequence[Term], end: str) -> list[str]:
    indent = INDENT * 2
    if len(line := f"{indent}{start}{' and '.join(one.text for one in terms)}{end}") <= LINE:
        return [line]
    lines: list[str] = []
    for _, alike in groupby(terms, attrgetter("subject")):
        for at, term in enumerate(alike):
            if at and len(longer := f"{lines[-1]} and {term.text}") <= LINE:
                lines[-1] = longer
            else:
                lines.append(f"{indent}{INDENT}{'and ' * bool(lines)}{term.text}")
    lines = [one.replace("\n ", f"\n{indent}{INDENT * 2}") for one in lines]
    return [f"{indent}{start.removesuffix('(')}(", *lines, f"{indent}):"]
