"""The core's row for each edge between two keyframes."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_NEWEST = 256  # entries that are searched first


class Entry(NamedTuple):
    place: int  # in the table
    from_id: int
    to_id: int
    row: int
    measurement: int = 0  # these two are digests
    information: int = 0


_WIDTH = len(Entry._fields) - 1


class EdgeRows:
    """A packed table. A search costs as much as it goes back."""

    def __init__(self) -> None:
        self._table = array("Q")

    def add(self, from_id: int, to_id: int, row: int, digests: tuple[int, int] = (0, 0)) -> None:
        self._table.extend((from_id, to_id, row, *digests))

    def set_information(self, entry: Entry, digest: int) -> None:
        self._table[(entry.place + 1) * _WIDTH - 1] = digest

    def between(self, first: int, second: int) -> Iterator[Entry]:
        """The edges in either direction, newest first."""
        end, size = len(self._table) // _WIDTH, _NEWEST
        a, b = np.uint64(first), np.uint64(second)
        while end:
            start = max(end - size, 0)
            part = self._table[start * _WIDTH : end * _WIDTH]
            entries = np.frombuffer(part, np.uint64).reshape(-1, _WIDTH)
            sources, targets = entries[:, 0], entries[:, 1]
            found = ((sources == a) & (targets == b)) | ((sources == b) & (targets == a))
            for place in np.flatnonzero(found)[::-1].tolist():
                yield Entry(start + place, *entries[place].tolist())
            end, size = start, 4 * size
