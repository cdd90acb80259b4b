from tests.api.conftest import client  # noqa: F401
from tests.nightly.conftest import _contained, tiletune, use_backend  # noqa: F401
