from tests.nightly.conftest import _contained, tiletune, use_backend  # noqa: F401
