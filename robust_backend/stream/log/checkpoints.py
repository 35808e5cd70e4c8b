"""The state after some records of the log, so that a resume need not apply them again.

A checkpoint only saves time. It suits the code and the settings that made it, and any others start
from the log, so nothing here is a stored format.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robust_backend.config import Config
from robust_backend.stream.log.records import Record

_LARGE = 1 << 16  # bytes, from which an array is kept beside the pickle instead of being copied in
_OWN_MODULES = (
    *("config", "graph", "result", "lifelong.", "robust.", "solver.solver"),
    *(
        "stream.log.clock",
        "stream.log.records",
        "stream.names",
        "stream.solving.edge_rows",
        "stream.solving.mapper",
    ),
)
_OTHERS = {
    "collections": ("Counter", "defaultdict"),
    "numpy": ("dtype", "ndarray", "scalar", "_frombuffer", "_reconstruct"),
}
# At import, because an upgrade may replace the files under a running node.
_SOURCES = sorted(Path(__file__).parents[2].rglob("*.py"))
_CODE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()

Buffer = Any  # anything that `memoryview` takes


class Checkpoint(NamedTuple):
    fingerprint: str
    records: int  # of the log, not counting samples
    blocks: Sequence[Buffer]  # of a `CondensedLog`, for the intake
    solved: Sequence[Buffer]  # from `dump`, for the solver


Keep = Callable[[Checkpoint], None]
"""Stores a checkpoint. Its buffers may change once this has returned."""


class Resumption(NamedTuple):
    """A stored checkpoint, and the means to read what it covers."""

    checkpoint: Checkpoint
    read_log: Callable[[], Sequence[Record]]
    samples_around: Callable[[int, int], bytes]  # of a robot, at a time


def fingerprint(config: Config) -> str:
    return f"{_CODE_DIGEST} numpy {np.__version__} {config!r}"


def dump(state: object) -> list[Buffer]:
    """A pickle, and views of its large arrays."""
    stream, large = io.BytesIO(), []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _LARGE:
            large.append(buffer.raw())
        return buffer.raw().nbytes < _LARGE

    _Pickler(stream, protocol=5, buffer_callback=is_small).dump(state)
    return [stream.getvalue(), *large]


def load(buffers: Sequence[Buffer]) -> Any:
    return _Unpickler(io.BytesIO(buffers[0]), buffers=buffers[1:]).load()


def _array(typecode: str, data: Buffer) -> array:
    return array(typecode, data)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, array):
            return _array, (value.typecode, pickle.PickleBuffer(value))
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    """Maps are passed around, so a file may name only the classes that hold our state."""

    def find_class(self, module: str, name: str) -> Any:
        package, _, rest = module.partition(".")
        if (module, name) == (__name__, "_array") or name in _OTHERS.get(package, ()):
            return super().find_class(module, name)
        if package == "robust_backend" and rest.startswith(_OWN_MODULES) and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"a checkpoint may not hold {module}.{name}")
