"""What an operator provides, so that it can be screened, checked, timed and called."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import ClassVar

import torch

from ..checks.compare import mismatch
from ..checks.interpreter import mend
from ..core.catalogue import find_spec
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError, unknown
from ..core.workload import Workload
from ..operators.plan import Launch, Plan
from .parameters import check_parameters
from .tensors import Tensors, TensorSpec

VendorCall = Callable[[], object]


class Operator(ABC):
    """Tensors are keyed by name, in the flat shapes of `inputs` and `outputs`; absent ones are left out."""

    scalars: ClassVar[Mapping[str, float]] = {}
    """Run-time scalars, at the values used for tuning."""

    @abstractmethod
    def inputs(self, workload: Workload) -> dict[str, TensorSpec]: ...

    @abstractmethod
    def outputs(self, workload: Workload) -> dict[str, TensorSpec]: ...

    def workspaces(self, workload: Workload, config: Config, chip: Chip) -> dict[str, TensorSpec]:
        """Scratch tensors between launches. They arrive uninitialised."""
        return {}

    @abstractmethod
    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]: ...

    @abstractmethod
    def space(self, workload: Workload, chip: Chip) -> list[Config]:
        """The candidates, the default first. Some will not fit: the compiler decides."""

    @abstractmethod
    def default(self, workload: Workload, chip: Chip) -> Config:
        """The best config that a rule can give. It fits on every chip."""

    @abstractmethod
    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        """The outputs for a chunk of rows. Inputs are cut to `rows`, and their floats are float64."""

    def merge(self, workload: Workload, chunks: list[Tensors]) -> dict[str, torch.Tensor]:
        """Outputs that are reduced over all rows, from each chunk's part of them."""
        return {name: torch.stack([chunk[name] for chunk in chunks]).sum(0) for name in chunks[0]}

    def mismatch(self, workload: Workload, name: str, actual: torch.Tensor, expected: Tensors) -> str | None:
        """How output `name` is wrong, or None. `expected` is all that the reference gave for these rows."""
        return mismatch(actual, expected[name])

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        """Random inputs on the CPU."""
        generator = torch.Generator().manual_seed(seed)
        return {name: spec.random(generator) for name, spec in self.inputs(workload).items()}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        """The vendor's or PyTorch's way to the same result, on the inputs' device."""
        return None

    def public_call(self, workload: Workload, inputs: Tensors) -> Callable[[], object] | None:
        """The public function on these inputs, where its checks should count in the host's cost."""
        return None

    def min_bytes(self, workload: Workload) -> int:
        """What any kernel must read and write."""
        return sum(
            spec.nbytes for spec in [*self.inputs(workload).values(), *self.outputs(workload).values()]
        )

    def with_rows(self, workload: Workload, rows: int) -> Workload:
        """The same code on about `rows` rows, and no fewer, for a check in the interpreter."""
        return workload.with_rows(rows + -rows % workload.row_multiple)

    def empty_outputs(self, workload: Workload, device: torch.device) -> dict[str, torch.Tensor]:
        """The result for an input with no rows."""
        return {name: spec.empty(device).zero_() for name, spec in self.outputs(workload).items()}

    def check(self, workload: Workload, config: Config, chip: Chip) -> None:  # noqa: B027 (optional)
        """Raise `InputError` for a config that cannot serve the workload."""

    def plan(self, workload: Workload, config: Config, chip: Chip) -> Plan:
        """The one way from a config to launches: what is screened and measured is what runs."""
        variants = find_spec(workload.op).variants
        if config.variant not in variants:
            raise unknown(f"{workload.op} variant", config.variant, variants)
        self.check(workload, config, chip)
        plan = Plan(
            self.inputs(workload),
            self.outputs(workload),
            self.workspaces(workload, config, chip),
            tuple(self.launches(workload, config, chip)),
            self.scalars,
        )
        check_parameters(plan.launches, plan.inputs, plan.outputs, plan.workspaces)
        if plan.launches and plan.launches[0].interpreted:
            mend()
        return plan


@cache
def load_operator(name: str) -> Operator:
    spec = find_spec(name)
    operator = spec.operator_class()()
    if not isinstance(operator, Operator):
        raise InputError(f"{spec.implementation} is not a tiletune Operator")
    return operator


def candidates(workload: Workload, chip: Chip) -> list[Config]:
    """The operator's space, in its registered variants only: a base class may offer others."""
    variants = find_spec(workload.op).variants
    space = load_operator(workload.op).space(workload, chip)
    return [config for config in space if config.variant in variants]
