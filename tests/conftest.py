import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.services"]


@pytest.fixture(scope="session")
def data():
    """The folder of public logs and clickstreams."""
    folder = os.environ.get("VISITPROFILES_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("VISITPROFILES_DATA does not name the folder of public data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """Runs the command line in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "visitprofiles", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
