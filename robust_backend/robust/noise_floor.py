"""A floor under the noise factors of the full graph.

Where some closures are far more exact than others, the likeliest noise excludes the rest, although
they miss the map by less than they state, and by far less than a false match would.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust import noise
from robust_backend.robust.methods import robust_rows
from robust_backend.robust.store.insertion import usual_family
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, REJECTED

STEP = 2.5  # the ratio by which the floor rises or falls


def miss_slightly(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each edge: is it a closure that missed the map by no more than a poor sensor's would?"""
    near = (store.verdicts["miss"][rows] < noise.poor_sigmas(store)[CLOSURE]).all(1)
    return near & (store.verdicts["kind"][rows] == CLOSURE)


def is_too_low(store: Store) -> bool:
    """Do the tightened sigmas exclude more such closures than `confidence` allows?"""
    rows, verdicts = store.open_rows(accepted=False), store.verdicts
    rows = rows[(verdicts["status"][rows] == REJECTED) & miss_slightly(store, rows)]
    excess = verdicts["chi2"][rows] / store.model["gate_limits"][verdicts["rank"][rows]]
    curable = (excess > 1) & (excess * _closure_factor(store) ** 2 < 1)
    true = len(rows) + np.count_nonzero(verdicts["kind"][robust_rows(store)] == CLOSURE)
    return bool(curable.sum() > (1 - store.config.confidence) * true)


def _closure_factor(store: Store) -> float:
    factors = store.model["factors"][usual_family(store.totals["members"], CLOSURE)]
    return max(float(factors.min()), store.least_factor)


def lift(store: Store) -> None:
    """Put it above the closures' present factor, and bring all factors up to it."""
    store.set_least_factor(min(STEP * _closure_factor(store), 1.0))
    noise.nearest(store, np.maximum(store.model["factors"], store.least_factor)).apply()


def lower(store: Store) -> None:
    """What called for the floor may be a small part of the data by now."""
    store.set_least_factor(store.least_factor / STEP)
