"""Keeping Python's garbage collector from stalling the node.

A full collection stops every thread while it walks all objects, which takes a tenth of a second
with a large map. So what survives a slow one is frozen, and later ones walk only what is newer.
"""

from __future__ import annotations

import gc
import time

_SLOW_SECONDS = 0.01
_FULL = 2  # the generation of a full collection


def keep_collections_short() -> None:
    started = 0.0

    def watch(phase: str, details: dict[str, int]) -> None:
        nonlocal started
        if phase == "start":
            started = time.thread_time()
        elif details["generation"] == _FULL and time.thread_time() - started > _SLOW_SECONDS:
            gc.freeze()

    gc.callbacks.append(watch)


def release_frozen() -> None:
    """Call this when a map is dropped: frozen objects that form cycles would never be freed."""
    gc.unfreeze()
