"""The releases of Huawei's compiler that hosts have."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from benchmarks.check_defaults import using_compiler
from tiletune.core.errors import HostError


@contextmanager
def compiler(version):
    with ExitStack() as stack:
        try:
            stack.enter_context(using_compiler(version))
        except HostError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
        yield
