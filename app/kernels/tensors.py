"""Short ways for an operator to describe its tensors."""

from ..core.workload import Workload
from ..operators.tensors import Tensors, TensorSpec

__all__ = ["TensorSpec", "Tensors", "activation", "optional", "parameter", "per_row", "present"]


def activation(workload: Workload, mean: float = 0.0, std: float = 1.0) -> TensorSpec:
    """An M x N tensor of the workload's dtype."""
    return TensorSpec(workload.shape, workload.dtype, mean=mean, std=std)


def per_row(workload: Workload, dtype: str = "fp32") -> TensorSpec:
    return TensorSpec((workload.rows,), dtype)


def parameter(size: int, dtype: str, mean: float = 0.0) -> TensorSpec:
    """A vector that all rows share."""
    return TensorSpec((size,), dtype, row_axis=None, mean=mean, std=0.25)


def present(**specs: TensorSpec | None) -> dict[str, TensorSpec]:
    """The tensors that a workload has, of those that its operator can take."""
    return {name: spec for name, spec in specs.items() if spec is not None}


def optional(workload: Workload, **specs: TensorSpec) -> dict[str, TensorSpec]:
    """Those whose attribute `has_NAME` is set."""
    return {name: spec for name, spec in specs.items() if workload.flag(f"has_{name}")}
