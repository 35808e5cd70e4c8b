"""How the published map fits each edge, as every kind of doubt needs it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from robust_backend.result import Doubt
from robust_backend.robust import frames, noise
from robust_backend.robust.rivals import DIFFERENT
from robust_backend.robust.store.neighbours import NEARBY
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, GRAVITY, ODOMETRY, Reason
from robust_backend.solver.tables import WORLD

LEAST_SHIFT = 2 * DIFFERENT  # of the route's spread: no doubt is raised about less
INLIER = 0.5  # the weight from which the map follows an edge


class MapFit:
    """Poses are the solver's rows, which are in order of arrival, whichever robot they are of."""

    def __init__(
        self, store: Store, ids: Sequence[int], residuals: np.ndarray | None = None
    ) -> None:
        """`ids` are by the solver's row. `residuals` are every edge's, if they are at hand."""
        self.store, self.ids, self.verdicts, self._residuals = store, ids, store.verdicts, residuals
        edges = store.solver.edges
        self.early = np.minimum(edges["source"], edges["target"])
        self.late = np.maximum(edges["source"], edges["target"])
        self.kinds, self.segments = self.verdicts["kind"], store.solver.poses["segment"]
        self.weights = edges["weight"] * (self.verdicts["status"] == ACCEPTED)
        self.least_shift = LEAST_SHIFT * float(store.totals["spread"])
        self.poor_sigmas = noise.poor_sigmas(store)

    @cached_property
    def errors(self) -> np.ndarray:
        errors = self._residuals
        if errors is None:
            errors = self.store.solver.residuals(np.arange(len(self.kinds)))
        return np.where(self.verdicts["measured"], errors, 0.0)

    @cached_property
    def misses(self) -> np.ndarray:
        """Metres and radians."""
        return self.store.lengths(self.errors)

    @cached_property
    def near(self) -> np.ndarray:
        """For each edge: does the map miss it by less than a poor closure's sigmas?"""
        metres, radians = self.poor_sigmas[CLOSURE]
        return (self.misses[:, 0] < metres) & (self.misses[:, 1] < radians)

    @cached_property
    def inliers(self) -> np.ndarray:
        """The rows of the closures, fixes and priors that the map follows or agrees with."""
        follows = (self.weights >= INLIER) | (self.weights > 0) & self.near
        follows &= self.verdicts["reason"] != Reason.SUMMARY
        return np.flatnonzero(follows & (self.kinds != ODOMETRY) & (self.kinds != GRAVITY))

    @cached_property
    def long_inliers(self) -> np.ndarray:
        """Those of them that reach further than a few steps."""
        early, late = self.early[self.inliers], self.late[self.inliers]
        apart = np.abs(self.along[late] - self.along[early]) > NEARBY
        return self.inliers[apart | (self.segments[early] != self.segments[late])]

    @cached_property
    def along(self) -> np.ndarray:
        """For each pose, its place when the segments are laid end to end. The world's is 0."""
        places = np.empty(len(self.segments), int)
        places[np.argsort(self.segments, kind="stable")] = np.arange(len(places))
        return places

    def robots_on(self, segments: np.ndarray) -> np.ndarray:
        """Those whose newest pose is on one of the segments in this mask."""
        robots, newest = self.store.newest_poses()
        return robots[segments[self.segments[newest]]]

    def uncorrected(self, robots: Any, reliable: int, last: int) -> np.ndarray:
        """Those of these robots that no edge, since pose `last`, has tied to the world or to a pose
        up to `reliable`."""
        rows = self.long_inliers
        rows = rows[(self.early[rows] <= reliable) & (self.late[rows] > last)]
        return np.setdiff1d(robots, self.store.robots(rows))

    def doubt(
        self, template: str, poses: Iterable[Any], row: Any, miss: Any, robots: Iterable[int]
    ) -> Doubt:
        """It names these poses, and then the ends of the edge in `row`, unless that is None."""
        if row is not None:
            row, edge = int(row), self.store.solver.edges[row]
            poses = [*poses, *(edge[end] for end in frames.ENDS if edge[end] != WORLD)]
        ids = tuple(int(self.ids[pose]) for pose in poses)
        return Doubt(template, ids, row, float(miss[0]), float(miss[1]), tuple(map(int, robots)))
