"""How the package uses numba: its decorators, the cache, and the bridge to BLAS."""

from __future__ import annotations

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import llvmlite.binding
import numba
import numpy as np
from numba.extending import get_cython_function_address, overload, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from robust_backend.geometry import group, se2, se3

Record = Any  # a row of a structured array, whose fields compiled code reads as attributes
Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_PRIVATE = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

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
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    layers = ("solver",) if ".solver." in function.__module__ else ("solver", "robust")
    users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_directory(layers)
    try:
        dispatcher.enable_caching()
        # numba numbers its files, so processes that compile 2D and 3D at once could swap them.
        files = dispatcher._cache._cache_file
        files._data_name = lambda _: f"{function.__module__}.{function.__name__}-{uuid4().hex}.nbc"
    except RuntimeError:  # nowhere is writable, so each start compiles
        pass
    finally:
        numba.config.CACHE_DIR = users_choice
    return dispatcher


def direct(function: Any, *examples: Any) -> Callable[..., Any]:
    """An entry point for arguments of exactly these types, without the cost of dispatch."""
    return function.compile(tuple(numba.typeof(example) for example in examples))


def inner(function: Function) -> Function:
    """Compile a function that takes the `State`, or allocates. Only compiled code may call it."""
    return numba.njit(_nrt=True, **_PRIVATE, **_OPTIONS)(function)


def leaf(function: Function) -> Function:
    """The same for a function on arrays and records, which needs no reference counting."""
    return numba.njit(_nrt=False, **_PRIVATE, **_OPTIONS)(function)


def shared(function: Function) -> Function:
    """Leave a function as it is for Python, and let compiled code call it as a leaf."""
    return register_jitable(_nrt=False, no_cfunc_wrapper=True, **_OPTIONS)(function)


for _module in (se2, se3, group):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        shared(_function)


def fixed(vector: np.ndarray) -> Any:
    """A record's vector as a tuple, whose length the compiler knows."""
    return tuple(vector)


def fixed_row(matrix: np.ndarray, row: int) -> Any:
    """A row of a record's matrix as a tuple."""
    return tuple(matrix[row])


@overload(fixed, strict=False, jit_options={"_nrt": False})
def _fixed(vector: Any) -> Any:
    length = vector.shape[0]
    return lambda vector: to_fixed_tuple(vector, length)


@overload(fixed_row, strict=False, jit_options={"_nrt": False})
def _fixed_row(matrix: Any, row: Any) -> Any:
    length = matrix.shape[1]
    return lambda matrix, row: to_fixed_tuple(matrix[row], length)


@leaf
def store(vector: np.ndarray, values: Any) -> None:
    for k in range(len(values)):
        vector[k] = values[k]


# scipy's BLAS, bound by name so that cached code finds it in a new process.
llvmlite.binding.add_symbol(
    "robust_backend_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
)
dsyrk = numba.types.ExternalFunction("robust_backend_dsyrk", numba.void(*[numba.uintp] * 10))
