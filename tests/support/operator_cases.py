"""The test matrix. Each module in tests/kernels/cases adds the cases of one family of operators."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tiletune.checks.reference import Reference
from tiletune.core.catalogue import find_spec
from tiletune.core.chips import find_chip
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

SMALL_CHIP = replace(find_chip("Ascend910B3"), vector_cores=2)


@dataclass(frozen=True)
class Case:
    """An operator with one set of attributes.

    `call` and `pytorch` take the workload and its inputs by name, and return outputs by name: the first
    through the public function, the second through PyTorch, for as many outputs as that has.
    """

    op: str
    call: Callable
    attrs: dict = field(default_factory=dict)
    pytorch: Callable | None = None
    rows: int = 11
    widths: tuple = (100, 64, 1)
    """A ragged width first."""
    dtypes: tuple = ()

    def __str__(self):
        return "-".join([self.op, *(f"{key}={value}" for key, value in self.attrs.items())])

    @property
    def all_dtypes(self):
        return self.dtypes or find_spec(self.op).dtypes

    def workload(self, dtype=None, width=None):
        return Workload.create(
            self.op, dtype or self.all_dtypes[0], (self.rows, width or self.widths[0]), self.attrs
        )


def named(names, values):
    """A function's outputs by name. Those that it left as None are left out."""
    return {name: value for name, value in zip(names.split(), values, strict=True) if value is not None}


def all_cases():
    modules = sorted((Path(__file__).parents[1] / "kernels" / "cases").glob("*.py"))
    return [
        case for path in modules for case in importlib.import_module(f"tests.kernels.cases.{path.stem}").CASES
    ]


def one_config_per_variant(operator, workload, chip):
    """For each variant in the space, a config with a tail tile and, if the variant loops, several blocks."""
    chosen = {}
    for config in operator.space(workload, chip):
        merit = (workload.rows % config.tile_rows != 0, -config.tile_columns, -config.tile_rows)
        if config.variant not in chosen or merit > chosen[config.variant][0]:
            chosen[config.variant] = merit, config
    return [config for _, config in chosen.values()]


def compare_outputs(workload, inputs, outputs):
    """How CPU outputs differ from the reference on these inputs, if they do."""
    return Reference(load_operator(workload.op), workload).compare(inputs, outputs, 0)


def verify(workload, config, chip, device):
    return Reference(load_operator(workload.op), workload).verify(config, chip, device)
