"""Registrations of the hyper-connection operator."""

from .spec import OperatorSpec

SPECS: tuple[OperatorSpec, ...] = ()
