"""Registrations of the softmax family."""

from .spec import Attribute, OperatorSpec, builtin

INNER = Attribute("inner", 1, "product of the dimensions after the axis")

SPECS = (
    OperatorSpec(
        "softmax",
        builtin("softmax:Softmax"),
        "Softmax along one axis",
        ("whole_row", "column_loop"),
        (INNER,),
    ),
)
