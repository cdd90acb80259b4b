"""`tiletune migrate`."""

from .output import note


def migrate() -> None:
    """Apply every database migration, the job queue's included. Safe to run on several hosts at once."""
    from ..jobs.schema import migrate_queue
    from ..store import open_store

    with open_store() as store:
        database = store.database
        if database.is_sqlite:
            note(f"{database.name} is up to date. It is SQLite, so it has no job queue.")
        else:
            migrate_queue(database)
            note(f"{database.name} is up to date, with its job queue.")
