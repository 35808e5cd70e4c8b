"""The default pipeline believes the true closures, and only those."""

from dataclasses import replace

import numpy as np
import pytest

from robust_backend import Backend, Config, Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation import Judge, Scenario, simulate

PLAIN = Config(gate="none", kernel="none")
both = pytest.mark.parametrize("dimension", [2, 3])


def drive(graph, backend=None):
    backend = backend or Backend(graph.dimension)
    for pair, kind, *edge in zip(graph.pairs, graph.kinds, graph.measurements, graph.information):
        (backend.add_loop_closure if kind else backend.add_odometry)(*pair, *edge)
        backend.update()
    return backend


def lap(dimension):
    """A kilometre with one closure at its end."""
    world = simulate(Scenario("loop", dimension, 1000, closure_rate=1e-9), 2)
    assert (world.edges.kinds == Kind.CLOSURE).tolist() == [False] * 999 + [True]
    return world


@both
def test_a_lone_true_closure_after_a_kilometre_takes_effect(dimension):
    world = lap(dimension)
    backend, goal = drive(world.graph), solve(world.graph, PLAIN).poses[-1, :2]
    assert np.linalg.norm(world.dead_reckoning()[-1, :2] - goal) > 5
    assert backend.pose(999)[:2] == pytest.approx(goal, abs=0.3)
    result = backend.result()
    assert (result.status[-1], result.weights[-1]) == ("accepted", 1)
    assert result.poses[-1, :2] == pytest.approx(goal, abs=0.01)


@both
@pytest.mark.parametrize("older", [300, 500, 800, 970])
def test_a_lone_wild_closure_does_not(dimension, older):
    world = lap(dimension)
    graph = world.graph
    graph.pairs[-1] = older, 999
    result = drive(graph).result()
    assert (result.status[-1], result.weights[-1]) == ("rejected", 0)
    assert " m and " in result.reasons[-1]
    assert result.poses[:, :2] == pytest.approx(world.dead_reckoning()[:, :2], abs=1e-6)


def test_an_early_false_accept_is_revoked_and_what_it_blocked_is_accepted():
    world = simulate(Scenario("roads", 2, 900, closure_rate=0.5), 4)
    graph, first = world.graph, int(np.argmax(world.edges.kinds == Kind.CLOSURE))
    # The first closure is off by no more than the drift could be, so nothing can tell yet.
    graph.measurements[first] = arrays.compose(graph.measurements[first], np.array([0, 4, 0.1]))
    backend, history = Backend(2), {}
    for row in range(len(graph.pairs)):
        for event in drive(graph.take([row]), backend).events():
            history.setdefault(event.row, []).append(event.status)
    assert history.pop(first)[-2:] == ["accepted", "rejected"]
    assert any(statuses[0] != "accepted" for statuses in history.values())
    assert all(statuses[-1] == "accepted" for statuses in history.values())
    live = backend.snapshot()
    assert live.reasons[first].startswith("revoked")
    assert Judge(world).error(live.poses) < 1e-3


@both
def test_an_odometry_edge_23_degrees_off_is_overruled_and_named(dimension):
    world = sim.slipped(simulate(Scenario("corridors", dimension, 800, closure_rate=1), 1), 23, 1)
    backend, row = drive(world.graph), int(np.argmax(world.slipped))
    assert Judge(world).solved(backend.snapshot().poses)
    result = backend.result()
    assert np.flatnonzero((result.kinds == Kind.ODOMETRY) & (result.weights < 1)).tolist() == [row]
    assert "slipped by" in result.reasons[row]
    assert float(result.reasons[row].split(" degrees")[0].split()[-1]) == pytest.approx(23, abs=1)
    assert row in [event.row for event in backend.events() if event.kind == Kind.ODOMETRY]


@both
def test_a_parked_robot_with_exact_data(dimension):
    backend, still = Backend(dimension), arrays.identity(dimension)
    information = 1e4 * np.eye(3 * dimension - 3)
    for pose in range(1, 200):
        backend.add_odometry(pose - 1, pose, still, information)
        backend.add_loop_closure(pose // 2, pose, still, information)
        backend.update()
    result = backend.result()
    assert (result.weights == 1).all()
    assert result.poses == pytest.approx(np.tile(still, (200, 1)), abs=1e-12)
    assert result.noise.closures == 1


@both
def test_a_closure_sent_twice_counts_once(dimension):
    graph = lap(dimension).graph
    once, twice = drive(graph), drive(graph.take(np.r_[np.arange(1000), 999]))
    (older, newer), back = graph.pairs[-1], arrays.inverse(graph.measurements[-1])
    twice.add_loop_closure(newer, older, back, graph.information[-1])
    result = twice.result()
    assert result.status[-3:] == ["accepted", "invalid", "invalid"]
    assert "repeat" in result.reasons[-1]
    assert result.poses == pytest.approx(once.result().poses, abs=1e-6)
    assert twice.covariance(999) == pytest.approx(once.covariance(999), abs=1e-6)


@both
@pytest.mark.parametrize("factor", [0.01, 1, 100])
def test_misstated_sigmas_are_learned(dimension, factor):
    world = sim.scattered(simulate(Scenario("corridors", dimension, 600), 5), 0.3, 5)
    result = solve(sim.misstated(world, factor).graph)
    assert result.noise.closures * factor == pytest.approx(1, abs=0.15)
    assert (result.weights[world.false] == 0).all()
    assert Judge(world).solved(result.poses)


@both
@pytest.mark.parametrize(
    "spoil",
    [
        lambda world: sim.scattered(world, 0.9),
        lambda world: sim.nearby(world, 0.3),
        lambda world: sim.aliased(world, 0.3),
        lambda world: sim.unstated(sim.scattered(world, 0.3)),
    ],
    ids=["scattered", "nearby", "aliased", "unstated"],
)
def test_faults_leave_the_live_map_right(dimension, spoil):
    world = spoil(simulate(Scenario("corridors", dimension, 600), 6))
    backend = drive(world.graph)
    live, result = backend.snapshot(), backend.result()
    assert Judge(world).solved(result.poses, live.poses)
    misses = world.edges.residuals(*world.truth[world.edges.ends.T])[:, :dimension]
    assert (result.weights[np.linalg.norm(misses, axis=1) > 1] == 0).all()


def test_a_level_robot_in_3d_is_no_easier_to_fool():
    world = sim.scattered(simulate(Scenario("roads", 2, 1500, 0.05, 0.008), 7), 0.5, 7)
    flat = world.graph
    information = np.tile(1e6 * np.eye(6), (len(flat.pairs), 1, 1))
    information[np.ix_(range(len(flat.pairs)), [0, 1, 5], [0, 1, 5])] = flat.information
    lifted = arrays.to_3d(flat.measurements)
    result = solve(replace(flat, dimension=3, measurements=lifted, information=information))
    assert (result.weights[world.false] == 0).all()
    assert Judge(world).solved(arrays.to_2d(result.poses))
    assert result.noise.closures == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("factor", [0.1, 1, 10])
def test_the_95_percent_ellipse_holds_the_truth(factor):
    inside = 0
    for seed in range(100):
        world = sim.misstated(simulate(Scenario("corridors", 2, 300), seed), factor)
        backend = drive(world.graph)
        miss = arrays.between(backend.result().poses[-1], world.truth[-1])[:2]
        inside += miss @ np.linalg.solve(backend.covariance(299)[:2, :2], miss) < 5.991
    assert 90 <= inside <= 99
