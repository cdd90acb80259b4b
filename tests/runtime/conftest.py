import pytest

from tests.support.records import CHIP
from tests.support.snapshots import own_dispatchers, running_service, serve  # noqa: F401
from tiletune import runtime


@pytest.fixture(autouse=True)
def _isolated(own_dispatchers):  # noqa: F811
    pass


@pytest.fixture
def service():
    with running_service() as running:
        yield running


@pytest.fixture
def connect(service):
    """Makes dispatchers that act only when told to, and closes them while the service still runs."""
    made = []

    def connect(**options):
        options = {"url": service.url, "refresh_seconds": 3600, "wait": 30, **options}
        made.append(runtime.Dispatcher(CHIP, **options))
        return made[-1]

    yield connect
    for dispatcher in made:
        dispatcher.close()
    runtime.reset()
