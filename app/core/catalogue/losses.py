"""Registrations of the losses."""

from .spec import OperatorSpec

SPECS: tuple[OperatorSpec, ...] = ()
