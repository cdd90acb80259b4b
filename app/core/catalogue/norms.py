"""Registrations of the forward norms."""

from .spec import PARAM_DTYPE, Attribute, OperatorSpec, builtin, has

ROW_VARIANTS = ("whole_row", "column_loop")

SPECS = (
    OperatorSpec(
        "layer_norm_fwd_1pass",
        builtin("layer_norm_fwd_1pass:GatedNorm"),
        "Gated, grouped LayerNorm or RMSNorm",
        ROW_VARIANTS,
        (
            Attribute("ngroups", 1, "groups in a row, each N wide and normalised on its own"),
            Attribute("is_rms_norm", False, "RMSNorm in place of LayerNorm"),
            has("bias", True),
            Attribute(
                "gate",
                "none",
                "whether silu(z) multiplies the norm's input or its output",
                ("none", "before_norm", "after_norm"),
            ),
            PARAM_DTYPE,
        ),
    ),
    OperatorSpec(
        "layer_norm",
        builtin("layer_norm:LayerNorm"),
        "LayerNorm with its mean and rstd",
        ROW_VARIANTS,
        (has("weight", True), has("bias", True), PARAM_DTYPE),
    ),
    OperatorSpec(
        "rms_norm", builtin("rms_norm:RmsNorm"), "RMSNorm with its rstd", ROW_VARIANTS, (PARAM_DTYPE,)
    ),
)
