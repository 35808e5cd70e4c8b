"""Whether the verdicts leave reason to look for a different map."""

from __future__ import annotations

import numpy as np

from robust_backend.robust import noise_floor, refinement
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, REJECTED

DISPUTED = 0.03  # the share of excluded edges from which other maps are looked for
SLIGHT = 0.1  # what an edge that misses only slightly counts for in that share
FAR = 5.0  # steps
ESTABLISHED = 100  # accepted edges, from which a map is seldom overturned


def is_disputed(store: Store) -> bool:
    """Is a search worth its work? References share their errors, so with them it always is."""
    references = store.verdicts["kind"][store.open_rows(accepted=True)] > CLOSURE
    return bool(references.any()) or has_misfits(store)


def has_misfits(store: Store) -> bool:
    """Could a different map explain the edges? Not if nearly all fit as they came."""
    verdicts = store.verdicts
    accepted, excluded = store.open_rows(accepted=True), store.open_rows(accepted=False)
    # Under guessed noise, the gate may have let a mistake move the map.
    moved = verdicts["miss"][accepted, 0] > FAR * store.mean_step
    misfits = np.where(noise_floor.miss_slightly(store, excluded), SLIGHT, 1.0).sum()
    return bool(
        (store.slips and len(accepted) + len(excluded))
        or (store.odometry_guessed and moved.any())
        or misfits + refinement.wrapped(store) > DISPUTED * len(accepted)
    )


def is_uncontested(store: Store, accepted: int, excluded_in_clusters: int) -> bool:
    """Is a map of many closures in dispute only because of lone ones? They suggest no other.

    Where most closures are false, a few of them form clusters by chance.
    """
    totals = store.totals
    plain = not (store.slips or store.odometry_guessed or totals["statuses"][CLOSURE + 1 :].any())
    by_chance = DISPUTED * max(totals["statuses"][CLOSURE, REJECTED] - accepted, 0)
    return plain and accepted > ESTABLISHED and excluded_in_clusters <= by_chance
