"""A robot that passes the same places often: the solver stays small, and nothing is lost."""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from benchmarks import patrols
from benchmarks.ours import feed
from robust_backend import Backend, Config, InputError, Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.lifelong import coverage
from robust_backend.simulation.accuracy import absolute_error, positions
from robust_backend.simulation.routes import AISLES_LAP

PLAIN = Config(gate="none", kernel="none")
STEP = np.diag([2500.0, 2500, 60_000])
both = pytest.mark.parametrize("dimension", [2, 3])


@cache
def patrol(dimension=2, laps=16, seed=0, false=0.1):
    scenario = sim.Scenario("aisles", dimension, laps * AISLES_LAP, 0.02, 0.004, closure_rate=0.8)
    return sim.scattered(sim.simulate(scenario, seed), false, seed)


def fed(graph, config=None):
    backend = Backend(graph.dimension, config)
    feed(backend, graph)
    assert backend.health().active_poses < 0.45 * backend.health().poses
    return backend


def far_off(world):
    """Some false closures happen to join two passes of one place, and miss by only 0.2 m."""
    return world.false & (world.edges.chi2(world.truth) > 200)


def relative(world, i, j):
    return arrays.between(world.truth[i], world.truth[j])


@both
def test_the_map_is_nearly_that_of_the_full_graph(dimension):
    errors = np.zeros(2)
    for seed in range(3):
        world = patrol(dimension, seed=seed)
        result, full = fed(world.graph).result(), solve(world.graph.take(~world.false), PLAIN)
        errors += [absolute_error(each.poses, world.truth) ** 2 for each in (result, full)]
        assert result.sound and not result.weights[far_off(world)].any()
        assert (result.weights[world.true_closures] > 0).mean() > 0.99
    assert errors[0] < 1.25**2 * errors[1]


def test_the_solver_does_not_grow_with_the_laps():
    graph, backend, sizes = patrol(laps=60).graph, Backend(2), []
    for start in range(0, 60 * AISLES_LAP, 3 * AISLES_LAP):
        newest = graph.pairs.max(1)
        feed(backend, graph.take((newest > start) & (newest <= start + 3 * AISLES_LAP)))
        sizes.append((backend.health().active_poses, len(backend._store.verdicts)))
    assert (np.max(sizes[12:], axis=0) < (AISLES_LAP + 600, 1400)).all()


@both
def test_no_covariance_is_much_smaller_than_the_full_graphs(dimension):
    graph = patrol(dimension, false=0).graph
    ours, full = fed(graph, PLAIN), Backend(dimension, replace(PLAIN, retire_poses=False))
    feed(full, graph)
    assert full.health().active_poses == full.health().poses
    poses = range(30, 16 * AISLES_LAP, 97)
    ratios = np.sqrt([ours.covariance(k).diagonal() / full.covariance(k).diagonal() for k in poses])
    assert ratios.min() > 0.8 and ratios.max() < 3 and np.median(ratios, axis=0).min() > 1
    joint, dof = ours.joint_covariance(500, 900, 500), 3 * dimension - 3
    assert joint[:dof, -dof:] == pytest.approx(ours.covariance(500))
    assert np.linalg.eigvalsh(joint[:-dof, :-dof]).min() > 0


@pytest.mark.parametrize("planar", [False, True])
def test_every_id_and_row_is_kept(planar):
    world = patrol(3)
    graph = world.graph
    flipped = np.flatnonzero(graph.kinds == Kind.CLOSURE)[::3]
    graph.pairs[flipped] = graph.pairs[flipped, ::-1]
    graph.measurements[flipped] = arrays.inverse(graph.measurements[flipped])
    graph.measurements[flipped[100], 0] = graph.information[flipped[101], 0, 1] = np.nan
    backend = fed(graph, Config(planar=planar))
    result, stored, health = backend.snapshot(), backend.graph(), backend.health()
    assert result.ids.tolist() == world.ids.tolist() and all(k in backend for k in (0, 500, 1500))
    assert np.array_equal(result.pairs, graph.pairs) and np.array_equal(stored.pairs, graph.pairs)
    assert np.array_equal(result.kinds, graph.kinds) and len(list(result.reasons)) == health.edges
    counts = np.bincount(result.status_codes[graph.kinds != Kind.ODOMETRY], minlength=4)
    assert [health.accepted, health.pending, health.rejected, health.invalid] == counts.tolist()
    assert health.invalid == 2 and health.poses == len(world.ids)
    for pose in (0, 500, 1500):
        assert backend.pose(pose) == pytest.approx(result.poses[pose]) and backend.placed(pose)
    if not planar:
        np.testing.assert_allclose(stored.measurements, graph.measurements, atol=1e-9)
        np.testing.assert_allclose(stored.information, graph.information, atol=1e-5)
        assert absolute_error(result.poses, world.truth) < 0.15
    events = {event.row: event.status for event in backend.events()}
    closures = np.flatnonzero(graph.kinds == Kind.CLOSURE).tolist()
    assert events == {row: result.status[row] for row in closures} and backend.events() == []
    with pytest.raises(InputError, match="exists already"):
        backend.add_pose(500, world.truth[0])


@both
def test_late_edges_can_name_retired_poses(dimension):
    world = patrol(dimension)
    backend, dof = fed(world.graph), 3 * dimension - 3
    sharp, place = 400 * np.eye(dof), 3 * AISLES_LAP + 40
    pairs = [(place, place + AISLES_LAP), (place + 3, 41), (place, 40), (len(world.ids) - 1, place)]
    true = [backend.add_loop_closure(*pair, relative(world, *pair), sharp) for pair in pairs]
    false = backend.add_loop_closure(place, place + 70, arrays.identity(dimension), sharp)
    old = int(np.flatnonzero(world.true_closures)[400])
    repeat = backend.add_loop_closure(*world.graph.pairs[old], world.graph.measurements[old], sharp)
    backend.update()
    result = backend.snapshot()
    assert result.weights[true].min() > 0.9 and result.status[false] == "rejected"
    assert result.pairs[true].tolist() == [list(pair) for pair in pairs]
    assert "repeat" in result.reasons[repeat]


def test_retired_poses_move_with_the_map():
    world = patrol()
    backend, shift = fed(world.graph), np.array([50, -20, 1.0])
    truth = arrays.compose(shift, world.truth)
    for pose in range(500, 560, 6):
        backend.add_pose_prior(pose, truth[pose], STEP)
        backend.add_position_prior(pose + 1, truth[pose + 1, :2], 400 * np.eye(2))
        backend.update()
    result = backend.result()
    assert result.weights[-20:].min() > 0.9
    assert np.linalg.norm(positions(result.poses - truth), axis=1).max() < 0.5


def test_a_veto_of_a_folded_edge_takes_effect():
    world = patrol(false=0)
    graph, row = world.graph, int(np.flatnonzero(world.true_closures)[400])
    graph.measurements[row, 0] += 3
    backend, pose = fed(graph, PLAIN), int(graph.pairs[row, 1])
    wrong, _ = backend.pose(pose), backend.events()
    with pytest.raises(InputError, match="cannot be vetoed"):
        backend.veto(int(np.flatnonzero(graph.kinds == Kind.ODOMETRY)[500]))
    backend.veto(row)
    without = fed(graph.take(np.arange(len(graph.kinds)) != row), PLAIN).pose(pose)
    assert np.abs(backend.pose(pose) - without).max() < 0.02 < 0.5 < np.abs(wrong - without).max()
    assert [(each.row, each.status) for each in backend.events()] == [(row, "rejected")]
    backend.trust(row)
    assert backend.pose(pose) == pytest.approx(wrong, abs=0.02)


def test_a_new_gate_judges_the_folded_edges_again():
    world = patrol()
    backend = fed(world.graph)
    row = int(np.flatnonzero(world.false)[40])
    backend.veto(row)
    backend.configure(Config(gate="chi_square"))
    reasons = backend.snapshot().reasons
    assert "vetoed" in reasons[row]
    assert reasons[int(np.flatnonzero(world.true_closures)[400])].startswith("inside the chi")


def test_a_look_alike_run_after_many_laps_is_rejected():
    world = sim.look_alike(patrol(laps=30), 26 * AISLES_LAP + 62, 45)
    result = fed(world.graph).result()
    assert not result.weights[far_off(world)].any()
    assert absolute_error(result.poses, world.truth) < 0.15


def test_a_robot_that_is_kidnapped_after_many_laps_is_found_again():
    world = sim.kidnapped(patrol(laps=30), 24 * AISLES_LAP + 15, 35)
    assert absolute_error(fed(world.graph).result().poses, world.truth) < 0.3


def test_a_robot_that_restarts_again_and_again_stays_one_small_map():
    world = patrol(laps=30)
    graph = world.graph
    graph = graph.take((graph.kinds != Kind.ODOMETRY) | (graph.pairs[:, 1] % 400 != 0))
    backend = Backend(2)
    for (i, j), kind, *edge in zip(graph.pairs, graph.kinds, graph.measurements, graph.information):
        if kind and j not in backend:
            backend.add_pose(j, (0, 0, 0))
        (backend.add_loop_closure if kind else backend.add_odometry)(i, j, *edge)
        backend.update()
    result = backend.result()
    assert result.placed.all() and result.sound and backend.health().active_poses < 800
    assert result.segments.tolist() == (world.ids // 400).tolist()
    assert absolute_error(result.poses, world.truth) < 0.15


@pytest.mark.parametrize("gnss", [False, True])
def test_a_parked_robot_stays_small(gnss):
    rng, backend = np.random.default_rng(0), Backend(2)
    for k in range(4000):
        backend.add_odometry(k, k + 1, (k < 50, 0, 0) + 1e-4 * rng.normal(size=3), STEP)
        if gnss:
            fix = (min(k + 1, 50), 0) + 0.3 * rng.normal(size=2)
            backend.add_position_prior(k + 1, fix, np.eye(2) / 0.09, kind=Kind.GNSS)
        backend.update()
    assert backend.health().active_poses < 700
    assert np.abs(backend.result().poses[50:, :2] - (50, 0)).max() < 0.5


def test_laps_with_gnss_and_no_closures_stay_small():
    world = sim.simulate(sim.Scenario("aisles", 2, 30 * AISLES_LAP, 0.02, 0.004, closure_rate=0))
    world = sim.with_gnss(world, 0.5, heading=1)
    backend = fed(world.graph)
    result = backend.result()
    errors = np.linalg.norm(positions(result.poses - world.truth), axis=1)
    assert np.sqrt(np.mean(errors**2)) < 0.3 and result.placed.all()
    sigmas = [np.sqrt(np.trace(backend.covariance(k)[:2, :2])) for k in range(0, len(errors), 50)]
    assert np.mean(errors[::50] < 2 * np.array(sigmas)) > 0.9


def test_a_run_that_explores_retires_nothing():
    backend = Backend(2)
    feed(backend, sim.simulate(sim.Scenario("roads", 2, 3000)).graph)
    assert backend.health().active_poses == 3000


def test_lone_false_closures_among_many_true_ones_cause_few_trials():
    """Restarts for them would double the work, and trials of them triple it."""
    backend = Backend(2)
    for lap in islice(patrols.laps("first", 2, seed=0), 3):
        feed(backend, lap)
    assert backend._solver.work < 750_000


def test_retiring_several_laps_at_once_takes_little_work_for_each_pose(monkeypatch):
    """On the tree that the updates leave, it takes 36."""
    costs, choose = [], coverage.choose

    def counted(fit, *masks):
        before, chosen = fit.store.solver.work, choose(fit, *masks)
        costs.append((fit.store.solver.work - before) / len(chosen.rows))
        return chosen

    monkeypatch.setattr(coverage, "choose", counted)
    backend = Backend(2)
    for lap in islice(patrols.laps("first", 2, seed=0, false=0), 4):
        feed(backend, lap)
    assert costs[0] < 24
