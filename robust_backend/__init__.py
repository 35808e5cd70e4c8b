"""A robust, incremental pose-graph back-end. Nothing here imports ROS."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robust_backend.config import Config
from robust_backend.errors import BackendError, InputError
from robust_backend.graph import Graph, Kind
from robust_backend.result import Doubt, Event, Health, Noise, Result, Status

if TYPE_CHECKING:
    from robust_backend.backend import Backend
    from robust_backend.batch import solve
    from robust_backend.formats import read_graph, write_graph
    from robust_backend.mistakes import find_mistakes
    from robust_backend.robust.kernels import Kernel

__version__ = "0.1.0"
__all__ = [
    "Backend",
    "BackendError",
    "Config",
    "Doubt",
    "Event",
    "Graph",
    "Health",
    "InputError",
    "Kernel",
    "Kind",
    "Noise",
    "Result",
    "Status",
    "find_mistakes",
    "read_graph",
    "solve",
    "write_graph",
]

_HOMES = {
    "Backend": "backend",
    "Kernel": "robust.kernels",
    "solve": "batch",
    "find_mistakes": "mistakes",
    "read_graph": "formats",
    "write_graph": "formats",
}


def __getattr__(name: str) -> Any:
    """Import numba and the readers on first use, so that `--help` answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
