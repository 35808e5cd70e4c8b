"""Every odometry sample of a run, kept on disk so that memory grows only with the keyframes."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry.poses import Pose, interpolate
from robust_backend.stream.log.records import SAMPLE
from robust_backend.stream.tally import Tally

_ROW = np.dtype([("stamp", "<i8"), ("pose", "<f8", 7)])
_BLOCK_BYTES = 512 * SAMPLE.size


class Archive:
    """One robot's samples, in order of time.

    The newest block is in memory. Older ones go to a nameless temporary database, which SQLite
    removes however the process ends. Each block starts with the last sample of the one before.
    """

    def __init__(self, tally: Tally) -> None:
        self.earlier: Callable[[int], bytes] | None = None  # samples around a time before these
        self._tally = tally
        self._block = bytearray()
        self._store: sqlite3.Connection | None = None

    def extend(self, data: bytes) -> None:
        """Add packed samples."""
        self._block += data
        if len(self._block) >= _BLOCK_BYTES:
            self._store_block()
            del self._block[: -SAMPLE.size]

    def pose_at(self, stamp: int) -> Pose | None:
        """The pose at a time, between samples too. None if no stored samples span it."""
        rows = self._rows_around(stamp)
        index = int(np.searchsorted(rows["stamp"], stamp))
        if index == len(rows):
            return None
        end, after = int(rows["stamp"][index]), tuple(rows["pose"][index].tolist())
        if end == stamp:
            return after
        start, before = int(rows["stamp"][index - 1]), tuple(rows["pose"][index - 1].tolist())
        return interpolate(before, after, (stamp - start) / (end - start))

    def holds(self, stamp: int) -> bool:
        """Whether a sample has exactly this stamp."""
        return stamp in self._rows_around(stamp)["stamp"]

    def forget_before(self, stamp: int) -> None:
        """Drop the blocks that end before a time."""
        if self._store is not None:
            latest = "SELECT max(first) FROM blocks WHERE first <= ?"
            with suppress(sqlite3.Error):  # they only take room
                self._store.execute(f"DELETE FROM blocks WHERE first < ({latest})", (stamp,))

    def close(self) -> None:
        """Give back the disk space."""
        if self._store is not None:
            self._store.close()
            self._store = None

    def _rows_around(self, stamp: int) -> np.ndarray:
        in_memory = self._block and stamp >= SAMPLE.unpack_from(self._block)[0]
        return np.frombuffer(bytes(self._block) if in_memory else self._load_block(stamp), _ROW)

    def _store_block(self) -> None:
        try:
            if self._store is None:
                store = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                weakref.finalize(self, store.close)
                store.execute("CREATE TABLE blocks (first INTEGER PRIMARY KEY, samples BLOB)")
                self._store = store
            first = SAMPLE.unpack_from(self._block)[0]
            self._store.execute("INSERT INTO blocks VALUES (?, ?)", (first, self._block))
        except sqlite3.Error as error:
            self._count(error)

    def _load_block(self, stamp: int) -> bytes:
        query = "SELECT samples FROM blocks WHERE first <= ? ORDER BY first DESC LIMIT 1"
        try:
            if self._store and (row := self._store.execute(query, (stamp,)).fetchone()):
                return row[0]
            return self.earlier(stamp) if self.earlier else b""
        except (sqlite3.Error, InputError) as error:
            self._count(error)
            return b""

    def _count(self, error: Exception) -> None:
        self._tally.count(
            "odometry history lost: late closures are placed between keyframes instead",
            f"temporary file: {error}" if isinstance(error, sqlite3.Error) else str(error),
        )
