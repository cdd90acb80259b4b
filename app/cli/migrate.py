"""`tiletune migrate`."""

from .options import open_store
from .output import note


def migrate() -> None:
    """Apply every database migration, the job queue's included. Safe to run on several hosts at once."""
    from ..jobs.schema import migrate_queue

    with open_store() as store:
        if store.database.is_sqlite:
            note(f"{store.database.name} is up to date. It is SQLite, so it has no job queue.")
        else:
            migrate_queue(store.database)
            note(f"{store.database.name} is up to date, with its job queue.")
