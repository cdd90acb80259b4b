"""Registrations of the norms with quantised outputs."""

from .spec import OperatorSpec

SPECS: tuple[OperatorSpec, ...] = ()
