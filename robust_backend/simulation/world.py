"""Simulated pose graphs with their truth."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind


@dataclass(frozen=True)
class Edges:
    """Columns with a row for each edge. Ends are rows of the truth, not ids."""

    ends: np.ndarray  # (m, 2); an absolute reference names its pose twice
    measurements: np.ndarray
    information: np.ndarray  # of the noise that was really drawn
    kinds: np.ndarray
    false: np.ndarray  # made-up closures and displaced fixes
    slipped: np.ndarray

    @classmethod
    def of(
        cls,
        kind: Kind,
        ends: np.ndarray,
        measurements: np.ndarray,
        information: np.ndarray,
        false: np.ndarray | bool = False,
    ) -> Edges:
        """Edges of one kind. A single matrix or flag serves for all of them."""
        count = len(ends)
        matrices = np.broadcast_to(information, (count, *information.shape[-2:]))
        kinds, flags = np.full(count, kind, np.uint8), np.full(count, false)
        return cls(ends, measurements, matrices, kinds, flags, np.zeros(count, bool))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, rows: Any) -> Edges:
        return Edges(*(column[rows] for column in self._columns()))

    def __add__(self, other: Edges) -> Edges:
        return Edges(*map(np.concatenate, zip(self._columns(), other._columns())))

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(self)]

    def residuals(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """(m, dof) errors of the measurements, given the poses at the two ends of each edge."""
        return arrays.log(arrays.between(arrays.compose(starts, self.measurements), ends))

    def chi2(self, poses: np.ndarray) -> np.ndarray:
        """The squared error of each odometry edge or closure, in real sigmas."""
        errors = self.residuals(poses[self.ends[:, 0]], poses[self.ends[:, 1]])
        return np.einsum("ki,kij,kj->k", errors, self.information, errors)


@dataclass(frozen=True)
class World:
    """A run, and the answer key that no solver sees."""

    ids: np.ndarray  # (n,) uint64, ascending
    truth: np.ndarray  # (n, 3) or (n, 7); the first pose is at the origin
    stamps: np.ndarray  # (n,) seconds
    edges: Edges  # in arrival order
    description: str
    sigma_factor: float = 1.0  # stated over real sigmas of odometry and closures; NaN: not stated

    @property
    def dimension(self) -> int:
        return 2 if self.truth.shape[1] == 3 else 3

    @property
    def false(self) -> np.ndarray:
        """For each edge, whether it is a made-up closure or a displaced fix."""
        return self.edges.false

    @property
    def slipped(self) -> np.ndarray:
        """For each edge, whether it is odometry that slipped."""
        return self.edges.slipped

    @property
    def graph(self) -> Graph:
        """What a solver is given: a new copy of the edges, in arrival order, as stated."""
        edges = self.edges
        factors = np.where(edges.kinds <= Kind.CLOSURE, self.sigma_factor, 1.0)
        information = edges.information / factors[:, None, None] ** 2
        pairs, measurements = self.ids[edges.ends], edges.measurements.copy()
        return Graph(self.dimension, pairs, measurements, information, edges.kinds.copy())

    def dead_reckoning(self) -> np.ndarray:
        """The poses from odometry alone. A gap in it is bridged by the true motion."""
        odometry = self.edges[self.edges.kinds == Kind.ODOMETRY]
        steps = np.r_[self.truth[:1], arrays.between(self.truth[:-1], self.truth[1:])]
        steps[odometry.ends[:, 1]] = odometry.measurements
        return arrays.accumulate(steps)

    def changed(self, note: str, **changes: Any) -> World:
        """A copy with these changes and the note, its edges put back in arrival order."""
        world = replace(self, description=f"{self.description}, {note}", **changes)
        times = world.stamps[world.edges.ends]
        order = np.lexsort((times.min(axis=1), world.edges.kinds, times.max(axis=1)))
        return replace(world, edges=world.edges[order])
