"""The default gate's opinion of a map that another gate has made.

Those gates never try a cluster that they have locked out, so its misses alone cannot tell whether
the cluster or the map is wrong.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.graph import robots_of
from robust_backend.result import Doubt, Result
from robust_backend.robust import alignment, doubts
from robust_backend.robust.doubts import wording
from robust_backend.robust.doubts.map_fit import INLIER, LEAST_SHIFT
from robust_backend.robust.store.store import Store


def is_needed(store: Store, result: Result) -> bool:
    return store.config.gate != "evidence" and result.sound and doubts.has_unopposed_cluster(store)


def added(store: Store, result: Result, default: Result) -> Result:
    """The result, with a doubt if the default gate's map differs because it believes more."""
    distance = alignment.distance(result.poses, default.poses)
    least = LEAST_SHIFT * store.totals["spread"]
    rows = np.flatnonzero((default.weights >= INLIER) & (result.weights < INLIER))
    if distance < least or not len(rows):
        return result
    row, side = int(rows[np.argmax(result.chi2[rows])]), result.dimension
    twists = arrays.log(arrays.between(result.poses, default.poses))
    metres, radians = (np.linalg.norm(part, axis=1) for part in np.split(twists, [side], axis=1))
    robots, back = np.unique(robots_of(result.ids)[::-1], return_index=True)
    doubt = Doubt(
        wording.second_opinion(distance, result.kinds[row], len(rows)),
        tuple(result.pairs[row].tolist()),
        row,
        float(metres.max()),
        float(radians.max()),
        tuple(robots[metres[::-1][back] > least].tolist()),
    )
    return replace(result, doubt_details=(doubt,))
