"""Each fault changes what it says, by the amount it says."""

import numpy as np
import pytest

from robust_backend import InputError, Kind
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.accuracy import positions


@pytest.fixture(scope="module", params=[2, 3])
def clean(request):
    """Four laps of 140 poses, with so little noise that a fault stands out."""
    return sim.simulate(sim.Scenario("aisles", request.param, 560, 1e-4, 1e-5, closure_rate=1))


def of_kind(world, kind):
    return world.edges[world.edges.kinds == kind]


def errors(world, edges):
    return edges.residuals(*world.truth[edges.ends.T])


def lengths(poses):
    return np.linalg.norm(positions(poses), axis=1)


def assert_states(world, kind, translation, rotation):
    information = world.graph.information[world.edges.kinds == kind]
    sigmas = np.diagonal(information, axis1=1, axis2=2) ** -0.5
    np.testing.assert_allclose(sigmas[:, : world.dimension], translation)
    np.testing.assert_allclose(sigmas[:, world.dimension :], rotation)


def claimed_shifts(world):
    """Where each false closure puts its newer pose, from where that is."""
    lies = world.edges[world.false]
    older, newer = world.truth[lies.ends.T]
    return positions(arrays.compose(older, lies.measurements)) - positions(newer)


def test_sigmas_are_misstated_by_kind_and_block(clean):
    world = sim.misstated(sim.misstated(clean, 5), 0.1, rotation=3, kind=Kind.ODOMETRY)
    assert_states(world, Kind.ODOMETRY, 1e-5, 3e-5)
    assert_states(world, Kind.CLOSURE, 5e-4, 5e-5)
    world = sim.unstated(clean, Kind.CLOSURE)
    missing = np.isnan(world.graph.information).all(axis=(1, 2))
    np.testing.assert_array_equal(missing, world.true_closures)


def test_constant_variances_and_swapped_blocks(clean):
    world = sim.scattered(
        sim.constant_variances(sim.swapped_blocks(clean), 4, 9, Kind.CLOSURE), 0.2
    )
    assert_states(world, Kind.ODOMETRY, 1e-5, 1e-4)
    assert_states(world, Kind.CLOSURE, 2, 3)


def test_exact_odometry_states_what_it_did(clean):
    world = sim.exact_odometry(clean)
    assert abs(errors(world, of_kind(world, Kind.ODOMETRY))).max() < 1e-12
    np.testing.assert_allclose(world.graph.information, clean.graph.information)


def test_steering_bias_and_height_drift_grow_with_distance(clean):
    cases = [(sim.steering_bias, -1), (sim.height_drift, 2)][: clean.dimension - 1]
    for fault, axis in cases:
        world = fault(clean, 0.02)
        steps = of_kind(world, Kind.ODOMETRY)
        expected = np.zeros_like(steps.bias)
        expected[:, axis] = 0.02 * lengths(steps.measurements)
        np.testing.assert_allclose(-errors(world, steps), expected, atol=5e-4)
        np.testing.assert_allclose(steps.bias, expected, atol=1e-4)


def test_a_tunnel_loses_distance_and_closures(clean):
    world = sim.tunnel(clean, 145, 15, lost=0.6)
    before, after = (lengths(of_kind(w, Kind.ODOMETRY).measurements) for w in (clean, world))
    expected = np.ones(559)
    expected[144:159] = 0.4
    np.testing.assert_allclose(after / before, expected, atol=1e-3)
    assert not np.isin(of_kind(world, Kind.CLOSURE).ends, range(145, 159)).any()


def test_a_jump_moves_one_step(clean):
    world = sim.jumped(clean, 200, metres=4, degrees=20)
    step = world.edges[world.slipped]
    assert step.ends.tolist() == [[199, 200]]
    jump = arrays.to_2d(arrays.between(arrays.between(*world.truth[199:201]), step.measurements))[0]
    np.testing.assert_allclose([np.hypot(*jump[:2]), np.degrees(jump[2])], [4, 20], atol=0.01)


def test_a_kidnapping_moves_the_truth_and_not_the_odometry(clean):
    world = sim.kidnapped(clean, 145, 12)
    np.testing.assert_array_equal(world.truth, np.delete(clean.truth, range(145, 157), axis=0))
    step = world.edges[world.slipped]
    assert step.ends.tolist() == [[144, 145]] and lengths(step.measurements) < 1.2
    carried = lengths(clean.truth[157:158] - clean.truth[145])[0]
    assert lengths(arrays.exp(errors(world, step)))[0] == pytest.approx(carried, abs=1e-3)
    undone = arrays.compose(arrays.exp(step.bias), arrays.exp(errors(world, step)))
    assert abs(arrays.log(undone)).max() < 1e-3
    assert world.edges[~world.slipped].chi2(world.truth).max() < 40
    assert len(of_kind(world, Kind.ODOMETRY)) == len(world.ids) - 1


def test_copied_links_repeat_the_odometry_and_tell_the_judges_nothing(clean):
    world = sim.copied_links(clean, span=3)
    links = world.edges[world.edges.copied]
    assert np.bincount(np.diff(links.ends).ravel()).tolist() == [0, 0, 558, 557]
    assert links.chi2(clean.dead_reckoning()).max() < 1e-9
    np.testing.assert_array_equal(sim.optimum(world), sim.optimum(clean))
    np.testing.assert_array_equal(sim.oracle(world), sim.oracle(clean))


def test_closures_of_position_only(clean):
    world, axes = sim.position_only(clean), clean.dimension
    before, after = (of_kind(w, Kind.CLOSURE).measurements for w in (clean, world))
    np.testing.assert_array_equal(after[:, :axes], before[:, :axes])
    assert not arrays.log(after)[:, axes:].any()
    assert_states(world, Kind.CLOSURE, 1e-4, 100)


def test_closures_of_the_same_place_are_honest(clean):
    world = sim.same_place(clean)
    closures = of_kind(world, Kind.CLOSURE)
    assert not arrays.log(closures.measurements).any()
    assert closures.chi2(world.truth).mean() == pytest.approx(3 * clean.dimension - 3, rel=0.02)


def test_near_misses(clean):
    world = sim.near_misses(clean, 0.25)
    assert of_kind(world, Kind.CLOSURE).false.mean() == pytest.approx(0.25, abs=0.005)
    misses = np.linalg.norm(claimed_shifts(world), axis=1)
    np.testing.assert_allclose([misses.min(), misses.max()], [1, 2], atol=0.05)


def test_inverted_closures(clean):
    world = sim.inverted(clean, 0.5)
    assert of_kind(world, Kind.CLOSURE).false.mean() == pytest.approx(0.5, abs=0.005)
    lies = world.edges[world.false]
    assert abs(lies.residuals(*world.truth[lies.ends.T[::-1]])).max() < 1e-3


def test_a_look_alike_run_is_two_aisles_off_and_replaces_the_true_closures(clean):
    world = sim.look_alike(clean, 342, 45)
    assert world.edges.ends[world.false, 1].tolist() == list(range(342, 387))
    assert not np.isin(world.edges.ends[world.true_closures, 1], range(342, 387)).any()
    np.testing.assert_allclose(np.linalg.norm(claimed_shifts(world), axis=1), 10, atol=1)
    assert lengths(world.edges.measurements[world.false]).max() < 1.5


def test_a_mistake_repeats_on_each_pass(clean):
    world = sim.repeated_look_alike(clean, 68, 8)
    assert np.bincount(world.edges.ends[world.false, 1] // 140).min() >= 8
    assert world.edges.ends[world.false, 1].max() > 3 * 140
    shifts = claimed_shifts(world)
    assert np.linalg.norm(shifts[0]) > 4 and np.ptp(shifts, axis=0).max() < 0.3


def test_a_parked_robot_repeats_one_wrong_match(clean):
    world = sim.parked_mismatch(clean, 350, 30)
    assert len(world.ids) == 590 and (world.truth[350:381] == clean.truth[350]).all()
    older, newer = world.edges.ends[world.false].T
    assert len(set(older)) == 1 and newer.tolist() == list(range(351, 381))
    assert np.linalg.norm(claimed_shifts(world), axis=1).min() > 3.99
    assert of_kind(world, Kind.ODOMETRY).ends.tolist() == [[k, k + 1] for k in range(589)]
    assert world.edges[~world.false].chi2(world.truth).max() < 40


def test_the_first_join_after_a_restart_is_wrong(clean):
    world = sim.wrong_join(clean, 347, 5)
    older, newer = world.edges.ends.T
    across = world.edges[(older < 347) & (newer >= 347)]
    assert (across.kinds == Kind.CLOSURE).all()
    assert across.false[:5].all() and not across.false[5:].any() and len(across) > 100


def test_gnss_creeps_and_snaps_back(clean):
    world = sim.gnss_creep(sim.with_gnss(clean, 1e-4), 100, 50, metres=5)
    fixes, expected = of_kind(world, Kind.GNSS), np.zeros(560)
    expected[100:150] = np.arange(1, 51) / 10
    np.testing.assert_allclose(np.linalg.norm(errors(world, fixes), axis=1), expected, atol=1e-3)
    np.testing.assert_array_equal(fixes.false, expected > 0)


def test_gnss_freezes(clean):
    fixes = of_kind(sim.gnss_frozen(sim.with_gnss(clean), 100, 50), Kind.GNSS)
    repeats = 1 + np.flatnonzero(~np.diff(fixes.measurements, axis=0).any(axis=1))
    assert repeats.tolist() == np.flatnonzero(fixes.false).tolist() == list(range(101, 150))


def test_rtk_alternates_with_float(clean):
    world = sim.rtk_float(sim.with_gnss(clean, 1e-4), period=20, metres=2, sigma=0.5)
    fixes, floating = of_kind(world, Kind.GNSS), np.arange(560) // 20 % 2 == 1
    misses = errors(world, fixes)
    np.testing.assert_array_equal(fixes.false, floating)
    np.testing.assert_allclose(np.linalg.norm(misses, axis=1), 2 * floating, atol=1e-3)
    np.testing.assert_allclose(fixes.information[:, 0, 0], np.where(floating, 4, 1e8))
    assert misses[20:40].std(axis=0).max() < 1e-3 < misses[floating].std(axis=0).max()


def test_flipped_priors_turn_about_the_marker(clean):
    world = sim.flipped_priors(sim.with_pose_priors(clean, 1e-4, 1e-4), 0.25, degrees=30)
    priors = of_kind(world, Kind.PRIOR)
    assert priors.false.mean() == 0.25
    dof = 3 * clean.dimension - 3
    assert priors[~priors.false].chi2(world.truth).mean() == pytest.approx(dof, rel=0.15)
    turns = np.degrees(abs(errors(world, priors)[:, -1]))
    np.testing.assert_allclose(turns, 30 * priors.false, atol=0.05)
    marker = arrays.exp(2 * np.eye(dof)[0])
    seen, real = (positions(arrays.compose(p, marker)) for p in (priors.measurements, world.truth))
    np.testing.assert_allclose(seen, real, atol=2e-3)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda world: sim.misstated(world, 0), "positive"),
        (lambda world: sim.constant_variances(world, 1, -1), "positive"),
        (lambda world: sim.unstated(world, Kind.GNSS), "only odometry and closures"),
        (lambda world: sim.tunnel(world, 550, 20), "must lie between 1 and 559"),
        (lambda world: sim.kidnapped(sim.cut(world, 2), 100), "unbroken odometry"),
        (lambda world: sim.near_misses(world, 1.5), "share"),
        (lambda world: sim.look_alike(world, 10, 40), "no earlier stretch"),
        (lambda world: sim.gnss_frozen(world, 100), "with_gnss"),
        (lambda world: sim.flipped_priors(world, 0.1), "with_pose_priors"),
    ],
)
def test_a_fault_that_does_not_fit_is_refused(clean, fault, message):
    with pytest.raises(InputError, match=message):
        fault(clean)
