"""Stated noise that is far off, errors that last, and maps that start out badly."""

import numpy as np
import pytest
from robust_kit import drive

from robust_backend import Backend, Config, Graph, Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation import Judge, Scenario, simulate
from robust_backend.simulation.accuracy import positions

PLAIN = Config(gate="none", kernel="none")


def test_lone_closures_are_found_under_sigmas_100_times_too_small():
    world = simulate(Scenario("grid", 2, 1500, 0.2, 0.07, closure_rate=0.04, closure_noise=2), 1)
    result = solve(sim.misstated(world, 0.01).graph)
    assert result.noise.odometry == pytest.approx(100, rel=0.3)
    assert (result.weights[world.true_closures] > 0).mean() > 0.95


@pytest.mark.parametrize(("translation", "rotation"), [(0.1, 10), (0.2, 5)])
def test_translation_and_rotation_misstated_opposite_ways_are_each_learned(translation, rotation):
    world = sim.misstated(simulate(Scenario("aisles", 2, 400)), translation, rotation=rotation)
    assert sim.situation_solved(world, solve(world.graph).poses)


@pytest.mark.parametrize(("seed", "false"), [(96, "1017 scattered"), (8061, "108 scattered")])
def test_steps_stated_as_noisy_as_they_are_long_do_not_let_the_map_shrink(seed, false):
    world = sim.random_world(seed)
    assert false in world.description and "sigmas x10" in world.description
    result = solve(world.graph)
    assert (result.weights[world.false] > 0).sum() <= 2
    assert (result.weights[world.true_closures] > 0).mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_fixes_that_share_one_error_do_not_add_up(seed):
    """Between exact fixes, 40 agree on an offset of 1.5 of the sigmas that they state."""
    world = simulate(Scenario("roads", 2, 200, 0.02, 0.003, closure_rate=0), seed)
    world = sim.with_gnss(world, 0.02, seed)
    graph = world.graph
    floating = (graph.kinds == Kind.GNSS) & (graph.pairs[:, 0] >= 80) & (graph.pairs[:, 0] < 120)
    graph.measurements[floating, :2] += 0.3
    graph.information[floating] /= 100
    without = drive(graph, Backend(2, PLAIN), np.flatnonzero(~floating)).result()
    ours, plain = (  # how far they pull the map
        np.linalg.norm(positions(result.poses - without.poses), axis=1)[80:120].mean()
        for result in (drive(graph).result(), solve(graph, PLAIN))
    )
    assert ours < 0.6 * plain


def test_independent_fixes_count_in_full():
    world = sim.with_gnss(simulate(Scenario("roads", 2, 300, closure_rate=0)), 0.5)
    ours, plain = drive(world.graph), drive(world.graph, Backend(2, PLAIN))
    assert ours.covariance(150).diagonal() == pytest.approx(plain.covariance(150).diagonal(), 0.15)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_headings_do_not_leave_a_twist_in_the_map(seed):
    world = simulate(Scenario("grid", 3, 400, 0.05, 0.22, closure_rate=1), seed)
    assert Judge(world).error(solve(world.graph).poses) < 0.02


def test_a_chain_that_passes_over_poses_is_one_segment():
    """Every tenth pose is a spur: the next one is measured from the pose before it."""
    world = simulate(Scenario("corridors", 2, 300), 1)
    graph = world.graph
    for row in np.flatnonzero((graph.kinds == Kind.ODOMETRY) & (graph.pairs[:, 1] % 10 == 0)):
        graph.pairs[row, 0] -= 1
        graph.measurements[row] = arrays.between(*world.truth[graph.pairs[row].astype(int)])
        graph.kinds[row] = Kind.CLOSURE
    result = solve(graph)
    assert not result.segments.any()
    assert Judge(world).error(result.poses) < 0.005


def test_a_pose_with_no_odometry_hangs_from_the_edge_that_measures_every_axis():
    pairs = np.array([[0, 10], [0, 10]], np.uint64)
    information = np.array([np.diag([100, 1e-6, 100]), np.diag([10, 10, 10])])
    kinds = np.full(2, Kind.CLOSURE, np.uint8)
    result = solve(Graph(2, pairs, np.array([[1.0, 0, 0], [1, 0.5, 0]]), information, kinds))
    assert "used like odometry" in result.reasons[1]
    assert result.poses[1] == pytest.approx([1, 0.5, 0], abs=1e-3)


def test_two_factors_become_one_again_when_the_data_no_longer_proves_their_ratio():
    """The closures are 3 times worse than stated, and the odometry is as stated."""
    world = simulate(Scenario("corridors", 2, 600, closure_rate=2, closure_noise=3), 0)
    graph = world.graph
    graph.information[graph.kinds == Kind.CLOSURE] *= 9
    backend = drive(graph)
    factors = np.full_like(backend._store.model["factors"], 0.65)
    factors[Kind.CLOSURE] *= 5.1
    backend._store.set_noise(factors, ())
    backend._schedule.reviewer.reopen()
    noise = backend.result().noise
    assert noise.odometry == noise.closures
