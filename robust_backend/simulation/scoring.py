"""Whether a solver got a world right, judged without any of the solver's code."""

from __future__ import annotations

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.accuracy import absolute_error, extent
from robust_backend.simulation.world import Edges, World

MOST_OF_EXTENT = 0.005
MOST_OF_DRIFT = 0.1
_NUDGE = 1e-6  # the step of the finite differences


class Judge:
    """Compares poses with the best that the true odometry and closures allow.

    Errors are RMS distances after rigid alignment, as a share of the map's extent. A world is
    solved when the error is at most 0.5%, and at most a tenth of dead reckoning's. The live
    estimate of an online solver, before its final solve, may be twice as far off.
    """

    def __init__(self, world: World) -> None:
        self.reference = optimum(world)
        self.allowed = min(MOST_OF_EXTENT, MOST_OF_DRIFT * self.error(world.dead_reckoning()))

    def error(self, poses: np.ndarray) -> float:
        if poses.shape != self.reference.shape:
            return np.inf
        return absolute_error(poses, self.reference) / extent(self.reference)

    def solved(self, poses: np.ndarray, live: np.ndarray | None = None) -> bool:
        live_is_right = live is None or self.error(live) <= 2 * self.allowed
        return live_is_right and self.error(poses) <= self.allowed


def optimum(world: World) -> np.ndarray:
    """The least-squares poses from the true odometry and closures, with their real sigmas.

    Gauss-Newton from the truth, on scipy's sparse LU. Absolute references take no part.
    """
    odometry = (world.edges.kinds == Kind.ODOMETRY) & ~world.slipped
    return least_squares(world.edges[odometry | world.true_closures], world.truth)


def has_positions(edges: Edges) -> bool:
    """Whether a fix or a prior ties the map to the world."""
    return bool(np.isin(edges.kinds, (Kind.PRIOR, Kind.GNSS)).any())


def least_squares(edges: Edges, poses: np.ndarray) -> np.ndarray:
    """The optimum near these poses. The first stays still, unless references place the map."""
    cost = edges.chi2(poses).sum()
    for _ in range(200):
        step = _gauss_newton_step(edges, poses)
        for _ in range(30):
            trial = arrays.retract(poses, step)
            gain = cost - edges.chi2(trial).sum()
            if gain >= 0:
                poses, cost = trial, cost - gain
                break
            step /= 2
        if gain <= 1e-10 * cost + 1e-12:
            break
    return poses


def _gauss_newton_step(edges: Edges, poses: np.ndarray) -> np.ndarray:
    """(n, dof) twists."""
    dof = edges.information.shape[1]
    held = 0 if has_positions(edges) else dof
    starts, ends = poses[edges.ends[:, 0]], poses[edges.ends[:, 1]]
    blocks = np.empty((len(edges), 2, dof, dof))
    for axis, nudge in enumerate(_NUDGE * np.eye(dof)):
        blocks[:, 0, :, axis] = edges.residuals(arrays.retract(starts, nudge), ends)
        blocks[:, 0, :, axis] -= edges.residuals(arrays.retract(starts, -nudge), ends)
        blocks[:, 1, :, axis] = edges.residuals(starts, arrays.retract(ends, nudge))
        blocks[:, 1, :, axis] -= edges.residuals(starts, arrays.retract(ends, -nudge))
    free_axes = 1e-12 * np.eye(dof) * (edges.kinds > Kind.CLOSURE)[:, None, None]
    whiten = np.linalg.cholesky(edges.information + free_axes).transpose(0, 2, 1)
    whitened = (whiten[:, None] @ blocks / (2 * _NUDGE)).reshape(-1, dof, dof)
    layout = (whitened, edges.ends.ravel(), 2 * np.arange(len(edges) + 1))
    shape = (len(edges) * dof, len(poses) * dof)
    jacobian = scipy.sparse.bsr_matrix(layout, shape=shape).tocsc()[:, held:]
    errors = (whiten @ edges.residuals(starts, ends)[..., None]).ravel()
    normal = jacobian.T @ jacobian
    normal += scipy.sparse.diags(1e-14 * normal.diagonal() + 1e-12)  # for parts that nothing holds
    factors = scipy.sparse.linalg.splu(
        normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return np.r_[np.zeros(held), factors.solve(-jacobian.T @ errors)].reshape(-1, dof)
