"""The first `analyze` and `demo` after installing, against later ones.

It builds the wheel of `make wheel` and a plain one, as pip does from a checkout or a git URL, and
installs each on top of this environment's libraries. Release 0.1.0 runs beside them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.harness import data_folder, print_table, run_process
from tests.support.deployment import ServiceProcess
from tests.support.releases import released_environment

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")


def installed(folder, is_compiled):
    """Return the environment in which Python imports the package from a new wheel."""
    shutil.copytree(ROOT / "service", folder / "service", ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    if is_compiled:
        source = os.environ | {"PYTHONPATH": str(folder / "service")}
        subprocess.check_call([sys.executable, "-m", "visitprofiles.cli.warm_up"], env=source)
    python = ["--quiet", "--python", sys.executable]
    subprocess.check_call([UV, "build", *python, "--wheel", folder])
    options = ["--no-deps", "--compile-bytecode", "--target", folder / "site"]
    subprocess.check_call([UV, "pip", "install", *python, *options, *folder.glob("dist/*.whl")])
    return os.environ | {"PYTHONPATH": str(folder / "site")}


def analyze(log):
    def run(environment):
        done = run_process(sys.executable, "-m", "visitprofiles", "analyze", log, env=environment)
        assert b"Valid." in done.stdout

    return run


def demo(environment):
    process = ServiceProcess("demo")
    process.environment = environment
    with process:
        process.model(lambda message: message["profiles"])
        return time.perf_counter()


def first_and_later(work, environment, folder):
    environment = environment | {"NUMBA_CACHE_DIR": mkdtemp(dir=folder)}
    for _ in range(2):
        started = time.perf_counter()
        yield (work(environment) or time.perf_counter()) - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, rows = parser.parse_args().rounds, []
    with TemporaryDirectory() as folder:
        log = data_folder() / "logs/nasa-1995.log.gz"
        installs = {
            "make wheel": installed(Path(folder, "compiled"), is_compiled=True),
            "from source": installed(Path(folder, "plain"), is_compiled=False),
            "0.1.0": released_environment(),
        }
        for title, work, times in (("analyze nasa-1995", analyze(log), rounds), ("demo", demo, 1)):
            runs = {name: [] for name in installs}
            for _ in range(times):
                for name, environment in installs.items():
                    runs[name].append(list(first_and_later(work, environment, folder)))
            for name, pairs in runs.items():
                first, later = map(median, zip(*pairs, strict=True))
                rows.append([title, name, f"{first:.2f}", f"{later:.2f}", f"{first / later:.2f}"])
    print_table(
        "Seconds until the profiles show", ["", "installed", "first", "later", "ratio"], rows
    )


if __name__ == "__main__":
    main()
