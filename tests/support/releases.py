"""For the few tests whose facts differ between the releases of triton-ascend."""

import pytest

from tiletune.core.triton_release import Release, installed


def under_3_6():
    return installed() is Release.ASCEND_3_6


with_separate_compiler = pytest.mark.skipif(under_3_6(), reason="triton-ascend 3.6 brings its own compiler")
