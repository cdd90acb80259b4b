"""Tells a database that is away for now from every other fault of a host."""

from sqlalchemy import exc


def is_outage(error: BaseException) -> bool:
    """Whether a store call failed for a reason that passes, such as a restart, a lock or a full disk."""
    passing = exc.OperationalError | exc.InterfaceError | exc.TimeoutError
    return isinstance(error.__cause__, passing) or was_idle_too_long(error)


def was_idle_too_long(error: BaseException) -> bool:
    """Whether PostgreSQL ended the transaction to free its locks. It was then rolled back for certain."""
    return getattr(getattr(error.__cause__, "orig", None), "sqlstate", None) == "25P03"
