"""The solver against finite differences, dense algebra, and itself."""

from itertools import islice

import numpy as np
import pytest

from benchmarks import patrols
from benchmarks.ours import feed
from robust_backend import Backend, Config, Graph, Kind, batch, solve
from robust_backend.geometry import arrays
from robust_backend.simulation import Scenario, simulate
from robust_backend.simulation.scoring import optimum

PLAIN = Config(gate="none", kernel="none")
both = pytest.mark.parametrize("dimension", [2, 3])


def random_graph(dimension, seed, poses=30, closures=25, noise=0.02):
    """Edges in either direction, with full information matrices."""
    rng, dof = np.random.default_rng(seed), 3 * dimension - 3
    truth = arrays.accumulate(arrays.exp(0.6 * rng.normal(size=(poses, dof))))
    chain = np.arange(poses - 1)[:, None] + [0, 1]
    pairs = np.vstack([chain, *(rng.choice(poses, 2, replace=False) for _ in range(closures))])
    pairs = rng.permuted(pairs, axis=1)
    kinds = (np.arange(len(pairs)) >= len(chain)).astype(np.uint8)
    order = np.lexsort((kinds, pairs.max(1)))
    exact = arrays.between(truth[pairs[:, 0]], truth[pairs[:, 1]])
    measured = arrays.compose(exact, arrays.exp(noise * rng.normal(size=(len(pairs), dof))))
    roots = np.eye(dof) + 0.2 * rng.normal(size=(len(pairs), dof, dof))
    information = roots @ roots.transpose(0, 2, 1) / noise**2
    return Graph(dimension, pairs.astype(np.uint64), measured, information, kinds).take(order)


def fed(graph, config=PLAIN):
    backend = Backend(graph.dimension, config)
    backend.add_pose(0, arrays.identity(graph.dimension))
    for pair, kind, *edge in zip(graph.pairs, graph.kinds, graph.measurements, graph.information):
        (backend.add_loop_closure if kind else backend.add_odometry)(*pair, *edge)
        backend.update()
    return backend


def numeric_jacobian(function, poses, dof):
    columns = []
    for nudge in 1e-6 * np.eye(len(poses) * dof).reshape(-1, len(poses), dof):
        ahead, behind = (function(arrays.retract(poses, sign * nudge)) for sign in (1, -1))
        columns.append((ahead - behind).ravel() / 2e-6)
    return np.array(columns).T


def whitened_errors(graph, poses, weights=1.0):
    relative = arrays.between(*poses[graph.pairs.astype(int).T])
    errors = arrays.log(arrays.between(graph.measurements, relative))
    whitened = np.einsum("kji,kj->ki", np.linalg.cholesky(graph.information), errors)
    return whitened * np.sqrt(weights * np.ones(len(errors)))[:, None]


def dense_covariance(graph, poses, weights=1.0):
    dof = graph.information.shape[1]
    jacobian = numeric_jacobian(lambda at: whitened_errors(graph, at, weights), poses, dof)[:, dof:]
    return np.linalg.inv(jacobian.T @ jacobian)


@both
def test_jacobians_agree_with_finite_differences(dimension):
    graph = random_graph(dimension, 0, poses=6, closures=6, noise=0.5)
    solver = fed(graph)._solver
    points = solver.estimates()
    solver.linearise_at(points)
    dof, rows = solver.dof, np.arange(len(graph.pairs))
    numeric = numeric_jacobian(lambda at: whitened_errors(graph, at), points[1:], dof)
    numeric = numeric.reshape(len(rows), dof, -1, dof)
    for end in range(2):
        expected = numeric[rows, :, graph.pairs[:, end].astype(int)]
        assert solver.edges["jacobians"][:, end] == pytest.approx(expected, abs=1e-6)


@both
def test_a_position_prior_pulls_on_the_point_that_it_names(dimension):
    graph = random_graph(dimension, 1, poses=12, closures=0)
    backend, rng = fed(graph), np.random.default_rng(0)
    arm = np.array([0.5, -0.3, 0.8])[:dimension]

    def points(poses):
        return poses[:, :dimension] + arrays.rotation_matrices(poses) @ arm

    fixes = points(backend.snapshot().poses) + 0.05 * rng.normal(size=(12, dimension))
    for index, fix in enumerate(fixes):
        backend.add_position_prior(index, fix, 400 * np.eye(dimension), offset=arm)
    poses = backend.result().poses

    def cost(at):
        return (whitened_errors(graph, at) ** 2).sum() + 400 * ((points(at) - fixes) ** 2).sum()

    assert np.abs(numeric_jacobian(cost, poses, graph.information.shape[1])).max() < 0.5


@both
@pytest.mark.parametrize("seed", range(6))
def test_incremental_and_batch_agree(dimension, seed):
    graph = random_graph(dimension, seed, poses=40 + 30 * seed, closures=15 + 50 * seed)
    backend, batch = fed(graph), solve(graph, PLAIN)
    assert backend.snapshot().chi2.sum() == pytest.approx(batch.chi2.sum(), rel=0.1)
    assert np.abs(arrays.log(arrays.between(backend.result().poses, batch.poses))).max() < 1e-3


@both
def test_batch_reaches_an_independent_optimum_from_hopeless_odometry(dimension):
    world = simulate(Scenario("grid", dimension, 400, 0.05, 0.1, closure_rate=2), 3)
    result = solve(world.graph, PLAIN)
    assert result.converged
    assert result.chi2.sum() == pytest.approx(world.edges.chi2(optimum(world)).sum(), rel=1e-5)


@both
@pytest.mark.parametrize("seed", range(3))
def test_marginals_agree_with_a_dense_inverse(dimension, seed):
    graph = random_graph(dimension, seed, closures=40)
    backend, dof = fed(graph), graph.information.shape[1]
    dense = dense_covariance(graph, backend.result().poses)
    ids = [29, 3, 17]
    index = (dof * (np.array(ids)[:, None] - 1) + np.arange(dof)).ravel()
    expected = dense[np.ix_(index, index)]
    assert backend.joint_covariance(*ids) == pytest.approx(expected, abs=5e-3 * expected.max())
    assert np.abs(backend.covariance(0)).max() < 1e-15


@both
def test_a_dead_reckoned_pose_has_its_marginal_too(dimension):
    graph = random_graph(dimension, 4, poses=12, closures=0)
    backend, dof = fed(graph), graph.information.shape[1]
    dense = dense_covariance(graph, backend.snapshot().poses)
    assert backend.covariance(11) == pytest.approx(dense[-dof:, -dof:], abs=1e-7)


@both
def test_marginals_grow_when_an_edge_is_down_weighted(dimension):
    graph = random_graph(dimension, 2, closures=6)
    row = np.flatnonzero(graph.kinds == Kind.CLOSURE)[-1]
    backend = fed(graph, Config(gate="none", kernel="cauchy", kernel_scale=0.3))
    result, pose, dof = backend.result(), int(graph.pairs[row].max()), graph.information.shape[1]
    own = slice(dof * (pose - 1), dof * pose)
    assert result.weights[row] < 0.9
    weighted = dense_covariance(graph, result.poses, result.weights)[own, own]
    assert backend.covariance(pose) == pytest.approx(weighted, abs=1e-2 * weighted.max())
    growth = backend.covariance(pose) - dense_covariance(graph, result.poses)[own, own]
    assert np.linalg.eigvalsh(growth)[0] > 0


def test_an_update_eliminates_only_what_changed():
    backend = fed(simulate(Scenario("explore", 2, 4000), 0).graph)
    assert backend._solver._workspace["eliminated"] < 30 * 4000


@both
def test_information_that_spans_twelve_decades_still_solves(dimension):
    graph = random_graph(dimension, 5, noise=1e-3)
    graph.information[:] *= 10 ** np.random.default_rng(0).uniform(-6, 6, (len(graph.pairs), 1, 1))
    batch, online = solve(graph, PLAIN), fed(graph).result()
    assert online.chi2.sum() == pytest.approx(batch.chi2.sum(), rel=0.01)
    honest = solve(random_graph(dimension, 5, noise=1e-3), PLAIN).poses
    assert np.abs(arrays.log(arrays.between(honest, batch.poses))).max() < 0.2


def test_laps_that_all_close_to_the_first_do_not_couple_it():
    laps = list(islice(patrols.laps("first", 2, seed=0, false=0), 11))
    backend = Backend(2, Config(gate="none", kernel="none", retire_poses=False))
    for lap in laps:
        feed(backend, lap)
    solver = backend._solver
    solver.factorise()
    # A cut across the route takes a pose or two of each lap. Minimum degree takes a whole lap.
    assert solver._workspace["fronts_used"] < 1000 * len(solver.poses)
    assert backend.pose(10 * patrols.LAP + 9)[:2] == pytest.approx(backend.pose(9)[:2], abs=0.2)


@pytest.mark.parametrize("table", ["poses", "edges", "segments"])
def test_only_the_solver_writes_its_tables(table):
    rows = getattr(fed(random_graph(2, 0))._solver, table)
    with pytest.raises(ValueError, match="read-only"):
        rows[0] = rows[-1]


@both
@pytest.mark.parametrize("closures", [10, 300])
def test_the_covariances_of_all_edges_agree_with_a_dense_inverse(dimension, closures):
    """Many closures make cliques wide enough for BLAS, with several panels."""
    graph = random_graph(dimension, 0, poses=50, closures=closures)
    backend = fed(graph)
    poses, solver = backend.result().poses, backend._solver
    dof = solver.dof
    jacobian = numeric_jacobian(lambda at: whitened_errors(graph, at), poses, dof)[:, dof:]
    rows = jacobian.reshape(len(graph.pairs), dof, -1)
    expected = rows @ np.linalg.inv(jacobian.T @ jacobian) @ rows.transpose(0, 2, 1)
    assert solver.edge_covariances()[0] == pytest.approx(expected, abs=2e-3)


def ring(dimension, turns, poses=200):
    """A circle's exact edges, with vertices that go round so many times."""

    def circle(turns):
        angles = 2 * np.pi * turns * np.arange(poses) / poses
        flat = np.c_[20 / turns * np.sin(angles), 20 / turns * (1 - np.cos(angles)), angles]
        return flat if dimension == 2 else arrays.to_3d(flat)

    pairs, truth = np.c_[np.arange(poses), np.roll(np.arange(poses), -1)], circle(1)
    information = np.tile(np.eye(3 * dimension - 3), (poses, 1, 1))
    kinds = (pairs[:, 1] == 0).astype(np.uint8)
    edges = pairs.astype(np.uint64), arrays.between(*truth[pairs.T]), information, kinds
    return Graph(dimension, *edges, np.arange(poses, dtype=np.uint64), circle(turns)), truth


@both
@pytest.mark.parametrize("turns", [1, 2])
def test_least_squares_starts_at_vertices_that_wind_rightly(dimension, turns, monkeypatch):
    relaxations, relax = [], batch.start_chordal
    monkeypatch.setattr(batch, "start_chordal", lambda *a, **k: relaxations.append(relax(*a, **k)))
    graph, truth = ring(dimension, turns)
    assert solve(graph, PLAIN).poses[:, :2] == pytest.approx(truth[:, :2], abs=1e-6)
    assert len(relaxations) == turns - 1
