"""The functions of `tiletune.kernels`, made from those beside the operators' kernels."""

from ..remembered import remembered
from .derivatives import Function
from .gradients import DERIVATIVES
from .operators import with_operator
from .shapes import without_launches


def public_function(function: Function) -> Function:
    name = function.__name__
    eager, fake = remembered(function), without_launches(function)
    watched = with_operator(f"tiletune_kernels::{name}", eager, fake, DERIVATIVES.get(name))
    public = remembered(function, otherwise=watched)
    public.__module__ = __name__.rsplit(".", 2)[0]  # Where pickle looks for it.
    return public
