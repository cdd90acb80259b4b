"""Tells a database that is away for now from every other fault of a host."""

from sqlalchemy import exc


def is_outage(error: BaseException) -> bool:
    """Whether a store call failed for a reason that passes, such as a restart, a lock or a full disk."""
    return isinstance(error.__cause__, exc.OperationalError | exc.InterfaceError | exc.TimeoutError)
