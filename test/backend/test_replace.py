"""A replaced edge leaves the map as if it had been added so."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.ours import feed
from robust_backend import Backend, Config, InputError, Kind
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.accuracy import absolute_error
from robust_backend.simulation.routes import AISLES_LAP

both = pytest.mark.parametrize("dimension", [2, 3])
TIGHT = np.diag([1e4, 1e4, 1e6])


@cache
def clean(dimension=2, route="corridors", poses=400, seed=0):
    return sim.simulate(sim.Scenario(route, dimension, poses, closure_rate=0.6), seed).graph


def fed(graph, config=None):
    backend = Backend(graph.dimension, config)
    feed(backend, graph)
    return backend


def spoiled(graph, rows, metres=3.0, radians=0.6):
    measurements, error = graph.measurements.copy(), np.zeros(graph.information.shape[1])
    error[[1, -1]] = metres, radians
    measurements[rows] = arrays.compose(measurements[rows], arrays.exp(error))
    return replace(graph, measurements=measurements)


def rows_of(graph, kind):
    return np.flatnonzero(graph.kinds == kind)


def assert_like(backend, graph, config=None, tolerance=0.03):
    ours, fresh = backend.result(), fed(graph, config).result()
    assert np.mean(ours.status_codes != fresh.status_codes) < 0.005
    assert absolute_error(ours.poses, fresh.poses) < tolerance
    assert (
        np.abs(arrays.log(arrays.between(ours.dead_reckoning, fresh.dead_reckoning))).max() < 1e-6
    )
    stated = backend.graph()
    assert np.abs(arrays.log(arrays.between(stated.measurements, graph.measurements))).max() < 1e-9
    assert stated.information == pytest.approx(graph.information, rel=1e-6, abs=1e-6, nan_ok=True)
    assert np.array_equal(stated.pairs, graph.pairs) and ours.sound == fresh.sound


@both
def test_without_closures_the_poses_beyond_a_step_follow_it_at_once(dimension):
    graph = clean(dimension)
    graph = graph.take(graph.kinds == Kind.ODOMETRY)
    rows = [0, 57, 200, len(graph.kinds) - 1]
    backend, fresh = fed(spoiled(graph, rows, 0.2, 0.05)), fed(graph)
    for row in rows:
        backend.replace(row, graph.measurements[row])
    assert backend.snapshot().poses == pytest.approx(fresh.snapshot().poses, abs=1e-6)
    assert_like(backend, graph, tolerance=1e-6)


@both
@pytest.mark.parametrize("size", [(0.05, 0.005), (3.0, 0.6), (500.0, 3.0)])
@pytest.mark.parametrize("seed", range(2))
def test_mending_a_step_mends_the_map_and_its_verdicts(dimension, size, seed):
    graph = clean(dimension, seed=seed)
    row = rows_of(graph, Kind.ODOMETRY)[100 + 70 * seed]
    backend = fed(spoiled(graph, row, *size))
    backend.replace(row, graph.measurements[row])
    assert backend.health().slipped == 0 and backend.health().rejected <= 2
    assert_like(backend, graph)


@both
def test_a_step_that_is_replaced_by_a_wrong_one_is_found_to_have_slipped(dimension):
    graph = clean(dimension)
    row = rows_of(graph, Kind.ODOMETRY)[170]
    backend, wrong = fed(graph), spoiled(graph, row, 0.0, 0.4)
    backend.replace(row, wrong.measurements[row])
    result = backend.result()
    assert "slipped" in result.reasons[row]
    assert absolute_error(result.poses, fed(graph).result().poses) < 0.1


@both
@pytest.mark.parametrize("gate", ["evidence", "chi_square"])
def test_a_closure_is_judged_again(dimension, gate):
    graph, config = clean(dimension), Config(gate=gate)
    mended, broken, same = rows_of(graph, Kind.CLOSURE)[[20, 50, 70]]
    backend, final = fed(spoiled(graph, mended), config), spoiled(graph, broken)
    backend.events()
    for row in (mended, broken, same):
        backend.replace(row, final.measurements[row])
    changes = {event.row: (event.previous, event.status) for event in backend.events()}
    assert changes[mended] == ("rejected", "accepted") and changes[broken] == (
        "accepted",
        "rejected",
    )
    assert changes[same][1] == "accepted"
    assert_like(backend, final, config, tolerance=0.1)


@both
def test_every_edge_can_be_refined_as_the_run_goes_on(dimension):
    graph, backend = clean(dimension), Backend(dimension)
    rough = spoiled(graph, slice(None), 0.1, 0.02)
    for row, ((i, j), kind) in enumerate(zip(graph.pairs.tolist(), graph.kinds)):
        add = backend.add_loop_closure if kind else backend.add_odometry
        backend.replace(
            add(i, j, rough.measurements[row]), graph.measurements[row], graph.information[row]
        )
    assert_like(backend, graph)


def line(steps=10, config=None):
    backend = Backend(2, config)
    for k in range(steps):
        backend.add_odometry(k, k + 1, (1, 0, 0), TIGHT)
    return backend


def test_new_information_moves_the_map_and_its_covariance():
    backend = line(1, Config(gate="none", kernel="none"))
    row = backend.add_loop_closure(0, 1, (2, 0, 0), TIGHT)
    backend.replace(row, (2, 0, 0), 3 * TIGHT)
    assert backend.pose(1) == pytest.approx((1.75, 0, 0))
    backend.replace(0, (1, 0, 0), 9 * TIGHT)
    assert backend.pose(1) == pytest.approx((1.25, 0, 0))
    assert backend.covariance(1) == pytest.approx(np.linalg.inv(12 * TIGHT), abs=1e-9)


def test_only_the_poses_that_hang_from_a_step_follow_it():
    backend = line(3)
    back, onward = backend.add_odometry(20, 1, (0, 1, 0)), backend.add_odometry(20, 21, (1, 0, 0))
    backend.add_odometry(3, 4, (1, 0, 0))
    backend.replace(back, (0, 2, 0))
    result = backend.snapshot()
    assert result.poses[-3:, :2] == pytest.approx(np.array([[4, 0], [1, -2], [2, -2]]))
    assert result.dead_reckoning == pytest.approx(result.poses) and onward == back + 1


def test_the_edge_that_joins_two_segments_moves_the_second():
    backend = line(3)
    backend.add_odometry(10, 11, (1, 0, 0), TIGHT)
    row = backend.add_odometry(3, 10, (1, 0, 0), TIGHT)
    backend.replace(row, (2, 0, 0))
    assert backend.placed(11) and backend.pose(11) == pytest.approx((6, 0, 0), abs=1e-6)


def test_an_operators_verdict_stands():
    backend = line(40)
    trusted, vetoed = (backend.add_loop_closure(k, k + 30, (30.01, 0, 0), TIGHT) for k in (0, 5))
    backend.trust(trusted), backend.veto(vetoed)
    backend.replace(trusted, (31, 0, 0)), backend.replace(vetoed, (31, 0, 0))
    assert backend.result().reasons[-2:] == ["trusted by an operator", "vetoed by an operator"]
    assert backend.pose(30)[0] > 30.9


def test_an_invalid_edge_becomes_valid_unless_its_poses_are_at_fault():
    backend = line(5)
    broken = backend.add_odometry(5, 6, (np.nan, 0, 0), TIGHT)
    backend.add_odometry(6, 7, (1, 0, 0), TIGHT)
    closure = backend.add_loop_closure(0, 5, (5, 0, 0), -TIGHT)
    unknown = backend.add_loop_closure(0, 99, (5, 0, 0), TIGHT)
    backend.replace(broken, (2, 0, 0)), backend.replace(closure, (5.01, 0, 0), TIGHT)
    backend.replace(unknown, (6, 0, 0))
    assert backend.result().status[-4:] == 3 * ["accepted"] + ["invalid"]
    assert backend.placed(7) and backend.pose(7)[0] == pytest.approx(8, abs=0.02)
    assert backend.graph().measurements[unknown, 0] == 6


def test_references_take_the_arguments_that_added_them():
    backend, step = Backend(3, Config(gate="none", kernel="none")), (1, 0, 0, 0, 0, 0, 1)
    prior = backend.add_pose_prior(0, (0, 0, 0, 0, 0, 0, 1), 1e4 * np.eye(6))
    backend.add_odometry(0, 1, step, 1e-2 * np.eye(6))
    fix = backend.add_position_prior(
        1, (1, 0, 1), 1e4 * np.eye(3), offset=(0, 0, 1), kind=Kind.GNSS
    )
    gravity = backend.add_gravity(1, (0, 0, 1), 0.001)
    (
        backend.replace(prior, (5, 0, 0, 0, 0, 0, 1)),
        backend.replace(fix, (6, 0.6, 0.8), 1e6 * np.eye(3)),
    )
    backend.replace(gravity, (0, -0.6, 0.8), 0.002)
    result = backend.result()
    assert result.poses[:, :3] == pytest.approx(np.array([[5, 0, 0], [6, 0, 0]]), abs=0.01)
    assert backend.graph().information[gravity, 3, 3] == pytest.approx(0.002**-2)


@pytest.mark.parametrize(
    "row, values, cause",
    [
        (3, [(np.nan, 0, 0)], "NaN"),
        (3, [(1, 0)], "shape"),
        (3, [(2, 0, 0), -TIGHT], "positive definite"),
        (10, [(9, 0, 0), -TIGHT], "positive definite"),
        (10, [(1e12, 0, 0)], "exceeds"),
        (11, [(1, 0, 0)], "no edge"),
    ],
)
def test_bad_values_raise_and_change_nothing(row, values, cause):
    backend = line()
    backend.add_loop_closure(0, 10, (10.01, 0, 0), TIGHT)
    before = backend.result()
    with pytest.raises(InputError, match=cause):
        backend.replace(row, *values)
    assert backend.result().poses == pytest.approx(before.poses)
    assert backend.result().status == before.status


@both
def test_edges_of_retired_poses_can_be_replaced(dimension, monkeypatch):
    graph = clean(dimension, "aisles", 12 * AISLES_LAP)
    steps, closures = rows_of(graph, Kind.ODOMETRY), rows_of(graph, Kind.CLOSURE)
    slight = [*steps[[30, 500, 800, -3]], *closures[[300, 500, -2]]]
    backend = fed(spoiled(spoiled(graph, slight, 0.01, 0.002), closures[400]))
    assert backend.health().active_poses < len(steps) / 2
    with monkeypatch.context() as patch:
        patch.delattr(Backend, "_start_over")
        for row in (*slight, closures[400]):
            backend.replace(row, graph.measurements[row], graph.information[row])
    assert backend.snapshot().status[closures[400]] == "accepted"
    assert backend.health().rejected == backend.snapshot().status.count("rejected")
    assert_like(backend, graph)
    backend.replace(closures[600], spoiled(graph, closures[600]).measurements[closures[600]])
    assert backend.snapshot().status[closures[600]] == "rejected"
    assert_like(backend, spoiled(graph, closures[600]))


def test_many_slight_changes_to_folded_edges_reach_the_result():
    graph = clean(2, "aisles", 12 * AISLES_LAP)
    backend, scaled = fed(graph), replace(graph, measurements=graph.measurements * (1.03, 1.03, 1))
    for row in np.flatnonzero(graph.pairs.min(1) >= 2 * AISLES_LAP).tolist():
        backend.replace(row, scaled.measurements[row])
    assert_like(backend, backend.graph())


def test_a_pose_prior_on_the_position_alone_takes_its_own_arguments():
    backend, information = line(1, Config(gate="none", kernel="none")), np.diag([4.0, 1, 0])
    row = backend.add_pose_prior(1, (1, 0, 0), information)
    backend.replace(row, (2, 3, np.pi / 2), information)
    assert backend.graph().information[row] == pytest.approx(np.diag([1, 4, 0]))
    assert backend.result().poses[1, :2] == pytest.approx((2, 3), abs=1e-4)


def test_mending_the_edge_that_joins_two_segments_frees_the_closures_across_it():
    graph, backend = clean(), Backend(2)
    row = rows_of(graph, Kind.ODOMETRY)[200]
    (i, j), closures = graph.pairs[row].tolist(), rows_of(graph, Kind.CLOSURE)
    steps = np.setdiff1d(rows_of(graph, Kind.ODOMETRY), row)
    feed(backend, graph.take(steps))
    joining = backend.add_odometry(i, j, (50, 50, 2), graph.information[row])
    backend.trust(joining)
    for each in closures:
        backend.add_loop_closure(
            *graph.pairs[each].tolist(), graph.measurements[each], graph.information[each]
        )
    backend.replace(joining, graph.measurements[row])
    assert backend.health().rejected <= 2
