"""Where to try a match, and where one pose is as seen from another."""

from functools import cache

import numpy as np
import pytest

from benchmarks import questions
from benchmarks.ours import arrivals, feed
from robust_backend import Backend, Config, InputError, Kind
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.routes import AISLES_LAP

both = pytest.mark.parametrize("dimension", [2, 3])
TIGHT = np.diag([1e4, 1e4, 1e6])


@cache
def world(route="corridors", dimension=2, poses=600, rate=0.5, turn=0.003, seed=0):
    return sim.simulate(sim.Scenario(route, dimension, poses, 0.02, turn, closure_rate=rate), seed)


def pose_by_pose(graph, backend):
    """Yields each new pose once its edges are in."""
    for rows in arrivals(graph):
        feed(backend, graph.take(np.array(rows)))
        yield int(graph.pairs[rows[0], 1])


def square(backend, side=10, laps=1, first=0, information=TIGHT, error=0.0):
    for k in range(4 * side * laps):
        turn = np.pi / 2 * (k % side == side - 1) + error
        backend.add_odometry(first + k, first + k + 1, (1, 0, turn), information)
        backend.update()
    return backend


def distance(backend, i, j):
    return np.linalg.norm((backend.pose(i) - backend.pose(j))[: backend.dimension])


@both
def test_a_prediction_is_the_joint_marginal_seen_from_the_first_pose(dimension):
    backend = Backend(dimension)
    feed(backend, world(dimension=dimension).graph)
    backend.result()
    for i, j in np.random.default_rng(0).integers(600, size=(20, 2)).tolist():
        pose, covariance = backend.predict(i, j)
        assert pose == pytest.approx(arrays.between(backend.pose(i), backend.pose(j)))
        jacobian = np.c_[-arrays.adjoint(arrays.inverse(pose)), np.eye(len(covariance))]
        expected = jacobian @ backend.joint_covariance(i, j) @ jacobian.T
        assert covariance == pytest.approx(expected, abs=1e-3 * expected.max())


@pytest.mark.parametrize("turn_sigma, least", [(0.003, 95), (0.01, 90)])
def test_after_a_long_blind_drive_the_candidates_hold_the_revisit(turn_sigma, least):
    drives = [questions.revisit(2 + seed % 2, seed, turn_sigma) for seed in range(100)]
    found, counts, inside, drift = np.array(drives).T
    assert np.mean(drift > questions.REACH) > 0.2  # so a search by distance alone would fail
    assert found.sum() >= least and counts.max() <= 10 and 88 <= inside.sum() <= 99


@both
@pytest.mark.parametrize("route, rate", [("corridors", 0.5), ("roads", 0.03), ("explore", 0.1)])
def test_candidates_are_plausible_and_none_within_reach_goes_unnoticed(dimension, route, rate):
    backend, reach, hits = Backend(dimension), 1.5, 0
    for new in pose_by_pose(world(route, dimension, 700, rate, 0.008).graph, backend):
        found = backend.candidates(new, reach)
        assert len(set(found)) == len(found) <= 10 and all(old < new - 10 for old in found)
        if new % 7:
            continue
        for old in found:
            pose, covariance = backend.predict(old, new)
            sigma = np.sqrt(covariance[:dimension, :dimension].trace())
            assert np.linalg.norm(pose[:dimension]) < 1.5 * reach + 4 * sigma
        places = backend.snapshot().poses[:, :dimension]
        nearest = np.linalg.norm(places[: max(new - 25, 0)] - places[new], axis=1).min(initial=9)
        if nearest < reach:
            hits += 1
            assert distance(backend, found[0], new) <= nearest + 1e-6
    assert hits > 5


def test_a_place_gets_a_few_candidates_however_often_it_was_passed():
    backend = square(Backend(2), laps=9, information=100 * TIGHT)
    found = backend.candidates(9 * 40 - 5, 2.0)
    assert len(found) == 3 and {old % 40 for old in found} == {35}


def test_where_drift_is_large_the_candidates_spread_out_over_it():
    backend = square(Backend(2), side=30, laps=3, information=100 * TIGHT)
    for k in range(120):
        backend.add_odometry(
            360 + k, 361 + k, (1, 0, np.pi / 2 * (k % 30 == 29)), np.diag([9, 9, 1e3])
        )
    assert len({old % 120 for old in backend.candidates(480, 2.0)}) == 10


def test_the_stretch_just_driven_gives_none_even_if_the_robot_creeps_or_stands():
    backend, rng = Backend(2), np.random.default_rng(0)
    for k in range(400):
        step = (0.05, 0, 0.001) if k < 200 else rng.normal(size=3) * 1e-3
        backend.add_odometry(k, k + 1, step, TIGHT)
        assert backend.candidates(k + 1, 3.0) == []


def test_candidates_follow_a_correction_of_the_map():
    loose = np.diag([100, 100, 300])
    backend = square(
        Backend(2, Config(gate="none", kernel="none")), 40, information=loose, error=0.004
    )
    assert distance(backend, 0, 160) > 10
    backend.candidates(160, 1.0)
    backend.add_loop_closure(0, 160, (0, 0, 0), TIGHT)
    backend.add_odometry(160, 161, (0, 0, -np.pi / 2), TIGHT)
    backend.add_odometry(161, 162, (0, 0, np.pi), TIGHT)
    for k in range(162, 190):  # back along the last side, which the closure has moved
        backend.add_odometry(k, k + 1, (1, 0, 0), TIGHT)
        backend.update()
    nearest = min(range(160), key=lambda old: distance(backend, old, 190))
    assert 125 < nearest < 140 and backend.candidates(190, 4.0)[0] == nearest


def test_a_veto_widens_the_search_again():
    backend = square(Backend(2), 40, information=np.diag([100, 100, 3000]))
    row = backend.add_loop_closure(0, 160, (0, 0, 0), TIGHT)
    backend.update()
    assert max(backend.candidates(160, 1.5)) <= 2
    backend.veto(row)
    assert max(backend.candidates(160, 1.5)) > 6


@both
def test_asking_changes_nothing(dimension):
    graph = sim.scattered(world(dimension=dimension), 0.3).graph
    asked, plain = Backend(dimension), Backend(dimension)
    feed(asked, graph, reach=2.0), feed(plain, graph)
    assert asked.snapshot().status == plain.snapshot().status
    assert asked.snapshot().poses == pytest.approx(plain.snapshot().poses, abs=1e-9)


def test_an_unplaced_robot_gets_none_until_it_is_joined():
    backend, other = square(Backend(2)), 1 << 56
    backend.add_pose(other, (0, 0, 0))
    square(backend, first=other)
    assert backend.candidates(other + 40, 2.0) == []
    assert all(old < other for old in backend.candidates(40, 2.0))
    assert backend.predict(other, other + 10)[0] == pytest.approx((10, 0, np.pi / 2))
    with pytest.raises(InputError, match="unplaced"):
        backend.predict(3, other + 3)
    backend.trust(backend.add_loop_closure(20, other, (0, 0, 0), TIGHT))
    assert backend.candidates(other + 5, 0.5) == [25]


@both
def test_retired_poses_can_be_asked_about(dimension):
    patrol = world("aisles", dimension, 14 * AISLES_LAP, 0.8, 0.004)
    backend, places, inside = Backend(dimension), patrol.truth[:, :dimension], []
    feed(backend, patrol.graph, reach=1.5)
    assert backend.health().active_poses < len(places) / 2
    for new in range(2 * AISLES_LAP, len(places), 23):
        found = backend.candidates(new, 1.5)
        assert max(found) < new - 10 and np.linalg.norm(places[found[0]] - places[new]) < 1.5
        for old in (found[0], new - 1, new - AISLES_LAP - 3):
            pose, covariance = backend.predict(old, new)
            error = arrays.log(arrays.between(pose, arrays.between(*patrol.truth[[old, new]])))
            inside.append(error[:2] @ np.linalg.solve(covariance[:2, :2], error[:2]) < 6)
    assert np.mean(inside) > 0.9


def test_planar_poses_in_space_get_the_same_answers():
    graph, flat, lifted = world().graph, Backend(2), Backend(3, Config(planar=True))
    feed(flat, graph)
    for (i, j), kind, pose, information in zip(
        graph.pairs.tolist(), graph.kinds, graph.measurements, graph.information
    ):
        matrix = np.eye(6)
        matrix[np.ix_([0, 1, 5], [0, 1, 5])] = information
        (lifted.add_loop_closure if kind == Kind.CLOSURE else lifted.add_odometry)(
            i, j, arrays.to_3d(pose), matrix
        )
        lifted.update()
    assert lifted.candidates(599, 3.0)[0] == flat.candidates(599, 3.0)[0]
    pose, covariance = lifted.predict(5, 599)
    assert arrays.to_2d(pose) == pytest.approx(flat.predict(5, 599)[0], abs=0.02)
    assert covariance[5, 5] == pytest.approx(flat.predict(5, 599)[1][2, 2], rel=0.2)


@pytest.mark.parametrize(
    "pose_id, reach", [(99, 1.0), ("3", 1.0), (3, 0), (3, -1), (3, np.nan), (3, "1"), (3, np.inf)]
)
def test_a_bad_question_raises(pose_id, reach):
    with pytest.raises(InputError):
        square(Backend(2)).candidates(pose_id, reach)
