import os
import shutil

import pytest

from calibrant.runners.sandbox import require


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request):
    if request.param == "docker" and not os.environ.get("CALIBRANT_TEST_DOCKER"):
        pytest.skip("set CALIBRANT_TEST_DOCKER=1 to use a real Docker engine")
    if request.param == "bubblewrap" and shutil.which("bwrap") is None:
        pytest.skip("bubblewrap is not installed")
    return require(request.param)
