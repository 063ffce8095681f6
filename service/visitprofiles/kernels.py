"""How loops are compiled, cached and spread over threads.

Kernels release the interpreter lock and are threaded from Python. numba's own `parallel=True`
takes several times longer to compile, and its default backend aborts when two threads use it.
"""

import os
import pickle
import platform
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast
from uuid import uuid4

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.runtime import rtsys

_Function = TypeVar("_Function", bound=Callable[..., object])
_Result = TypeVar("_Result")

_NUMERIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
_UNCOUNTED = {"nogil": True, "_nrt": False}
"""Loops over bytes pass arrays on many times a line. Counting references doubles their time."""
_jit = partial(numba.njit, no_cfunc_wrapper=True)
_SHIPPED = Path(__file__).with_name("compiled")
"""Only the release's wheel and the image have this folder."""
_PORTABLE_CPU, _PORTABLE_FEATURES = (
    ("x86-64-v3", {"+avx2", "+bmi2", "+fma"})
    if platform.machine() in ("x86_64", "AMD64")
    else ("generic", set())
)

after_caching: list[Callable[[], object]] = []
"""Called whenever a kernel had to be compiled, and could be cached."""


def kernel(function: _Function) -> _Function:
    """Compile on first use, once for each set of argument types, and cache the result on disk."""
    return _cached(function, nogil=True, **_NUMERIC)


def brief_kernel(function: _Function) -> _Function:
    """A `kernel` that keeps the interpreter lock, as winning it back takes longer than it runs."""
    return _cached(function, nogil=False, **_NUMERIC)


def byte_kernel(function: _Function) -> _Function:
    """A `kernel` that counts no references, and so may neither make nor return an array."""
    return _cached(function, **_UNCOUNTED)


def inlined(function: _Function) -> _Function:
    """Compile a part of a `byte_kernel`. Python cannot call it."""
    compiler = _jit(no_cpython_wrapper=True, forceinline=True, **_UNCOUNTED)
    return cast(_Function, compiler(function))


def _cached(function: _Function, **options: object) -> _Function:
    dispatcher = _jit(**options)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(_Function, dispatcher)


def compile_for_shipping() -> None:
    """Compile kernels into the package, for any recent processor. Call it before the first."""
    shutil.rmtree(_SHIPPED, ignore_errors=True)
    os.environ.update(NUMBA_CPU_NAME=_PORTABLE_CPU, NUMBA_CPU_FEATURES="")
    numba.config.reload_config()


class _LastResort(caching.InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """With no folder to write to, each process compiles what it does not find here."""


class _Locating(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CacheImpl._locator_classes, _LastResort)


class _KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps each compiled form of a kernel in a file named for all that went into it.

    numba's own cache misses edits to other files, and fails a command where it cannot write. Two
    processes can also race for its index, and each load first imports the whole compiler.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self._function, self._place = function, _Locating(function)

    def load_overload(self, signature: object, context: Any) -> object:
        rtsys.initialize(context)
        targets = [context.codegen().magic_tuple()]
        system, _, features = targets[0]
        if _PORTABLE_FEATURES.issubset(features.split(",")):
            targets.append((system, _PORTABLE_CPU, ""))
        for target in targets:
            with suppress(OSError):
                stored = pickle.loads(self._path(signature, target).read_bytes())
                # The last part would be the globals of what it calls, for calls into Python.
                return self._place.rebuild(context, (*stored, ()))
        return None

    def save_overload(self, signature: object, compiled: Any) -> None:
        if not self._place.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen.magic_tuple())
        draft = path.with_suffix(f".{uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(serialize.dumps(self._place.reduce(compiled)[:-1]))
            draft.replace(path)
            for callback in after_caching:
                callback()

    def _path(self, signature: object, target: tuple[str, str, str]) -> Path:
        locator, frozen = self._place.locator, list(_frozen_into(self._function))
        key = repr((numba.__version__, target, locator.get_source_stamp(), signature, frozen))
        folder = _SHIPPED if target[1:] == (_PORTABLE_CPU, "") else locator.get_cache_path()
        digest = sha256(key.encode()).hexdigest()[:16]
        return Path(folder, f"{self._place.filename_base}.{digest}.nbc")


def _frozen_into(function: Any) -> Iterator[object]:
    """Yield the code and the constants that are compiled into a kernel, from whatever file."""
    code = function.__code__
    yield code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, int | float)]
    for value in map(function.__globals__.get, code.co_names):
        if isinstance(value, int | float | np.generic | np.ndarray):
            yield np.asarray(value).tolist()
        elif getattr(value, "py_func", function) is not function:
            yield from _frozen_into(value.py_func)


_THREADS: int = numba.config.NUMBA_NUM_THREADS
_pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="kernel")


def _replace_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_pool)  # A fork copies the pool but no threads.


def in_ranges(work: Callable[[int, int], _Result], size: int, grain: int) -> list[_Result]:
    """Call `work(start, stop)` over `range(size)`, on one thread for every `grain` items or more.

    The split depends on the number of cores, so a result must not depend on where it falls.
    """
    parts = max(1, min(_THREADS, size // max(grain, 1)))
    first, *others = pairwise(size * part // parts for part in range(parts + 1))
    futures = [_pool.submit(work, *bounds) for bounds in others]
    return [work(*first), *(future.result() for future in futures)]
