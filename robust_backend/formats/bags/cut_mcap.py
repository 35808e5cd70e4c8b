"""An MCAP file whose recording was cut short, shown to the reader as a whole one.

A file is a magic number and then records: an opcode, a length, and that many bytes. The view is
the file's complete records followed by a footer that says there is no index. Nothing is copied.

The libraries lose data: rosbags refuses such a file, and mcap drops all of the chunk that was cut.
With rosbag2's 768 KiB chunks that is up to 1,040 messages, or 52 s of odometry at 20 Hz.
"""

from __future__ import annotations

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

MAGIC = b"\x89MCAP0\r\n"

_RECORD = struct.Struct("<BQ")
_CHUNK_START = struct.Struct("<QQQIIQ")  # with an empty name for its compression
_CHUNK, _DATA_END = 0x06, 0x0F
_BLOCK = 4096  # of a file system
_FOOTER = _RECORD.pack(0x02, 20) + bytes(20) + MAGIC


def is_cut(path: Path) -> bool:
    """Whether the closing magic number is missing."""
    with path.open("rb") as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(max(len(MAGIC), size - len(MAGIC)))
        return stream.read() != MAGIC


def mended(path: Path) -> io.BufferedReader:
    """The file as it would be if its recording had ended before the cut."""
    stream = path.open("rb")
    size = _end_of_written(stream)
    length = _end_of_whole_records(stream, len(MAGIC), size)
    tail = _rest_of_chunk(stream, length, size) + _FOOTER
    return io.BufferedReader(_Joined(stream, length, tail))


def _end_of_written(stream: BinaryIO) -> int:
    """A power loss can leave zeros for the last blocks. Fewer zeros may be a message's own."""
    end = size = stream.seek(0, io.SEEK_END)
    data = b""
    while end and not data:
        start = stream.seek(max(end - _BLOCK, 0))
        data = stream.read(end - start).rstrip(b"\0")
        end = start + len(data)
    return end if size - end >= _BLOCK else size


def _end_of_whole_records(stream: BinaryIO, position: int, size: int) -> int:
    while position + _RECORD.size <= size:
        stream.seek(position)
        opcode, length = _RECORD.unpack(stream.read(_RECORD.size))
        if opcode in (0, _DATA_END) or position + _RECORD.size + length > size:
            break
        position += _RECORD.size + length
    return position


def _rest_of_chunk(stream: BinaryIO, position: int, size: int) -> bytes:
    """The whole records inside the chunk that was cut, unless it is compressed."""
    stream.seek(position)
    start = stream.read(_RECORD.size + _CHUNK_START.size)
    if len(start) < _RECORD.size + _CHUNK_START.size or start[0] != _CHUNK:
        return b""
    if _CHUNK_START.unpack_from(start, _RECORD.size)[4]:
        return b""
    records = stream.read(max(size - stream.tell(), 0))
    return records[: _end_of_whole_records(io.BytesIO(records), 0, len(records))]


class _Joined(io.RawIOBase):
    """The first `length` bytes of a file, and then a tail."""

    def __init__(self, stream: BinaryIO, length: int, tail: bytes) -> None:
        self._stream, self._length, self._tail = stream, length, tail
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._length + len(self._tail))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position < self._length:
            self._stream.seek(self._position)
            data = self._stream.read(min(len(buffer), self._length - self._position))
        else:
            start = self._position - self._length
            data = self._tail[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()
