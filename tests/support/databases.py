"""Fixtures for every test that needs a database. Those built on `database_url` run on both kinds."""

import pytest

from tests.support.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres():
    """Shared by all tests: one that stops it must start it again."""
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'tiletune.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, monkeypatch):
    """An empty database, which is also the test's `TILETUNE_DATABASE_URL`."""
    url = request.getfixturevalue(f"{request.param}_url")
    monkeypatch.setenv("TILETUNE_DATABASE_URL", url)
    return url


@pytest.fixture
def store(database_url):
    from tiletune.store import open_store

    with open_store(database_url) as opened:
        yield opened


sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
"""For a test that needs a database but does not depend on its kind."""
