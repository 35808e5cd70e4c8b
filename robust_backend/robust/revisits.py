"""How much a map lays its path on itself.

A front-end finds some share of the places where the path meets itself. The more such places a map
has, the less a closure that fits one of them proves, and the more closures are missing. Without
this term, a map crumpled until every closure fits would score best.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE
from robust_backend.solver.jit import entry
from robust_backend.solver.tables import NONE

SAMPLES = 400  # poses, evenly spaced along the path
RADIUS = 0.15  # of the spread of the route


@entry
def _overlap(points: np.ndarray, travel: np.ndarray, frames: np.ndarray) -> float:
    """The mean of a kernel of unit radius and area, over pairs that are far apart on the path."""
    total = 0.0
    for first in range(len(points)):
        for second in range(first):
            square = 0.0
            for k in range(points.shape[1]):
                square += (points[first, k] - points[second, k]) ** 2
            if square < 1 and abs(travel[first] - travel[second]) > 3:
                total += (frames[first] == frames[second]) * (1 - square) ** 2
    return 3 / np.pi * total / (len(points) ** 2 / 2)


def log_prior(store: Store, poses: np.ndarray) -> float:
    """Over the accepted closures of the skeleton that would each be a new mistake if false."""
    count = np.count_nonzero(_are_new(store, store.open_rows(accepted=True)))
    return -count * log_crowding(store, poses) if count else 0.0


def costs(store: Store, rows: np.ndarray) -> np.ndarray:
    """What that prior would take for accepting each of these edges."""
    new = _are_new(store, rows)
    return new * (log_crowding(store, store.solver.estimates()) if new.any() else 0.0)


def _are_new(store: Store, rows: np.ndarray) -> np.ndarray:
    verdicts = store.verdicts
    new = (verdicts["kind"][rows] == CLOSURE) & (verdicts["parent"][rows] == NONE)
    return new & store.in_skeleton


def log_crowding(store: Store, poses: np.ndarray) -> float:
    """What each accepted closure loses, because the path meets itself more often than by chance."""
    solver, tracks = store.solver, store.tracks
    segments = solver.poses["segment"][1:]
    order = 1 + np.argsort(segments, kind="stable")
    travel = np.cumsum(np.maximum(np.diff(tracks["travel"][order], prepend=0.0), 0.0))
    places = np.searchsorted(travel, np.linspace(0, travel[-1], SAMPLES))
    rows = order[places]
    frames = solver.segments["frame"][segments[rows - 1]]
    points, spread = poses[rows, : solver.dimension], float(store.totals["spread"])
    radius = RADIUS * min(spread, np.sqrt(2 * points.var(0).sum()))
    if not radius > 0:
        return 0.0
    overlap = _overlap(points / radius, travel[places] / radius, frames)
    by_chance = (radius / spread / PRIORS.false_widths[0]) ** 2
    return float(np.log1p(overlap / by_chance / PRIORS.crowding))
