"""`tiletune move-db`"""

from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import InputError, quoted
from .output import JsonFlag, note, print_json, stdout


def move_db(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The SQLite file, or its sqlite:/// URL.")],
    to: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An empty PostgreSQL database. Default: TILETUNE_DATABASE_URL."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Copy an SQLite database into PostgreSQL, all or nothing. The file is kept."""
    from sqlalchemy import URL

    from ..settings import load_settings
    from ..store import open_store
    from ..store.db.columns import storable
    from ..store.db.engines import parse_url
    from ..store.db.move import move

    settings = load_settings()
    source_url = file if "://" in file else URL.create("sqlite", database=storable(file)).render_as_string()
    parsed = parse_url(source_url)
    if parsed.drivername != "sqlite":
        raise InputError("FILE is the SQLite database to read; give the PostgreSQL one with --to")
    # Opening a missing file would create it, and move nothing without a word.
    path = Path(str(parsed.database))
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"there is no SQLite database at {quoted(file)}")
    if parse_url(to or settings.database_url).drivername == "sqlite":
        raise InputError("name the PostgreSQL database to move into, with TILETUNE_DATABASE_URL or --to")

    with open_store(source_url, settings=settings) as source, open_store(to, settings=settings) as target:
        copied = move(source.database, target.database, lambda table, rows: note(f"{table}: {rows} rows"))
    if as_json:
        print_json(copied)
    else:
        summary = f"Copied {sum(copied.values())} rows into {target.database.name}. {path} can be archived."
        stdout().print(summary, soft_wrap=True)
