"""Lets days pass for the store, on either database."""

from datetime import UTC, datetime, timedelta

import pytest

from tiletune.store.db import columns


class Calendar:
    """Day 0 is today. The clock of PostgreSQL itself, which times workers and nights, does not move."""

    def __init__(self):
        self.day = 0.0

    def now(self):
        return datetime.now(UTC) + timedelta(days=self.day)


@pytest.fixture
def calendar(monkeypatch):
    monkeypatch.setattr(columns, "wall_clock", (made := Calendar()).now)
    return made
