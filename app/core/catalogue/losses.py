"""Registrations of the losses."""

from collections.abc import Mapping

from ..values import Value
from .norms import ROW_VARIANTS
from .spec import PARAM_DTYPE, Attribute, builtin, has

LABEL_DTYPES = ("int64", "int32")
TARGET_DTYPES = (*LABEL_DTYPES, "uint8")
_MAX_TARGETS = 10**9
"""They are indexed in int32, like rows."""


def _too_many_targets(_dtype: str, rows: int, _classes: int, attrs: Mapping[str, Value]) -> str | None:
    targets = rows * int(attrs["inner"])
    return (
        f"rows x inner is {targets} targets; the limit is {_MAX_TARGETS}" if targets > _MAX_TARGETS else None
    )


SPECS = (
    builtin(
        "softmax_cross_entropy:SoftmaxCrossEntropy",
        "Cross entropy against a distribution, with its gradient",
        ROW_VARIANTS,
    ),
    builtin(
        "sparse_softmax_cross_entropy:SparseSoftmaxCrossEntropy",
        "Cross entropy against class labels, with its gradient",
        ROW_VARIANTS,
        (Attribute("label_dtype", "int64", "dtype of the labels", LABEL_DTYPES),),
    ),
    builtin(
        "nll_loss:NllLoss",
        "Negative log-likelihood",
        ("one_program", "partial_sums"),
        (
            Attribute("reduction", "mean", "how the targets' losses are combined", ("none", "mean", "sum")),
            has("weight"),
            Attribute("inner", 1, "product of the dimensions after the classes"),
            Attribute("target_dtype", "int64", "dtype of the targets", TARGET_DTYPES),
            PARAM_DTYPE,
        ),
        constraint=_too_many_targets,
    ),
)
