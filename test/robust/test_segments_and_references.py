"""Broken trajectories, several robots, GNSS, gravity and priors."""

import numpy as np
import pytest

from robust_backend import Backend, Config, Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation import Judge, Scenario, simulate
from robust_backend.simulation.accuracy import positions
from robust_backend.solver.solver import Solver

both = pytest.mark.parametrize("dimension", [2, 3])


def rms(poses, truth):
    return np.sqrt(((positions(poses) - positions(truth)) ** 2).sum(1).mean())


@both
@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("fault", "share"), [(sim.scattered, 0.5), (sim.aliased, 0.3)])
def test_four_pieces_become_one_map(dimension, online, fault, share):
    world = fault(simulate(Scenario("corridors", dimension, 600), 2), share, 2)
    result = solve(sim.cut(world, 4).graph, online=online)
    assert result.placed.all()
    assert len(set(result.segments)) == 4
    assert Judge(world).error(result.poses) < 0.01


def two_segments():
    backend = Backend(2)
    for start in (0, 100):
        for pose in range(start, start + 40):
            backend.add_odometry(pose, pose + 1, (1, 0, 0.02), 1e4 * np.eye(3))
    return backend


def test_one_closure_does_not_join_two_segments():
    backend = two_segments()
    backend.add_loop_closure(10, 120, (0, 0, 0), 1e4 * np.eye(3))
    result = backend.result()
    assert (result.status[-1], result.weights[-1]) == ("pending", 0)
    assert result.placed.tolist() == [True] * 41 + [False] * 41
    assert backend.health().unplaced == 1


def test_an_operator_can_join_segments_and_part_them_again():
    backend = two_segments()
    row = backend.add_loop_closure(10, 120, (0, 0, 0), 1e4 * np.eye(3))
    backend.trust(row)
    assert backend.placed(120)
    assert backend.pose(120) == pytest.approx(backend.pose(10), abs=1e-6)
    backend.veto(row)
    assert not backend.placed(120)


def test_a_wrong_join_is_undone():
    backend, rng = two_segments(), np.random.default_rng(0)

    def match(pairs):
        for pair in pairs:
            backend.add_loop_closure(*pair, 0.01 * rng.normal(size=3), 1e4 * np.eye(3))
            backend.update()

    match((k, 130 + k) for k in range(4))
    assert backend.pose(130) == pytest.approx(backend.pose(0), abs=0.1)
    match((k, 100 + k) for k in range(0, 40, 2))
    assert backend.pose(120) == pytest.approx(backend.pose(20), abs=0.1)
    assert backend.snapshot().status[80:] == ["rejected"] * 4 + ["accepted"] * 20


@both
@pytest.mark.parametrize("seed", range(3))
def test_gnss_gives_the_heading_and_multipath_cannot_bend_the_map(dimension, seed):
    world = simulate(Scenario("roads", dimension, 400, closure_rate=0), seed)
    world = sim.with_gnss(world, 1.0, seed, burst_share=0.2, heading=1 + seed)
    result = solve(world.graph)
    assert rms(result.poses, world.truth) < 0.5
    assert (result.weights[world.false] == 0).all()
    assert np.mean(result.weights[(result.kinds == Kind.GNSS) & ~world.false] > 0) > 0.98


def test_fixes_that_stay_away_overrule_the_odometry():
    world = sim.with_gnss(simulate(Scenario("roads", 2, 500, closure_rate=0)), 0.5)
    graph, row = world.graph, np.flatnonzero(world.edges.kinds == Kind.ODOMETRY)[250]
    graph.measurements[row, 0] += 30
    result = solve(graph)
    assert "slipped" in result.reasons[row]
    assert rms(result.poses, world.truth) < 0.3


def test_gravity_cuts_height_drift_tenfold_over_two_kilometres():
    world = simulate(Scenario("roads", 3, 2000, closure_rate=0, tilt_drift=3e-4), 1)
    without, with_it = (
        np.sqrt(np.mean((solve(run.graph).poses[:, 2] - world.truth[:, 2]) ** 2))
        for run in (world, sim.with_gravity(world))
    )
    assert with_it < without / 10


def test_a_pose_prior_places_the_map():
    backend = Backend(2)
    backend.add_odometry(0, 1, (1, 0, 0), 1e4 * np.eye(3))
    backend.add_pose_prior(1, (10, 20, np.pi / 2), 100 * np.eye(3))
    assert backend.result().poses[0] == pytest.approx([10, 19, np.pi / 2], abs=1e-4)


def test_planar_keeps_a_3d_robot_on_the_ground():
    world = simulate(Scenario("corridors", 3, 300, tilt_drift=2e-3))
    poses = solve(world.graph, Config(planar=True)).poses
    assert (poses[:, 2:5] == 0).all()
    assert rms(arrays.to_2d(poses), arrays.to_2d(world.truth)) < 0.5


def line(poses=60):
    backend = Backend(2)
    for pose in range(poses):
        backend.add_odometry(pose, pose + 1, (1, 0, 0), 1e4 * np.eye(3))
    return backend


def test_a_false_first_prior_is_outvoted():
    backend = line()
    backend.add_pose_prior(0, (30, 30, 2), 100 * np.eye(3))
    for pose in range(1, 40, 4):
        backend.add_pose_prior(pose, (pose, 5, 0), 100 * np.eye(3))
        backend.update()
    assert backend.pose(0) == pytest.approx([0, 5, 0], abs=1e-3)
    assert backend.result().status[60:] == ["rejected"] + ["accepted"] * 10


def test_a_heading_prior_does_not_lock_out_the_fixes():
    backend, rng = line(), np.random.default_rng(0)
    backend.add_pose_prior(0, (0, 0, 0), np.diag([0, 0, 100]))
    for pose in range(60):
        backend.add_position_prior(pose, rng.normal((500 + pose, 300)), np.eye(2), kind=Kind.GNSS)
        backend.update()
    assert backend.result().poses[0, :2] == pytest.approx([500, 300], abs=0.6)


def test_priors_on_different_axes_are_no_repeats():
    backend = line(1)
    for information in (np.diag([100, 0]), np.diag([0, 100])):
        backend.add_position_prior(0, (0.1, 0.1), information)
    assert "invalid" not in backend.result().status


def test_a_trusted_link_outlives_new_settings():
    backend = two_segments()
    backend.trust(backend.add_loop_closure(10, 120, (0, 0, 0), 1e4 * np.eye(3)))
    backend.configure(Config(gate="chi_square"))
    backend.configure(Config())
    assert backend.result().placed.all()


def test_false_closures_do_not_make_least_squares_solve_the_whole_graph_at_every_pose(monkeypatch):
    world = sim.with_gnss(sim.simulate(sim.Scenario("roads", 2, 2000), 1))
    graph = sim.cut(sim.scattered(world, 0.2), 3, robots=True).graph
    calls, factorise = [], Solver.factorise
    monkeypatch.setattr(Solver, "factorise", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    assert solve(graph, Config(gate="none", kernel="none")).placed.all()
    assert len(calls) < 3000  # of 30,000 if every pose is solved
