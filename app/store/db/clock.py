"""One clock for all hosts, so that a host whose own is wrong declares no other lost."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from .columns import Moment, now


def shared_now(connection: Connection) -> datetime:
    if connection.dialect.name == "sqlite":
        return now()
    moment: datetime = connection.execute(select(func.clock_timestamp(type_=Moment))).scalar_one()
    return moment
