"""The keyframes of a fixed map that a pose may be near."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from robust_backend.geometry import arrays
from robust_backend.geometry.poses import Pose
from robust_backend.result import Result

NEAREST = 256  # keyframes that are looked at
CELLS = 4  # to a reach. The oldest keyframe in a cell stands for it, however many passes there were


class StoredPlaces:
    def __init__(self, map_: Result, reach: float) -> None:
        self.reach, self._map = reach, map_
        points, placed = arrays.to_3d(map_.poses)[:, :3], np.flatnonzero(map_.placed)
        cells = np.floor(points[placed] * CELLS / reach)
        self._rows = placed[np.unique(cells, axis=0, return_index=True)[1]]
        self._tree = KDTree(points[self._rows])
        self._travel = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]

    def near(self, pose: Pose, covariance: np.ndarray) -> list[int]:
        """Ids, likeliest first."""
        from robust_backend.proximity import selection  # which loads numba

        spread = covariance[:3, :3]
        radius = self.reach + selection.SIGMAS * np.sqrt(spread.trace())
        places = self._tree.query(pose[:3], NEAREST, distance_upper_bound=radius)[1]
        rows = self._rows[places[places < len(self._rows)]]
        found = np.zeros(len(rows), selection.NEARBY_POSE)
        found["offset"] = arrays.between(np.array(pose), arrays.to_3d(self._map.poses[rows]))[:, :3]
        found["row"], found["travel"] = rows, self._travel[rows]
        found["segment"] = self._map.segments[rows]
        return list(self._map.ids[selection.select_among(found, spread, self.reach)].tolist())
