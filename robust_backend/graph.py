"""A pose graph as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

MAX_POSES = 10_000_000
MAX_EDGES = 40_000_000
ROBOT_SHIFT = 56  # an id's top byte is its robot


class Kind(IntEnum):
    """What an edge is. The values are the codes in the node's edge table."""

    ODOMETRY = 0
    CLOSURE = 1
    PRIOR = 2
    GNSS = 3
    GRAVITY = 4


@dataclass(frozen=True)
class Graph:
    """Edges in the order read or added, and the poses that were stated with them.

    A pose is (x, y, yaw) or (x, y, z, qx, qy, qz, qw). Information is translation first, then
    rotation in radians, in the frame of the measured pose; a matrix of all NaN means "not stated".

    An absolute reference names its pose twice in `pairs`:

    - `PRIOR` and `GNSS` measure the pose in the world. Where the information has no rotation part,
      the position alone counts, and it is that of the point `offsets[row]` of the body.
    - `GRAVITY` holds the body's unit up vector in the translation part of its measurement, and
      1 / sigma^2 in `information[row, 3, 3]` and `[row, 4, 4]`.
    """

    dimension: int
    pairs: np.ndarray  # (m, 2) uint64: the measurement is pairs[k, 1] seen from pairs[k, 0]
    measurements: np.ndarray  # (m, 3) or (m, 7)
    information: np.ndarray  # (m, 3, 3) or (m, 6, 6)
    kinds: np.ndarray  # (m,) uint8, of Kind
    vertex_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    vertex_poses: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    fixed: int | None = None  # the pose that stays at its vertex; by default the lowest id
    offsets: np.ndarray | None = None  # (m, dimension); None is all zero
    overrides: np.ndarray | None = None  # (m,) int8: 1 trusted, -1 vetoed; None is all zero
    odometry_scale_known: bool = True  # False if its information is only a guess in size
    notes: tuple[str, ...] = ()  # what the reader repaired or skipped, for the user

    def take(self, rows: np.ndarray) -> Graph:
        """The same poses with only these edges, given as indices or as a mask."""
        names = ("pairs", "measurements", "information", "kinds", "offsets", "overrides")
        columns = {name: getattr(self, name) for name in names}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})


def robots_of(ids: np.ndarray) -> np.ndarray:
    """The robot of each id: its top byte, as in Kimera's and GTSAM's keys."""
    return (ids >> np.uint64(ROBOT_SHIFT)).astype(np.uint8)
