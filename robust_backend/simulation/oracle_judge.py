"""Whether poses are about as near the truth as the data allow, without the solver's code."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.accuracy import absolute_error, positions
from robust_backend.simulation.scoring import has_positions, least_squares
from robust_backend.simulation.world import World

TIMES_ORACLE = 2.0
SLACK = 0.1  # metres


class OracleJudge:
    """Allows twice the oracle's error, plus 0.1 m.

    Errors are RMS distances from the truth in metres: absolute if there are fixes or priors, else
    after rigid alignment. The live estimate of an online solver may be twice as far off.
    """

    def __init__(self, world: World) -> None:
        self.truth, self.absolute = world.truth, has_positions(world.edges)
        self.allowed = TIMES_ORACLE * self.error(oracle(world)) + SLACK

    def error(self, poses: np.ndarray) -> float:
        if poses.shape != self.truth.shape or not np.isfinite(poses).all():
            return np.inf
        if not self.absolute:
            return absolute_error(poses, self.truth)
        misses = positions(poses) - positions(self.truth)
        return float(np.sqrt(np.mean(np.sum(misses**2, axis=1))))

    def solved(self, poses: np.ndarray, live: np.ndarray | None = None) -> bool:
        live_is_right = live is None or self.error(live) <= 2 * self.allowed
        return live_is_right and self.error(poses) <= self.allowed


def situation_solved(world: World, poses: np.ndarray) -> bool:
    """Whether the poses' error is at most twice the oracle's, plus 0.1 m."""
    return OracleJudge(world).solved(poses)


def oracle(world: World) -> np.ndarray:
    """The least-squares poses from the true edges, references included, with honest noise.

    Data cannot tell which step is at fault between two poses that have a closure, a fix or a prior.
    So each step of such a stretch has the stretch's mean square bias added to its variance.
    """
    edges = world.edges[~world.false & ~world.edges.copied]
    observed = np.zeros(len(world.truth), bool)
    observed[edges.ends[np.isin(edges.kinds, (Kind.CLOSURE, Kind.PRIOR, Kind.GNSS))]] = True
    steps = edges.kinds == Kind.ODOMETRY
    stretches = np.cumsum(observed)[edges.ends[steps, 0]]
    squares = np.zeros((len(observed) + 1, edges.bias.shape[1]))
    residuals = arrays.log(arrays.inverse(arrays.exp(edges.bias[steps])))  # that the bias leaves
    np.add.at(squares, stretches, residuals**2)
    variances = squares[stretches] / np.bincount(stretches)[stretches, None]
    covariances = np.linalg.inv(edges.information[steps])
    covariances += variances[:, :, None] * np.eye(variances.shape[1])
    return least_squares(edges.updated(steps, information=np.linalg.inv(covariances)), world.truth)
