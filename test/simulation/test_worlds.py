"""The simulator draws what it says it draws."""

import numpy as np
import pytest

from robust_backend import InputError, Kind
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.accuracy import absolute_error, positions
from robust_backend.simulation.routes import ROUTES

both_dimensions = pytest.mark.parametrize("dimension", [2, 3])


def corridors(dimension=2, **settings):
    return sim.simulate(sim.Scenario("corridors", dimension, **settings), seed=1)


def whitened(world, kind):
    edges = world.edges[world.edges.kinds == kind]
    errors = edges.residuals(*world.truth[edges.ends.T])
    return errors * np.sqrt(np.diagonal(edges.information, axis1=1, axis2=2))


@both_dimensions
@pytest.mark.parametrize("route", ROUTES)
def test_routes_are_continuous_and_close_loops_nearby(route, dimension):
    world = sim.simulate(sim.Scenario(route, dimension, 800), seed=3)
    points, edges = positions(world.truth), world.edges
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    assert steps.max() < 1.7 and 0.85 < steps.mean() < 1.1
    np.testing.assert_allclose(world.truth[0], arrays.identity(dimension), atol=1e-12)
    older, newer = edges.ends[edges.kinds == Kind.CLOSURE].T
    assert len(older) > 3 and (newer - older).min() >= ROUTES[route].gap
    assert np.linalg.norm(points[older] - points[newer], axis=1).max() <= ROUTES[route].reach
    assert len(np.unique(edges.ends, axis=0)) == len(edges)


@both_dimensions
def test_noise_is_as_stated(dimension):
    world = corridors(dimension, poses=4000, closure_rate=2, closure_noise=3)
    for kind in (Kind.ODOMETRY, Kind.CLOSURE):
        noise = whitened(world, kind)
        np.testing.assert_allclose(np.cov(noise.T), np.eye(noise.shape[1]), atol=0.1)
        np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.08)


def test_bias_correlation_and_tails():
    biased = whitened(corridors(poses=5000, bias=0.5), Kind.ODOMETRY)
    np.testing.assert_allclose(abs(biased.mean(axis=0)), [0.5, 0, 0.5], atol=0.05)
    slow = whitened(corridors(poses=5000, correlation=0.8), Kind.ODOMETRY).T
    assert np.corrcoef(slow[0, 1:], slow[0, :-1])[0, 1] == pytest.approx(0.8, abs=0.03)
    assert slow.std() == pytest.approx(1, abs=0.05)
    wild = whitened(corridors(poses=5000, heavy_tails=True), Kind.ODOMETRY)
    assert np.mean(abs(wild) > 4) == pytest.approx(0.0048, abs=0.002)  # of t with 4 degrees


def test_exploring_revisits_only_locally():
    world = sim.simulate(sim.Scenario("explore", poses=60_000))
    older, newer = world.edges.ends[world.edges.kinds == Kind.CLOSURE].T
    assert (newer - older).max() < 600
    assert np.histogram(newer, 10)[0].min() > 1000


@pytest.mark.parametrize("seed", range(12))
def test_random_worlds_repeat_and_arrive_in_order(seed):
    world, graph = sim.random_world(seed), sim.random_world(seed).graph
    np.testing.assert_array_equal(world.graph.measurements, graph.measurements)
    poses_so_far = np.cumsum(graph.kinds == Kind.ODOMETRY)
    np.testing.assert_array_equal(graph.pairs.max(axis=1), poses_so_far)
    assert (graph.kinds[world.false] == Kind.CLOSURE).all()


@both_dimensions
@pytest.mark.parametrize("fault", [sim.scattered, sim.nearby, sim.aliased])
def test_false_closures_have_their_share_and_contradict_the_truth(fault, dimension):
    clean = corridors(dimension)
    world = fault(clean, 0.6)
    assert world.false[world.edges.kinds == Kind.CLOSURE].mean() == pytest.approx(0.6, abs=0.02)
    assert world.edges.chi2(world.truth)[world.false].min() > 60
    np.testing.assert_array_equal(world.edges[~world.false].measurements, clean.edges.measurements)
    assert (np.diff(world.edges.ends[world.false]).max() <= 50) == (fault is sim.nearby)


@both_dimensions
def test_a_run_of_look_alikes_agrees_with_itself(dimension):
    world = sim.aliased(corridors(dimension), 0.01)
    lies = world.edges[world.false]
    assert len(lies) == 10
    older, newer = world.truth[lies.ends.T]
    claimed = arrays.compose(older[0], lies.measurements[0])
    moved = arrays.compose(claimed, arrays.between(newer[0], newer))
    assert abs(lies.residuals(older, moved)).max() < 0.25


def test_sigmas_can_be_misstated_or_absent():
    world = corridors()
    np.testing.assert_allclose(
        sim.misstated(world, 10).graph.information, world.graph.information / 100
    )
    assert np.isnan(sim.unstated(world).graph.information).all()


@both_dimensions
def test_a_slip_turns_one_edge_inside_a_loop(dimension):
    world = sim.slipped(corridors(dimension), 23)
    slip = world.edges[world.slipped]
    assert slip.kinds.tolist() == [Kind.ODOMETRY]
    turn = slip.residuals(*world.truth[slip.ends.T])[0, -1]
    assert np.degrees(abs(turn)) == pytest.approx(23, abs=1)
    assert absolute_error(sim.optimum(world), world.truth) < 0.5


def test_pieces_and_robots():
    world = corridors(poses=400)
    pieces = sim.cut(world, 4).graph
    starts = pieces.pairs[pieces.kinds == Kind.ODOMETRY, 0]
    assert set(range(399)) - set(starts.tolist()) == {99, 199, 299}
    robots = sim.cut(world, 4, robots=True)
    assert robots.ids[[99, 100, 399]].tolist() == [99, 1 << 56, (3 << 56) + 99]
    assert (robots.graph.pairs[:4, 0] >> np.uint64(56)).tolist()[:2] == [0, 1]
    assert len(robots.edges) == len(world.edges) - 3


def test_tilt_drift_lifts_odometry_and_gravity_points_up():
    scenario = sim.Scenario("loop", 3, 500, rotation_sigma=1e-5, tilt_drift=5e-4)
    world = sim.with_gravity(sim.simulate(scenario), sigma=0.01)
    assert abs(world.dead_reckoning() - world.truth)[:, 2].max() > 5
    up = world.graph.measurements[world.graph.kinds == Kind.GRAVITY, :3]
    seen = np.einsum("kij,kj->ki", arrays.rotation_matrices(world.truth), up)
    np.testing.assert_allclose(seen.std(axis=0), [0.01, 0.01, 0], atol=0.001)
    assert seen[:, 2].min() > 0.99


@both_dimensions
def test_fixes_follow_the_turned_truth_but_for_bursts(dimension):
    world = sim.with_gnss(corridors(dimension), 0.5, burst_share=0.2, heading=1.0)
    assert arrays.to_2d(world.truth[0])[2] == pytest.approx(1.0)
    fixes = world.edges[world.edges.kinds == Kind.GNSS]
    misses = positions(fixes.measurements) - positions(world.truth)
    assert fixes.false.mean() == pytest.approx(0.2, abs=0.01)
    assert misses[~fixes.false].std() == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(np.linalg.norm(misses[fixes.false], axis=1), 20, atol=2.5)


def test_what_cannot_be_simulated_is_refused():
    with pytest.raises(InputError, match="route must be one of"):
        sim.Scenario("moon")
    with pytest.raises(InputError, match="never revisits"):
        sim.scattered(corridors(closure_rate=0), 0.5)
    with pytest.raises(InputError, match="share"):
        sim.scattered(corridors(), 1.0)
