"""The verdict on the whole map."""

import pickle
import re

import numpy as np
import pytest
from robust_kit import drive

from robust_backend import Backend, Config, solve
from robust_backend import simulation as sim
from robust_backend.simulation import Scenario, simulate

PLAIN = Config(gate="none", kernel="none")
CONFIGS = [
    Config(),
    PLAIN,
    Config(gate="chi_square"),
    Config(gate="none", kernel="cauchy"),
    Config(gate="none", method="gnc", kernel="truncated"),
    Config(gate="none", method="switchable"),
]
INFORMATION = np.diag([400.0, 400, 10_000])


def building(seed, dimension=2):
    return simulate(Scenario("corridors", dimension, 400, 0.02, 0.004), seed)


def only_doubt(result, words):
    (doubt,) = [each for each in result.doubt_details if words in each.sentence()]
    assert not result.sound and doubt.sentence() in result.doubts
    return doubt


def square(side, turn, config=None, information=INFORMATION):
    backend = Backend(2, config)
    for k in range(4 * side):
        backend.add_odometry(k, k + 1, (1, 0, turn * (k % side == side - 1)), information)
        backend.update()
    return backend


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("dimension", [2, 3])
def test_a_clean_run_is_sound(config, dimension):
    backend = drive(
        sim.with_gnss(building(1, dimension), every=9).graph, Backend(dimension, config)
    )
    for result in (backend.snapshot(), backend.result(), solve(building(2).graph, config)):
        assert result.sound and result.doubts == []


def test_an_empty_graph_is_sound():
    assert Backend().result().sound and Backend().snapshot().doubts == []


@pytest.mark.parametrize("seed", range(6))
def test_least_squares_doubts_the_map_that_false_closures_fold(seed):
    world = sim.scattered(building(seed, 2 + seed % 2), 0.05, seed)
    folded, right = solve(world.graph, PLAIN), solve(world.graph)
    named = {doubt.ids[-2:] for doubt in folded.doubt_details}
    assert all(tuple(folded.pairs[each.row]) == each.ids[-2:] for each in folded.doubt_details)
    assert named & set(map(tuple, world.graph.pairs[world.false].tolist()))
    assert right.sound and sim.Judge(world).solved(right.poses)


def test_a_believed_closure_that_the_map_cannot_meet_is_named():
    backend = square(10, np.pi / 2, PLAIN)
    row = backend.add_loop_closure(3, 25, (0, 0, 0), np.diag([9.0, 9, 0]))
    assert only_doubt(backend.result(), "and yet misses it by").ids == (3, 25)
    backend.veto(row)
    assert backend.result().sound


@pytest.mark.parametrize("gate", ["chi_square", "none"])
def test_a_long_run_that_is_locked_out_is_doubted(gate):
    world = simulate(Scenario("aisles", 2, 500, 0.02, 0.002, closure_rate=1), 0)
    world = sim.jumped(world, 100, 9, 25)
    config = Config(gate=gate, kernel="cauchy", kernel_scale=0.1)
    doubt = drive(world.graph, Backend(2, config)).snapshot().doubt_details[0]
    assert "agree with each other" in doubt.sentence() and doubt.metres > 5
    assert list(doubt.ids[2:]) in world.graph.pairs[world.true_closures].tolist()


@pytest.mark.parametrize("gate", ["chi_square", "none"])
def test_short_runs_that_are_locked_out_get_the_default_gates_opinion(gate):
    world, config = sim.steering_bias(building(0), 0.005), Config(gate=gate)
    for result in (solve(world.graph, config), drive(world.graph, Backend(2, config)).result()):
        assert world.true_closures[only_doubt(result, "The default gate finds another map").row]
    assert solve(sim.aliased(building(0), 0.3).graph, config).sound


def test_two_priors_that_contradict_each_other_are_doubted():
    backend = square(10, np.pi / 2)
    backend.add_pose_prior(0, (100, 100, 1), INFORMATION)
    backend.add_pose_prior(40, (0, 0, 0), INFORMATION)
    backend.veto(only_doubt(backend.result(), "refuses 1 of its absolute references").row)
    assert backend.result().sound


def test_a_healthy_robot_beside_it_neither_hides_the_doubt_nor_shares_it():
    world = simulate(Scenario("aisles", 2, 500, 0.02, 0.002, closure_rate=1), 0)
    graphs = sim.jumped(world, 100, 9, 25).graph, world.graph
    graphs[1].pairs[:] += np.uint64(1 << 56)
    backend = Backend(2, Config(gate="chi_square"))
    for rows in np.array_split(np.arange(len(world.edges)), 200):
        for graph in graphs:
            drive(graph, backend, rows)
    doubts = [each for each in backend.snapshot().doubt_details if "agree with e" in each.template]
    assert {robot for doubt in doubts for robot in doubt.robots} == {0}


def test_a_part_that_hangs_from_a_ring_of_segments_is_found():
    backend, count = Backend(2, PLAIN), 40
    for start in range(0, 10 * count + 1, 10):
        backend.add_odometry(start, start + 1, (1, 0, 0), INFORMATION)
    for k in range(count):
        backend.add_loop_closure(10 * k, 10 * ((k + 1) % count), (0, 0, 0), INFORMATION)
    backend.add_loop_closure(390, 400, (0, 0, 0), INFORMATION)
    assert [doubt.ids for doubt in backend.result().doubt_details] == [(390, 400)]


def test_a_first_pose_that_one_closure_ties_to_the_rest_is_no_doubt():
    backend = Backend(2, PLAIN)
    backend.add_pose(0, (0, 0, 0))
    backend.add_odometry(1, 2, (1, 0, 0), INFORMATION)
    backend.add_loop_closure(0, 1, (1, 0, 0), INFORMATION)
    assert backend.result().sound


def test_the_side_that_hangs_is_the_one_without_references():
    backend, other = square(10, np.pi / 2, PLAIN), 1 << 56
    for k in range(5):
        backend.add_odometry(other + k, other + k + 1, (1, 0, 0), INFORMATION)
        backend.add_pose_prior(other + k, (k, 0, 0), INFORMATION)
    backend.add_loop_closure(2, other, (0, 0, 0), INFORMATION)
    assert only_doubt(backend.result(), "41 poses hang").robots == (0,)


@pytest.mark.parametrize("settle", [Backend.trust, Backend.veto])
def test_a_rival_map_is_reported_and_an_operator_settles_it(settle):
    backend = square(25, np.pi / 2 + 0.3)
    row = backend.add_loop_closure(0, 100, (0, 0, 0), INFORMATION)
    doubt = only_doubt(backend.result(), "and accepts the closure from 0 to 100")
    assert doubt.robots == (0,) and doubt.metres > 20
    settle(backend, row)
    assert backend.snapshot().sound and backend.result().sound


def test_a_robot_whose_closures_are_all_muted_is_doubted():
    backend, other = square(10, np.pi / 2, Config(gate="none", kernel="cauchy")), 1 << 56
    for k in range(other, other + 5):
        backend.add_odometry(k, k + 1, (1, 0, 0), INFORMATION)
    first = backend.add_loop_closure(2, other, (0, 0, 0), 1e-6 * INFORMATION)
    backend.add_loop_closure(2, other, (8, 0, 0), INFORMATION)
    backend.add_loop_closure(2, other, (-8, 0, 0), INFORMATION)
    backend.update()
    backend.veto(first)
    assert only_doubt(backend.snapshot(), "follows none of the closures").ids == (other,)


def test_a_lone_closure_on_poor_odds_is_doubted_until_another_agrees():
    loose = np.diag([4.0, 4, 100])
    backend = square(10, np.pi / 2 + 0.12, information=loose)
    backend.add_loop_closure(0, 40, (0, 0, 0), loose)
    backend.update()
    assert only_doubt(backend.snapshot(), "alone moved the map").ids == (0, 40)
    backend.add_odometry(40, 41, (1, 0, 0), loose)
    backend.add_loop_closure(1, 41, (0, 0, 0), loose)
    backend.update()
    assert backend.snapshot().sound


@pytest.mark.parametrize("settle", ["trust", "second closure"])
def test_a_part_is_doubted_while_it_is_unplaced_or_hangs_on_one_closure(settle):
    backend, other = square(10, np.pi / 2, PLAIN), 1 << 56
    for k in range(other, other + 5):
        backend.add_odometry(k, k + 1, (1, 0, 0), INFORMATION)
    doubt = only_doubt(backend.result(), "6 poses, the first of them")
    assert doubt.ids == (other,) and doubt.robots == (1,)
    row = backend.add_loop_closure(2, other, (0, 0, 0), INFORMATION)
    doubt = only_doubt(backend.result(), f"6 poses hang on the closure from 2 to {other} alone")
    assert doubt.robots == (1,)
    if settle == "trust":
        backend.trust(row)
    else:
        backend.add_loop_closure(5, other + 3, (0, 0, 0), INFORMATION)
    assert backend.result().sound


def test_looking_for_doubts_changes_no_verdict(monkeypatch):
    graph, ends = sim.aliased(building(3), 0.3).graph, []
    for _ in range(2):
        backend = Backend(2)
        for rows in np.array_split(np.arange(len(graph.kinds)), 12):
            drive(graph, backend, rows).snapshot()
        ends.append(backend.result().poses)
        monkeypatch.setattr("robust_backend.robust.doubts.find", lambda *_: ())
    assert np.array_equal(*ends)


def test_doubts_survive_pickling_and_name_poses_as_asked():
    result = solve(sim.scattered(building(0), 0.1).graph, PLAIN)
    assert pickle.loads(pickle.dumps(result)).doubts == result.doubts != []
    assert re.search(r"pose p\d+ to p\d+", result.doubt_details[0].sentence("p{}".format))
