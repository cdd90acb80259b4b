"""Tells a post from its repetition: a client that got no reply cannot know whether its post was stored."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Connection, delete, select

from ...core.usage import Post
from ..db.columns import now
from ..db.database import upsert
from .tables import demand_senders

REMEMBERED = timedelta(days=7)


def take_new(connection: Connection, posts: Sequence[Post]) -> list[bool]:
    """Whether each post is new. Those that are count as seen once the transaction is committed."""
    latest: dict[str, int] = {}
    for post in posts:
        if post.sender:
            latest[post.sender] = max(post.sequence, latest.get(post.sender, 0))
    seen = _advance(connection, latest) if latest else {}
    news = []
    for post in posts:
        news.append(not post.sender or post.sequence > seen[post.sender])
        if post.sender:
            seen[post.sender] = max(post.sequence, seen[post.sender])
    return news


def _advance(connection: Connection, latest: dict[str, int]) -> dict[str, int]:
    """Store each sender's latest number, and return the one before, or -1."""
    column, moment, statement = demand_senders.c, now(), upsert(connection, demand_senders)

    def merge(changed: str, sequences: dict[str, int]) -> dict[str, int]:
        merged = statement.on_conflict_do_update(
            index_elements=["sender"], set_={changed: statement.excluded[changed]}
        ).returning(column.sender, column.sequence)
        # In one order, so that two writers cannot deadlock.
        values = [
            {"sender": one, "sequence": sequences[one], "last_seen_at": moment} for one in sorted(sequences)
        ]
        return dict(connection.execute(merged, values).all()) if values else {}

    # This locks the rows, so a repetition on another server waits, and then sees the new number.
    before = merge("last_seen_at", dict.fromkeys(latest, -1))
    merge("sequence", {sender: number for sender, number in latest.items() if number > before[sender]})
    if -1 in before.values():
        gone = select(column.sender).where(column.last_seen_at < moment - REMEMBERED)
        connection.execute(
            delete(demand_senders).where(column.sender.in_(gone.with_for_update(skip_locked=True)))
        )
    return before
