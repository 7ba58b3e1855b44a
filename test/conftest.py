import os
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "full: slow, so run only by `tools/check --full`")


@pytest.fixture(scope="session")
def build_dir():
    default = Path(__file__).parents[1] / "build"
    return Path(os.environ.get("MPK_BUILD_DIR", default)).resolve()
