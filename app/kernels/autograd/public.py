"""The functions of `tiletune.kernels`, made from those beside the operators' kernels."""

from dataclasses import replace
from functools import update_wrapper

from ..remembered import remembered
from .derivatives import Function
from .gradients import DERIVATIVES
from .operators import with_operator
from .shapes import without_launches
from .vendor import WITH_VENDOR


def public_function(function: Function) -> Function:
    name, eager = function.__name__, WITH_VENDOR.get(function, function)
    fake, derivatives = _without_vendor(without_launches(function)), DERIVATIVES.get(name)
    derivatives = derivatives and replace(derivatives, formula=_without_vendor(derivatives.formula))
    watched = with_operator(name, remembered(eager), fake, derivatives)
    public = update_wrapper(remembered(eager, otherwise=watched), function)
    public.__module__ = __name__.rsplit(".", 2)[0]  # Where pickle looks for it.
    return public


def _without_vendor(function: Function) -> Function:
    """Shapes and formulas are the same whoever's kernel runs."""
    return lambda *args, vendor=None, **kwargs: function(*args, **kwargs)
