"""Registrations of the backward norms."""

from .spec import OperatorSpec

SPECS: tuple[OperatorSpec, ...] = ()
