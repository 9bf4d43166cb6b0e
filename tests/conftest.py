import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    """A folder into which pip has installed the example plugins, as separate packages."""
    target = tmp_path_factory.mktemp("site")
    sources = (Path(__file__).parents[1] / "examples").glob("*_plugin")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *sources], check=True)
    return target
