"""Faults of real robots and front-ends, each with its right value."""

from dataclasses import replace

import numpy as np
import pytest
from robust_kit import drive

from robust_backend import Backend, Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation import Judge, Scenario, simulate
from robust_backend.simulation.accuracy import positions
from robust_backend.solver.solver import Solver

both = pytest.mark.parametrize("dimension", [2, 3])


@pytest.mark.parametrize("name", sim.SITUATIONS)
def test_each_situation_is_solved(name):
    world = sim.SITUATIONS[name](0)
    backend = drive(world.graph)
    live, judge = backend.snapshot(), sim.OracleJudge(world)
    assert judge.error(backend.result().poses) <= judge.allowed
    assert judge.error(live.poses) <= 2 * judge.allowed


@both
def test_copies_of_the_odometry_count_once_and_teach_nothing(dimension):
    world = simulate(Scenario("corridors", dimension, 400), 1)
    plain, copied = solve(world.graph), solve(sim.copied_links(world).graph)
    assert set(copied.status) == {"accepted"}
    assert copied.noise.closures == pytest.approx(1, abs=0.15)
    assert positions(copied.poses) == pytest.approx(positions(plain.poses), abs=0.02)


@both
@pytest.mark.parametrize("kind", [Kind.ODOMETRY, Kind.CLOSURE])
def test_odometry_and_closures_each_have_their_own_factor(dimension, kind):
    world = simulate(Scenario("corridors", dimension, 600, closure_rate=1), 2)
    noise = solve(sim.misstated(world, 0.05, kind=kind).graph).noise
    expected = (20, 1) if kind == Kind.ODOMETRY else (1, 20)
    assert (noise.odometry, noise.closures) == pytest.approx(expected, rel=0.3)


@both
def test_a_closure_with_no_information_on_its_rotation_moves_the_map(dimension):
    world = simulate(Scenario("loop", dimension, 300, closure_rate=1e-9), 2)
    graph, side = world.graph, slice(dimension, None)
    graph.measurements[-1, side] = arrays.identity(dimension)[side]
    graph.information[-1, side] = graph.information[-1, :, side] = 0.0
    result = solve(graph)
    assert (result.status[-1], result.weights[-1]) == ("accepted", 1)
    seen = arrays.between(*result.poses[graph.pairs[-1].astype(int)])
    assert seen[:dimension] == pytest.approx(graph.measurements[-1, :dimension], abs=0.01)


def test_a_robot_recovers_from_a_jump_beside_a_healthy_one():
    world = sim.with_gnss(simulate(Scenario("roads", 2, 1000, closure_rate=0)), 0.5)
    world = sim.cut(world, 2, robots=True)
    graph = world.graph
    row = np.flatnonzero((graph.kinds == Kind.ODOMETRY) & (graph.pairs[:, 0] == 250))[0]
    graph.measurements[row, 0] += 30
    result = drive(graph).result()
    assert "slipped" in result.reasons[row]
    assert np.linalg.norm(positions(result.poses) - positions(world.truth), axis=1).max() < 0.6


def test_a_result_during_a_burst_does_not_accept_it():
    world = sim.with_gnss(simulate(Scenario("roads", 2, 400, closure_rate=0), 1), 0.5)
    graph = world.graph
    burst = (graph.kinds == Kind.GNSS) & (graph.pairs[:, 0] >= 200) & (graph.pairs[:, 0] < 240)
    graph.measurements[burst, 0] += 15
    during = np.flatnonzero(burst)[30]
    backend = drive(graph, rows=range(during))
    backend.result()
    result = drive(graph, backend, range(during, len(burst))).result()
    assert (result.weights[burst] == 0).all()
    assert np.mean(result.weights[(graph.kinds == Kind.GNSS) & ~burst] > 0) > 0.98


def test_a_parked_robot_does_not_keep_a_true_closure_waiting():
    graph = simulate(Scenario("loop", 2, 1000, closure_rate=1e-9), 2).graph
    assert drive(graph).snapshot().status[-1] == "accepted"


def test_trusted_odometry_is_not_overruled():
    world = sim.slipped(simulate(Scenario("corridors", 2, 800, closure_rate=1), 1), 23, 1)
    backend, row = drive(world.graph), int(np.argmax(world.slipped))
    assert backend.snapshot().weights[row] < 0.01
    backend.trust(row)
    for result in (backend.result(), solve(backend.graph())):
        assert (result.weights[row], result.reasons[row]) == (1, "trusted by an operator")


def test_a_failed_solve_does_not_cost_an_innocent_edge(monkeypatch):
    world = simulate(Scenario("corridors", 2, 300), 1)
    graph, last = world.graph, np.flatnonzero(world.edges.kinds == Kind.CLOSURE)[-1]
    backend, update, failures = drive(graph, rows=range(last)), Solver.update, [np.inf]
    monkeypatch.setattr(Solver, "update", lambda solver: max(update(solver), *failures, 0))
    drive(graph, backend, [last])
    failures.clear()
    result = drive(graph, backend, range(last + 1, len(graph.pairs))).result()
    assert backend.health().failures > 0
    assert result.status[last] == "accepted"
    assert Judge(world).solved(result.poses)


def test_a_failed_solve_withdraws_the_edge_that_broke_it(monkeypatch):
    backend = Backend(2)
    for pose in range(10):
        backend.add_odometry(pose, pose + 1, (1, 0, 0), 1e4 * np.eye(3))
    broken = backend.add_loop_closure(0, 9, (9.01, 0, 0), 1e4 * np.eye(3))
    innocent = backend.add_loop_closure(0, 10, (10.01, 0, 0), 1e4 * np.eye(3))

    def failing(method):
        def solve_(solver, *arguments):
            largest = method(solver, *arguments)
            return np.inf if solver.edges["weight"][broken] else largest

        return solve_

    for name in ("update", "factorise"):
        monkeypatch.setattr(Solver, name, failing(getattr(Solver, name)))
    result = backend.result()
    assert (result.status[broken], result.status[innocent]) == ("rejected", "accepted")
    assert "solve failed" in result.reasons[broken]


def test_exact_data_leaves_the_stated_noise():
    world = simulate(Scenario("corridors", 2, 300), 1)
    exact = arrays.between(*world.truth[world.edges.ends.T])
    result = solve(replace(world.graph, measurements=exact))
    assert set(result.status) == {"accepted"}
    assert (result.noise.odometry, result.noise.closures) == (1, 1)


def test_a_slip_that_is_taken_back_gets_two_rounds_to_be_found_again():
    """After one round, the map that had it in the wrong place still scores higher."""
    world = sim.simulate(sim.Scenario("grid", 2, 500, closure_rate=0.5), 37)
    for seed in (111, 112, 113):
        world = sim.slipped(world, 20, seed)
    world = sim.aliased(world, 0.15, 37)
    assert sim.OracleJudge(world).solved(solve(world.graph).poses)


@pytest.mark.parametrize("seed", [7053, 7140])
def test_a_whole_graph_is_searched_early_where_the_gate_refuses_most_closures(seed):
    world = sim.random_world(seed)
    assert sim.Judge(world).solved(solve(world.graph).poses)
