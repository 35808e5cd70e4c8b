"""Short cycles: two closures that lie near each other, and the odometry between their ends.

They hold little drift and owe nothing to the map, so they test closures even if the map is wrong.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind
from robust_backend.result import Result, Status

SAMPLES = 100  # closures, evenly spaced
PARTNERS = [2, 3, 5, 9]  # each is paired with these of its nearest, counting itself as the first


def usable(graph: Graph, result: Result, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the valid edges of a kind, and the places of their ends in the result."""
    rows = np.flatnonzero((result.kinds == kind) & (result.status_codes != Status.INVALID))
    return rows, np.searchsorted(result.ids, np.asarray(graph.pairs, np.uint64)[rows])


def measurements(graph: Graph, rows: np.ndarray) -> np.ndarray:
    poses = np.array(graph.measurements[rows], float)
    poses[..., 3:] /= np.linalg.norm(poses[..., 3:], axis=-1, keepdims=True)
    return poses


def _variances(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Those that edges state for one axis of translation and one of rotation, or NaN."""
    precisions = np.diagonal(graph.information[rows], axis1=-2, axis2=-1)
    logs, side = np.log(np.where(precisions > 0, precisions, np.nan)), graph.dimension
    return np.exp(-np.stack([logs[..., :side].mean(-1), logs[..., side:].mean(-1)], -1))


def _measure_every_axis(graph: Graph, result: Result, rows: np.ndarray) -> np.ndarray:
    """For each edge: is no sigma of it beyond a radian, or the size of the map?"""
    side = graph.dimension
    size = np.ptp(result.poses[:, :side], axis=0).max() if len(rows) else 0.0
    largest = np.where(np.arange(3 * side - 3) < side, size, 1.0)
    return ~(np.diagonal(graph.information[rows], axis1=1, axis2=2) * largest**2 < 1).any(1)


@dataclass(frozen=True)
class Cycles:
    dimension: int
    rows: np.ndarray  # (2, m) of the closures
    closures: np.ndarray  # (2, m) poses, as measured
    backward: np.ndarray  # (2, m): does the closure lead from its later pose to its earlier?
    hops: (
        np.ndarray
    )  # (2, m) poses: odometry from the first's earlier, and later, end to the other's
    steps: np.ndarray  # (m,) in both hops
    closure_variances: np.ndarray  # (m, 2) of both closures together
    step_variances: np.ndarray  # (2,) typical

    @classmethod
    def of(cls, graph: Graph, result: Result) -> Cycles:
        from scipy.spatial import KDTree

        rows, ends = usable(graph, result, Kind.CLOSURE)
        whole = _measure_every_axis(graph, result, rows)
        steps, _ = usable(graph, result, Kind.ODOMETRY)
        steps = steps[:: len(steps) // SAMPLES + 1]
        whole &= 2 * _measure_every_axis(graph, result, steps).sum() > len(steps)
        rows, ends = rows[whole], ends[whole]
        spans = np.sort(ends, axis=1)
        some = np.arange(0, len(rows), len(rows) // SAMPLES + 1)
        nearest = KDTree(spans).query(spans[some], PARTNERS, p=1)[1]
        pairs = np.stack([some.repeat(len(PARTNERS)), nearest.ravel()])
        pairs = np.unique(np.sort(pairs[:, pairs[1] < len(rows)], axis=0), axis=1)
        first, second = spans[pairs]
        linked = (result.segments[first] == result.segments[second]).all(1)
        pairs = pairs[:, linked & (first != second).any(1)]
        (first, second), reckoned = spans[pairs], result.dead_reckoning
        stated = _variances(graph, steps)
        return cls(
            graph.dimension,
            rows[pairs],
            measurements(graph, rows[pairs]),
            (ends[:, 0] > ends[:, 1])[pairs],
            arrays.between(reckoned[first.T], reckoned[second.T]),
            np.abs(second - first).sum(1),
            _variances(graph, rows[pairs]).sum(0),
            np.median(stated, axis=0) if len(stated) else np.full(2, np.nan),
        )

    def __len__(self) -> int:
        return len(self.steps)

    def errors(self, closures: np.ndarray) -> np.ndarray:
        """The twist that is left round each cycle, if its closures measure this."""
        first, second = np.where(self.backward[..., None], arrays.inverse(closures), closures)
        one_way, other = arrays.compose(first, self.hops[1]), arrays.compose(self.hops[0], second)
        return arrays.log(arrays.between(one_way, other))

    @property
    def lengths(self) -> np.ndarray:
        """Of each cycle's four sides, on average."""
        sides = np.concatenate([self.closures, self.hops])[..., : self.dimension]
        return np.linalg.norm(sides, axis=2).mean(0)
