"""`tiletune ops`."""

from rich.padding import Padding
from rich.table import Table

from ..core.catalogue import Attribute, OperatorSpec, specs
from ..core.values import spell
from .output import JsonFlag, print_json, stdout


def ops(as_json: JsonFlag = False) -> None:
    """List the operators and their attributes."""
    if as_json:
        print_json([_as_json(spec) for spec in specs()])
        return
    console = stdout()
    for spec in specs():
        console.print(spec.name, style="bold")
        body = Table.grid(padding=(0, 2))
        body.add_row("dtypes", ", ".join(spec.dtypes) or "any")
        if spec.variants:
            body.add_row("variants", ", ".join(spec.variants))
        for attribute in spec.attributes:
            body.add_row(spell([(attribute.name, attribute.default)]), _meaning(attribute))
        console.print(Padding.indent(spec.summary, 2), Padding.indent(body, 2), "")
    console.print("Attributes are shown at their defaults. Set one with --attr KEY=VALUE.")


def _meaning(attribute: Attribute) -> str:
    choices = ", ".join(map(str, attribute.choices))
    return f"{attribute.help} ({choices})" if choices else attribute.help


def _as_json(spec: OperatorSpec) -> dict[str, object]:
    return {
        "name": spec.name,
        "summary": spec.summary,
        "dtypes": list(spec.dtypes),
        "variants": list(spec.variants),
        "attributes": [
            {"name": one.name, "default": one.default, "choices": list(one.choices), "help": one.help}
            for one in spec.attributes
        ],
    }
