"""GTSAM with its default settings, told which edges are odometry.

Graphs have ids 0..n-1 and one chain of odometry. Building the factors is not timed.
"""

from __future__ import annotations

from time import perf_counter
from typing import Any

import gtsam
import numpy as np
from scipy.special import chdtri

from benchmarks.ours import Answer, arrivals
from robust_backend import Graph, Kind
from robust_backend.geometry import arrays
from robust_backend.geometry.conventions import swap_rotation_first


def levenberg_marquardt(graph: Graph) -> Answer:
    problem, start = _problem(graph.dimension, _factors(graph)), _dead_reckoning(graph)
    began = perf_counter()
    values = gtsam.LevenbergMarquardtOptimizer(problem, start).optimize()
    seconds = perf_counter() - began
    return Answer(_poses(values, graph.dimension), np.ones(len(graph.kinds), bool), seconds)


def gnc(graph: Graph) -> Answer:
    problem, start = _problem(graph.dimension, _factors(graph)), _dead_reckoning(graph)
    parameters = gtsam.GncLMParams()
    parameters.setKnownInliers([0, *(1 + np.flatnonzero(graph.kinds == Kind.ODOMETRY)).tolist()])
    began = perf_counter()
    optimizer = gtsam.GncLMOptimizer(problem, start, parameters)
    values = optimizer.optimize()
    seconds = perf_counter() - began
    return Answer(_poses(values, graph.dimension), optimizer.getWeights()[1:] > 0.5, seconds)


def isam2(graph: Graph, kernel: Any = None, limit: float = np.inf, check_every: int = 1) -> Answer:
    """One update for each pose. If Cholesky breaks down, only a second run with QR is timed.

    It stops at a multiple of `check_every` poses, once it has taken `limit` seconds.
    """
    try:
        return _isam2(graph, _factors(graph, kernel), "CHOLESKY", limit, check_every)
    except RuntimeError:
        return _isam2(graph, _factors(graph, kernel), "QR", limit, check_every)


def isam2_dcs(graph: Graph) -> Answer:
    """DCS at the scale that leaves 99% of true closures their full weight."""
    scale = chdtri(graph.information.shape[1], 0.01)
    return isam2(graph, gtsam.noiseModel.mEstimator.DCS.Create(scale))


def _isam2(
    graph: Graph, factors: list[Any], factorization: str, limit: float, check_every: int
) -> Answer:
    parameters = gtsam.ISAM2Params()
    parameters.setFactorization(factorization)
    solver, origin = gtsam.ISAM2(parameters), arrays.identity(graph.dimension)
    solver.update(_problem(graph.dimension, []), _values(origin[None]))
    read = solver.calculateEstimatePose2 if graph.dimension == 2 else solver.calculateEstimatePose3
    pose, updates, deadline = _pose(origin), [], perf_counter() + limit
    for key, rows in enumerate(arrivals(graph), start=1):
        began = perf_counter()
        news, guess = gtsam.NonlinearFactorGraph(), gtsam.Values()
        for row in rows:
            news.add(factors[row])
        guess.insert(key, pose.compose(factors[rows.start].measured()))
        solver.update(news, guess)
        pose = read(key)
        updates.append(perf_counter() - began)
        if began > deadline and (key + 1) % check_every == 0:
            break
    began = perf_counter()
    for _ in range(parameters.relinearizeSkip):  # enough for one more relinearisation
        solver.update()
    values = solver.calculateBestEstimate()
    seconds = sum(updates) + perf_counter() - began
    accepted = np.ones(len(factors), bool)  # ISAM2 gives no verdicts
    return Answer(_poses(values, graph.dimension), accepted, seconds, np.array(updates))


def _pose(row: np.ndarray) -> Any:
    if len(row) == 3:
        return gtsam.Pose2(*row)
    x, y, z, w = row[3:]
    return gtsam.Pose3(gtsam.Rot3.Quaternion(w, x, y, z), row[:3])


def _factors(graph: Graph, kernel: Any = None) -> list[Any]:
    """A factor for each edge, with the kernel on closures. Unstated sigmas become 0.1."""
    planar = graph.dimension == 2
    factor = gtsam.BetweenFactorPose2 if planar else gtsam.BetweenFactorPose3
    matrices = graph.information if planar else swap_rotation_first(graph.information)
    matrices = np.where(np.isnan(matrices), 100 * np.eye(matrices.shape[1]), matrices)
    factors = []
    for row, (i, j) in enumerate(graph.pairs.tolist()):
        model: Any = gtsam.noiseModel.Gaussian.Information(matrices[row])
        if kernel is not None and graph.kinds[row] == Kind.CLOSURE:
            model = gtsam.noiseModel.Robust.Create(kernel, model)
        factors.append(factor(i, j, _pose(graph.measurements[row]), model))
    return factors


def _problem(dimension: int, factors: list[Any]) -> Any:
    """A prior that holds pose 0, then the factors."""
    prior = gtsam.PriorFactorPose2 if dimension == 2 else gtsam.PriorFactorPose3
    tight = gtsam.noiseModel.Isotropic.Sigma(3 * dimension - 3, 1e-4)
    problem = gtsam.NonlinearFactorGraph()
    for factor in [prior(0, _pose(arrays.identity(dimension)), tight), *factors]:
        problem.add(factor)
    return problem


def _dead_reckoning(graph: Graph) -> Any:
    steps = graph.measurements[graph.kinds == Kind.ODOMETRY]
    return _values(arrays.accumulate(np.vstack([arrays.identity(graph.dimension), steps])))


def _values(poses: np.ndarray) -> Any:
    values = gtsam.Values()
    for key, row in enumerate(poses):
        values.insert(key, _pose(row))
    return values


def _poses(values: Any, dimension: int) -> np.ndarray:
    if dimension == 2:
        return gtsam.utilities.extractPose2(values)
    poses = map(values.atPose3, range(values.size()))
    return np.array([[*p.translation(), *p.rotation().toQuaternion().coeffs()] for p in poses])
