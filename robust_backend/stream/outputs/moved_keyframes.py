"""Which keyframes a mapper must draw, or draw again."""

from __future__ import annotations

import numpy as np

from robust_backend.stream.outputs.tables import keyframe_table, spatial_poses
from robust_backend.stream.solving.solution import Solution

NOTICEABLE = 0.02, 0.002  # metres, and radians: the same at a range of 10 m


class MovedKeyframes:
    """Compares with what was last sent, so that many small moves add up."""

    def __init__(self) -> None:
        self._graph_number: int | None = None
        self.forget()

    def forget(self) -> None:
        """Every keyframe is new again."""
        self._ids, self._poses = np.zeros(0, np.uint64), np.zeros((0, 7))
        self._placed = np.zeros(0, bool)

    def tables(self, solution: Solution) -> list[np.ndarray]:
        """What to send, in order. A table with no rows says that the graph has ended."""
        table, result, tables = keyframe_table(solution), solution.result, []
        if self._graph_number not in (None, solution.graph_number):
            tables.append(table[:0])
            self.forget()
        self._graph_number = solution.graph_number
        if result is None:
            return tables
        poses, due = spatial_poses(solution).copy(), np.ones(len(table), bool)
        known = np.searchsorted(result.ids, self._ids)  # a graph never loses a keyframe
        distances = np.linalg.norm(poses[known, :3] - self._poses[:, :3], axis=1)
        cosines = np.abs(np.einsum("ki,ki->k", poses[known, 3:], self._poses[:, 3:]))
        still = (distances <= NOTICEABLE[0]) & (cosines >= np.cos(NOTICEABLE[1] / 2))
        still &= result.placed[known] == self._placed
        due[known[still]], poses[known[still]] = False, self._poses[still]
        self._ids, self._poses, self._placed = result.ids, poses, result.placed
        return [*tables, table[due]] if due.any() else tables
