"""The core's row for each edge between two keyframes."""

from __future__ import annotations

from array import array
from collections.abc import Iterator

import numpy as np

_NEWEST = 256  # entries that are searched first


class EdgeRows:
    """A packed table of two ids, a row and some digests. A search costs as much as it goes back."""

    def __init__(self, digests: int) -> None:
        self._table, self._width = array("Q"), 3 + digests

    def add(self, from_id: int, to_id: int, row: int, *digests: int) -> None:
        self._table.extend((from_id, to_id, row, *digests))

    def set_last_digest(self, place: int, digest: int) -> None:
        self._table[(place + 1) * self._width - 1] = digest

    def between(self, first: int, second: int) -> Iterator[tuple[int, list[int]]]:
        """The place and the entry of each edge in either direction, newest first."""
        end, size = len(self._table) // self._width, _NEWEST
        while end:
            start = max(end - size, 0)
            part = self._table[start * self._width : end * self._width]
            entries = np.frombuffer(part, np.uint64).reshape(-1, self._width)
            a, b = np.uint64(first), np.uint64(second)
            sources, targets = entries[:, 0], entries[:, 1]
            found = ((sources == a) & (targets == b)) | ((sources == b) & (targets == a))
            for place in np.flatnonzero(found)[::-1].tolist():
                yield start + place, entries[place].tolist()
            end, size = start, 4 * size
