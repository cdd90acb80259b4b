import pytest

from tests.api.conftest import client  # noqa: F401
from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.pool import Pool


@pytest.fixture
def pool(tmp_path, database_url):
    started = Pool(tmp_path, database_url)
    yield started
    started.close()
