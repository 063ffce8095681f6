"""How numeric loops are compiled and spread over threads.

Kernels release the interpreter lock and are threaded from Python. numba's own `parallel=True`
takes several times longer to compile, and its default backend aborts when two threads use it.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., object])
_Result = TypeVar("_Result")

_THREADS: int = numba.config.NUMBA_NUM_THREADS
_pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="kernel")


def _replace_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_pool)  # A fork copies the pool but no threads.


def kernel(function: _Function) -> _Function:
    """Compile on first use, once for each set of argument types, and cache the result on disk."""
    return _compiled(function, nogil=True)


def brief_kernel(function: _Function) -> _Function:
    """A `kernel` that keeps the interpreter lock, as winning it back takes longer than it runs."""
    return _compiled(function, nogil=False)


def _compiled(function: _Function, *, nogil: bool) -> _Function:
    fastmath = {"reassoc", "contract", "arcp", "nsz"}
    compiler = numba.njit(cache=True, nogil=nogil, error_model="numpy", fastmath=fastmath)
    return cast(_Function, compiler(function))


def in_ranges(work: Callable[[int, int], _Result], size: int, grain: int) -> list[_Result]:
    """Call `work(start, stop)` over `range(size)`, on one thread for every `grain` items or more.

    The split depends on the number of cores, so a result must not depend on where it falls.
    """
    parts = max(1, min(_THREADS, size // max(grain, 1)))
    first, *others = pairwise(size * part // parts for part in range(parts + 1))
    futures = [_pool.submit(work, *bounds) for bounds in others]
    return [work(*first), *(future.result() for future in futures)]
