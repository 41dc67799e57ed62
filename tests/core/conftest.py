import os

import pytest

from sojourn import _core


@pytest.fixture(autouse=True)
def _restore_settings():
    threads = _core.threads()
    yield
    _core.set_simd_level(os.environ.get("SOJOURN_SIMD") or _core.simd_levels()[0])
    _core.set_threads(threads)
