import pytest
from fastapi.testclient import TestClient

from tiletune.api.app import create_app
from tiletune.settings import Settings


@pytest.fixture
def client(database_url):
    """On the same database as `store`, and so on both kinds."""
    with TestClient(create_app(Settings(database_url=database_url))) as opened:
        yield opened
