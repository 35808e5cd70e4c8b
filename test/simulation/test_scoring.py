"""Trajectory errors, and the reference that worlds are judged by."""

import numpy as np
import pytest
import scipy.optimize

from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.accuracy import absolute_error, position_errors

both_dimensions = pytest.mark.parametrize("dimension", [2, 3])


@both_dimensions
def test_error_ignores_a_rigid_motion_but_not_a_mirror(dimension):
    truth = sim.simulate(sim.Scenario("grid", dimension, 200)).truth
    motion = arrays.exp(np.random.default_rng(0).normal(size=3 * dimension - 3))
    assert absolute_error(arrays.compose(motion, truth), truth) < 1e-9
    assert absolute_error(truth * np.r_[-1, np.ones(truth.shape[1] - 1)], truth) > 1


def test_error_of_a_swollen_square_and_rows_without_truth():
    square = np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [np.nan] * 3])
    swollen = np.nan_to_num(1.5 * square, nan=99)
    np.testing.assert_allclose(position_errors(swollen, square), [0.5] * 4)
    assert absolute_error(swollen, square) == pytest.approx(0.5)
    assert absolute_error(square, swollen) == np.inf


@both_dimensions
def test_optimum_is_that_of_a_general_optimiser(dimension):
    clean = sim.simulate(sim.Scenario("grid", dimension, 25, 0.1, 0.05, closure_rate=2), seed=2)
    edges, dof = clean.edges, 3 * dimension - 3

    def poses(twists):
        return arrays.retract(clean.truth, np.r_[np.zeros(dof), twists].reshape(-1, dof))

    def errors(twists):
        sigmas = np.diag(edges.information[0]) ** -0.5
        return (edges.residuals(*poses(twists)[edges.ends.T]) / sigmas).ravel()

    expected = poses(scipy.optimize.least_squares(errors, np.zeros(24 * dof), ftol=1e-13).x)
    np.testing.assert_allclose(sim.optimum(sim.scattered(clean, 0.5)), expected, atol=1e-4)


def test_judge():
    world = sim.simulate(sim.Scenario("corridors", poses=500))
    judge, drifted = sim.Judge(world), world.dead_reckoning()
    assert judge.allowed == pytest.approx(min(0.005, judge.error(drifted) / 10))
    assert judge.solved(judge.reference)
    assert not judge.solved(drifted)
    assert not judge.solved(judge.reference, live=drifted)
    assert not judge.solved(judge.reference[:-1])
