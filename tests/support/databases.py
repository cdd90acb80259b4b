"""Fixtures for every test that needs a database. Those built on `database_url` run on both kinds."""

import shutil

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


def _migrated(url):
    from tiletune.store import open_store

    open_store(url).close()
    return url


@pytest.fixture(scope="session")
def _postgres_template(postgres):
    return _migrated(postgres.new_database()).rpartition("/")[2]


@pytest.fixture(scope="session")
def _sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "tiletune.db"
    _migrated(f"sqlite:///{path}")
    return path


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, monkeypatch, sqlite_url):
    """The test's `TILETUNE_DATABASE_URL`. For a `store` it has its tables, since a copy is quicker."""
    fixture = request.getfixturevalue
    if "store" not in request.fixturenames:
        url = fixture(f"{request.param}_url")
    elif request.param == "postgres":
        url = fixture("postgres").new_database(fixture("_postgres_template"))
    else:
        url = sqlite_url
        shutil.copy(fixture("_sqlite_template"), url.removeprefix("sqlite:///"))
    monkeypatch.setenv("TILETUNE_DATABASE_URL", url)
    return url


@pytest.fixture
def store(database_url):
    from tiletune.store import open_store

    with open_store(database_url) as opened:
        yield opened


sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
"""For a test that needs a database but does not depend on its kind."""
