"""Registers `l2_norm`. The service imports this module, so it leaves torch and Triton to `kernel`."""

from tiletune.core.catalogue import OperatorSpec, register

register(
    OperatorSpec(
        name="l2_norm",
        implementation="tiletune_l2_norm.kernel:L2Norm",
        summary="Scales each row to unit length",
        variants=("whole_row", "column_loop"),
    )
)
