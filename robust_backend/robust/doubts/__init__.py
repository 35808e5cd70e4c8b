"""Reasons to think that the map is wrong. Looking for them changes nothing.

Apart from the rivals, which only the default gate's trials find, they need no more than the map.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from robust_backend.result import Doubt
from robust_backend.robust.doubts import joins, misfits, near_ties
from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.rivals import Rival
from robust_backend.robust.store.store import Store

MOST = 3  # doubts of one kind


def find(fit: MapFit, rivals: Sequence[Rival]) -> tuple[Doubt, ...]:
    """The solver's deltas must be current."""
    store = fit.store
    if not len(store.solver.segments):
        return ()
    kinds = [joins.unplaced(fit)]
    if store.totals["judged"]:
        kinds += [
            misfits.bent_odometry(fit),
            misfits.contradicted_edge(fit),
            misfits.excluded_clusters(fit),
            misfits.outvoted_references(fit),
            near_ties.best_rival(fit, rivals),
            joins.weak_joins(fit),
            near_ties.lone_closures(fit),
        ]
    return tuple(doubt for kind in kinds for doubt in islice(kind, MOST))


def has_unopposed_cluster(store: Store) -> bool:
    return bool(store.totals["judged"]) and any(
        map(len, misfits.unopposed_clusters(MapFit(store, ()), 0))
    )
