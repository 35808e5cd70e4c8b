"""How the tables grow. Copying a large one would hold up an update, so that is made rare."""

from __future__ import annotations

import os
import resource

import numpy as np

LARGE = 2**23  # bytes, which take a few milliseconds to copy
LEAP = 128  # times its size that a large table reserves. Rows cost no memory until they are used.


def largest_reservation() -> int:
    """In bytes. The system refuses one that exceeds its memory, used or not."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return 0  # unused rows would count against that limit
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4


def grown(table: np.ndarray, rows: int) -> np.ndarray:
    """The table, or a zero-padded copy if it has fewer rows than asked."""
    if rows <= len(table):
        return table
    if table.nbytes >= LARGE:
        rows = max(rows, min(LEAP * table.nbytes, largest_reservation()) // table.itemsize)
    longer = np.zeros(max(rows, 2 * len(table)), table.dtype)
    longer.view(np.uint8)[: table.nbytes] = table.view(np.uint8)
    return longer
