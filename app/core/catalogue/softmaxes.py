"""Registrations of the softmax family."""

from .spec import Attribute, builtin

INNER = Attribute("inner", 1, "product of the dimensions after the axis")
_VARIANTS = ("whole_row", "column_loop", "short_row", "split_row", "whole_axis", "axis_loop")

SPECS = (
    builtin("softmax:Softmax", "Softmax along one axis", _VARIANTS, (INNER,)),
    builtin("log_softmax:LogSoftmax", "Log-softmax along one axis", _VARIANTS, (INNER,)),
    builtin(
        "softmax_grad:SoftmaxGrad",
        "Gradient of softmax or log-softmax",
        _VARIANTS,
        (INNER, Attribute("log", False, "whether y is the output of log_softmax")),
    ),
)
