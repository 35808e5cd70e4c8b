"""How the package uses numba: its decorators, the cache, and the bridge to BLAS."""

from __future__ import annotations

import hashlib
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import llvmlite.binding
import numba
import numpy as np
from numba.extending import get_cython_function_address, overload, register_jitable

from robust_backend.geometry import group, se2, se3

Record = Any  # a row of a structured array, whose fields compiled code reads as attributes
Function = TypeVar("Function", bound=Callable[..., Any])

_LAYERS = ("solver", "robust", "proximity")  # that hold compiled code, lowest first

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of these undocumented options that this numba has. They only save time."""
    with suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
    return {}


_OPTIONS |= _if_known(no_cfunc_wrapper=True)
_PRIVATE = _if_known(no_cpython_wrapper=True)
_COUNTED, _UNCOUNTED = _if_known(_nrt=True), _if_known(_nrt=False)  # references to arrays

# Indexing with an unsigned number skips the test for negative indices, which stops vectorising.
at: Any = numba.uint64
# Tables hold narrow integers. Widening an argument keeps its function to one compiled signature.
wide: Any = numba.int64


@cache
def _cache_directory(layers: tuple[str, ...]) -> str:
    """A folder named after every source that these layers' compiled code is built from.

    numba alone watches only the file that holds the entry point, and would run stale code.
    """
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    compiled = (f"{layer}/**/*.py" for layer in layers)
    for pattern in ("graph.py", "result.py", "config.py", "geometry/*.py", *compiled):
        for path in sorted(package.glob(pattern)):
            source = path.read_bytes()
            if (
                b"solver.jit import" in source
                or path.stem in ("jit", "kernels")
                or "**" not in pattern
            ):
                digest.update(source)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(numba.config.CACHE_DIR or home, "robust_backend", digest.hexdigest()[:16])


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk, and releases the GIL."""
    own = [name for name in function.__module__.split(".") if name in _LAYERS]
    layers = _LAYERS[: _LAYERS.index(own[0]) + 1] if own else _LAYERS
    users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_directory(layers)
    try:
        dispatcher = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
        # numba numbers its files, so processes that compile 2D and 3D at once could swap them.
        files = dispatcher._cache._cache_file
        files._data_name = lambda _: f"{function.__module__}.{function.__name__}-{uuid4().hex}.nbc"
    except (RuntimeError, AttributeError):  # nowhere is writable, or numba's cache has changed
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)  # so each start compiles
    finally:
        numba.config.CACHE_DIR = users_choice
    return dispatcher


def direct(function: Any, *examples: Any) -> Callable[..., Any]:
    """An entry point for arguments of exactly these types, without the cost of dispatch."""
    return _compiled(function, tuple(map(numba.typeof, examples)))


@cache
def _compiled(function: Any, signature: tuple) -> Callable[..., Any]:
    with suppress(AttributeError):  # numba documents neither this method nor what it returns
        if callable(found := function.compile(signature)):
            return found
    return function


def inner(function: Function) -> Function:
    """Compile a function that takes the `State`, or allocates. Only compiled code may call it."""
    return numba.njit(**_COUNTED, **_PRIVATE, **_OPTIONS)(function)


def leaf(function: Function) -> Function:
    """The same for a function on arrays and records, which needs no reference counting."""
    return numba.njit(**_UNCOUNTED, **_PRIVATE, **_OPTIONS)(function)


def shared(function: Function) -> Function:
    """Leave a function as it is for Python, and let compiled code call it as a leaf."""
    return register_jitable(**_UNCOUNTED, **_OPTIONS)(function)


for _module in (se2, se3, group):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        shared(_function)


def fixed(vector: np.ndarray) -> Any:
    """A record's vector as a tuple, whose length the compiler knows."""
    return tuple(vector)


def fixed_row(matrix: np.ndarray, row: int) -> Any:
    """A row of a record's matrix as a tuple."""
    return tuple(matrix[row])


@cache
def _first(count: int) -> Any:
    """A function that gives a vector's first entries as a tuple. It compiles to plain loads."""
    inlined, last = numba.njit(inline="always"), count - 1
    if count == 1:
        return inlined(lambda vector: (vector[0],))
    head = _first(last)
    return inlined(lambda vector: head(vector) + (vector[last],))


@overload(fixed, strict=False, jit_options=_UNCOUNTED)
def _fixed(vector: Any) -> Any:
    entries = _first(vector.shape[0])
    return lambda vector: entries(vector)


@overload(fixed_row, strict=False, jit_options=_UNCOUNTED)
def _fixed_row(matrix: Any, row: Any) -> Any:
    entries = _first(matrix.shape[1])
    return lambda matrix, row: entries(matrix[row])


@leaf
def store(vector: np.ndarray, values: Any) -> None:
    for k in range(len(values)):
        vector[k] = values[k]


def _blas(name: str, arguments: int) -> Any:
    """A routine of scipy's BLAS, bound by name so that cached code finds it in a new process."""
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    llvmlite.binding.add_symbol(f"robust_backend_{name}", address)
    signature = numba.void(*[numba.uintp] * arguments)
    return numba.types.ExternalFunction(f"robust_backend_{name}", signature)


dsyrk, dgemm = _blas("dsyrk", 10), _blas("dgemm", 13)
