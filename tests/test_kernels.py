"""The cache of compiled loops, as a new process finds it."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from visitprofiles.kernels import byte_kernel
from inner import scaled

@byte_kernel
def outer(number):
    return scaled(number)

print(outer(2), sum(outer.stats.cache_hits.values()))
"""
INNER = """
from visitprofiles.kernels import inlined
FACTOR = {}

@inlined
def scaled(number):
    return number * FACTOR
"""
ALLOCATING = """
import sys
import numpy as np
from visitprofiles.kernels import kernel

@kernel
def counted(size):
    return np.cumsum(np.ones(size)) - 1

print(counted(3), "numba.np.arraymath" in sys.modules)
"""
SHIPPING = """
from pathlib import Path
from visitprofiles import kernels

kernels._SHIPPED = Path(__file__).with_name("compiled")
if not kernels._SHIPPED.exists():
    kernels.compile_for_shipping()
"""
UNCALLED = """
import importlib, pkgutil
from numba.core.dispatcher import Dispatcher
import visitprofiles
from visitprofiles.cli.warm_up import use_every_kernel

use_every_kernel()
names = [it.name for it in pkgutil.walk_packages(visitprofiles.__path__, "visitprofiles.")]
modules = [importlib.import_module(name) for name in names if "__main__" not in name]
kernels = {it for module in modules for it in vars(module).values() if isinstance(it, Dispatcher)}
functions = [it.py_func for it in kernels]
parts = {id(it.__globals__.get(name)) for it in functions for name in it.__code__.co_names}
for it in kernels:
    if not it.signatures and id(it) not in parts:
        print(it.__module__, it.__name__)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL)
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file/folder")

    def result_and_cache_hits(factor, cache=nowhere):
        (tmp_path / "inner.py").write_text(INNER.format(factor))
        folders = {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": str(cache)}
        command = [sys.executable, "-B", tmp_path / "outer.py"]
        return subprocess.check_output(command, env=os.environ | folders, text=True).split()

    return result_and_cache_hits


def test_a_kernel_runs_with_no_folder_to_cache_it_in(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert run(3) == ["6", "0"]


def test_the_cache_is_used_until_another_file_changes_the_kernel(run, tmp_path):
    assert run(3, tmp_path / "cache") == ["6", "0"]
    assert run(3, tmp_path / "cache") == ["6", "1"]
    assert run(4, tmp_path / "cache") == ["8", "0"]


def test_a_kernel_compiled_for_shipping_needs_no_cache(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "outer.py").write_text(SHIPPING + KERNEL)
    assert run(3) == ["6", "0"]
    assert len(list((tmp_path / "compiled").iterdir())) == 1
    assert run(3) == ["6", "1"]


def test_the_warm_up_calls_every_kernel():
    assert subprocess.check_output([sys.executable, "-c", UNCALLED], text=True) == ""


def test_a_cached_kernel_that_makes_an_array_loads_without_the_compiler(tmp_path):
    (tmp_path / "zeros.py").write_text(ALLOCATING)
    command = [sys.executable, tmp_path / "zeros.py"]
    outputs = [subprocess.check_output(command, text=True).strip() for _ in range(2)]
    assert outputs == ["[0. 1. 2.] True", "[0. 1. 2.] False"]


def test_each_set_of_argument_types_has_a_file_of_its_own(run, tmp_path):
    """So processes that compile different ones at the same time cannot mix them up."""
    (tmp_path / "outer.py").write_text(KERNEL + "print(outer(0.5))")
    assert run(3, tmp_path / "cache") == ["6", "0", "1.5"]
    assert run(3, tmp_path / "cache") == ["6", "1", "1.5"]
    assert len(list((tmp_path / "cache").glob("*/*"))) == 2
