import pytest

from tiletune.store import open_store


@pytest.fixture
def store():
    """SQLite alone, for speed: the store's own tests show that PostgreSQL behaves alike."""
    with open_store() as opened:
        yield opened
