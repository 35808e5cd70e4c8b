"""A graph's records in memory, in case its file is destroyed."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Sequence
from pathlib import Path

from robust_backend.formats.database.file import parse, read_rows, reading
from robust_backend.stream.log.records import Record

_ROWS_AT_ONCE = 4096


class Backup:
    """Records that a resume has not read are fetched afterwards, a few at a time."""

    def __init__(self, unread: int = 0) -> None:
        self._count, self._next = unread, 0
        self._rows: list[bytes] = []  # of those
        self._later: list[bytes] = []  # pickled, which halves their size

    @property
    def is_whole(self) -> bool:
        return self._next >= self._count

    def add(self, log: Sequence[Record]) -> None:
        self._later.append(pickle.dumps(log))

    def fetch(self, path: Path) -> None:
        """Raises `DamagedError` if the file's older records are damaged."""
        with reading(path) as connection:
            rows = read_rows(connection, self._next, min(_ROWS_AT_ONCE, self._count - self._next))
            self._rows.append(zlib.compress(pickle.dumps(list(rows)), 1))
        self._next += _ROWS_AT_ONCE

    def records(self) -> list[Record]:
        rows = (row for block in self._rows for row in pickle.loads(zlib.decompress(block)))
        later = (record for block in self._later for record in pickle.loads(block))
        return [*(parse(*row) for row in rows), *later]
