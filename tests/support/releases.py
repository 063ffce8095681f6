"""Release 0.1.0, from git's history, for upgrades and for benchmarks to run beside."""

import os
import subprocess
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from tests.support.kafka_servers import CACHE

COMMIT = "7f9146d"


def released_source():
    """Return the folder to import it from. It stays in the cache, with its compiled kernels."""
    folder = CACHE / f"release-{COMMIT}"
    if not folder.is_dir():
        command = ["git", "archive", COMMIT, "service"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
        CACHE.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=CACHE) as work,
            tarfile.open(fileobj=BytesIO(archive)) as files,
        ):
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(work)
            Path(work, "service").rename(folder)
    return folder


def released_environment():
    """Return the environment in which this Python imports that release as `visitprofiles`."""
    return os.environ | {"PYTHONPATH": str(released_source())}
