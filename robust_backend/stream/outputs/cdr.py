"""Little-endian CDR, the wire format of ROS 2, written from arrays instead of objects."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from robust_backend.stream.fields import SECOND

_ENCAPSULATION = b"\x00\x01\x00\x00"


class Writer:
    """Appends fields, each aligned to its size as counted from after the encapsulation."""

    def __init__(self) -> None:
        self._data = bytearray(_ENCAPSULATION)

    @property
    def offset(self) -> int:
        """Where the next field would start."""
        return len(self._data) - len(_ENCAPSULATION)

    def pack(self, code: str, *values: float) -> Writer:
        """Numbers of one `struct` type."""
        self._align(struct.calcsize(code))
        self._data += struct.pack(f"<{len(values)}{code}", *values)
        return self

    def doubles(self, values: Sequence[float] | np.ndarray) -> Writer:
        """Doubles with no length before them: a pose, a vector, an array of fixed size."""
        return self.array(np.asarray(values, dtype="<f8"), alignment=8)

    def array(self, values: np.ndarray, alignment: int = 1) -> Writer:
        """An array's bytes as they are. An empty one needs no padding."""
        if values.size:
            self._align(alignment)
            self._data += values.tobytes()
        return self

    def string(self, text: str) -> Writer:
        """A string, which cannot hold a null."""
        encoded = text.replace("\0", "").encode(errors="replace") + b"\0"
        self.pack("I", len(encoded))
        self._data += encoded
        return self

    def time(self, stamp: int) -> Writer:
        """A time or a duration."""
        return self.pack("I", stamp // SECOND % 2**32, stamp % SECOND)

    def header(self, stamp: int, frame: str) -> Writer:
        """A `std_msgs/Header`."""
        return self.time(stamp).string(frame)

    def done(self) -> bytes:
        """The message."""
        return bytes(self._data)

    def _align(self, size: int) -> None:
        self._data += bytes(-self.offset % size)
