"""Registrations of the backward norms."""

import re
from collections.abc import Mapping

from ..values import FLOAT_DTYPES, Value, parse_like
from .spec import PARAM_DTYPE, Attribute, Constraint, builtin, has

VARIANTS = ("whole_row_by_rows", "whole_row_by_columns", "column_loop_by_rows", "column_loop_by_columns")


class _Mask(Attribute):
    """Digits, which may also be typed as the function takes them: (True, True, False) or true,true,false."""

    def parse(self, typed: object, dtype: str) -> Value:
        text = str(parse_like("", typed, f"attribute {self.name}")).replace("true", "1").replace("false", "0")
        return super().parse(re.sub(r"[\s,()\[\]]", "", text), dtype)


def _fp32_or_the_dtype(name: str) -> Constraint:
    def problem(dtype: str, rows: int, width: int, attrs: Mapping[str, Value]) -> str | None:
        if attrs[name] in ("fp32", dtype):
            return None
        return f"{name} must be fp32 or the dtype, {dtype}, not {attrs[name]}"

    return problem


SPECS = (
    builtin(
        "layer_norm_grad:LayerNormGrad",
        "The gradients of LayerNorm, from its rstd or its variance",
        VARIANTS,
        (
            _Mask(
                "output_mask",
                "111",
                "a digit each for dx, dweight and dbias: 1 computes it",
                ("111", "110", "101", "100", "011", "010", "001"),
            ),
            Attribute("has_variance", False, "whether the variance is given in place of rstd"),
            has("weight", True),
            PARAM_DTYPE,
            Attribute("stat_dtype", "fp32", "dtype of the saved statistics", FLOAT_DTYPES),
        ),
        constraint=_fp32_or_the_dtype("stat_dtype"),
    ),
    builtin("rms_norm_grad:RmsNormGrad", "The gradients of RMSNorm", VARIANTS, (PARAM_DTYPE,)),
    builtin(
        "rms_norm_grad_quant:RmsNormGradQuant",
        "The gradients of RMSNorm, with dx in int8",
        VARIANTS,
        (
            Attribute("div_mode", True, "divide by the scale; false multiplies"),
            has("offset"),
            PARAM_DTYPE,
            Attribute("scale_dtype", "fp32", "dtype of the scale", FLOAT_DTYPES),
        ),
        constraint=_fp32_or_the_dtype("scale_dtype"),
    ),
)
