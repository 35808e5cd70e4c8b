"""An upper bound on the drift between an old pose and a new one, which is seldom worked out anew.

The exact covariance costs a solve up the clique tree. So each leaf of the index keeps one, between
a pose of its own and a recent one. Any path between two poses bounds their relative covariance, so
adding the odometry at both ends makes that a bound for their neighbours, and for later poses.
"""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE
from robust_backend.solver.jit import Record, fixed, fixed_row, inner, leaf, store
from robust_backend.solver.marginals import project_relative
from robust_backend.solver.residuals import dot
from robust_backend.solver.tables import State


@leaf
def along_odometry(
    members: np.ndarray, tracks: np.ndarray, first: int, second: int, beyond: float
) -> float:
    """The variance that the steps between two poses give a point so far beyond them."""
    if members[first].chain != members[second].chain:
        return np.inf
    lever = abs(tracks[first].travel - tracks[second].travel) / np.sqrt(3.0) + beyond
    shift = abs(members[first].variances[0] - members[second].variances[0])
    return shift + abs(members[first].variances[1] - members[second].variances[1]) * lever**2


@leaf
def accepted_edges(totals: Record) -> int:
    """Beside the odometry."""
    count = 0
    for kind in range(CLOSURE, len(totals.statuses)):
        count += totals.statuses[kind, ACCEPTED]
    return count


@inner
def measure(state: State, node: Record, source: int, target: int) -> None:
    """Give a leaf the exact covariance."""
    project_relative(state, source, target)
    node.target = target
    for row in range(len(node.covariance)):
        store(node.covariance[row], fixed_row(state.workspace[0].product, row))


@leaf
def carry(node: Record, poses: np.ndarray, row: int, work: np.ndarray, spread: np.ndarray) -> float:
    """A leaf's covariance as that of another pose's position. Returns its trace."""
    back = group.between(fixed(poses[row].point), fixed(poses[node.target].point))
    dof, trace = len(work), 0.0
    side = 2 if dof == 3 else 3
    for axis in range(side):
        for k in range(dof):
            work[axis, k] = axis == k
        store(work[axis], group.row_times_adjoint(fixed_row(work, axis), back))
        for other in range(axis + 1):
            total = 0.0
            for k in range(dof):
                total += work[axis, k] * dot(fixed_row(node.covariance, k), fixed_row(work, other))
            spread[axis, other] = total
        trace += spread[axis, axis]
    return trace
