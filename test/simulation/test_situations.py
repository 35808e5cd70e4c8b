"""The ready-made worlds and their judge. No solver takes part."""

from pathlib import Path

import numpy as np
import pytest

from robust_backend import Kind
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.accuracy import absolute_error, positions

both_dimensions = pytest.mark.parametrize("dimension", [2, 3])


@pytest.mark.parametrize("name", sim.SITUATIONS)
def test_a_situation_repeats_and_takes_more_than_odometry(name):
    make = sim.SITUATIONS[name]
    np.testing.assert_array_equal(make(0).graph.measurements, make(0).graph.measurements)
    for world in map(make, range(3)):
        judge = sim.OracleJudge(world)
        assert 300 <= len(world.ids) <= 900
        assert 0.1 <= judge.allowed < 1
        assert judge.solved(world.dead_reckoning()) == (name == "exact_odometry")
    assert f"`{name}`" in (Path(__file__).parents[2] / "docs/simulator.md").read_text("utf-8")


@both_dimensions
def test_without_references_or_bias_the_oracle_is_the_optimum(dimension):
    world = sim.misstated(
        sim.scattered(sim.simulate(sim.Scenario("aisles", dimension, 300)), 0.3), 9
    )
    np.testing.assert_allclose(sim.oracle(world), sim.optimum(world), atol=1e-6)
    judge = sim.OracleJudge(world)
    assert judge.allowed == pytest.approx(2 * absolute_error(sim.optimum(world), world.truth) + 0.1)
    assert sim.situation_solved(world, arrays.compose(world.truth[100], world.truth))
    assert not judge.solved(world.truth, live=world.truth[::-1])
    assert not judge.solved(world.truth[:-1]) and not judge.solved(world.truth * np.nan)


@both_dimensions
@pytest.mark.parametrize("sensor", [sim.with_gnss, sim.with_pose_priors])
def test_the_oracle_follows_references_and_the_error_is_then_absolute(sensor, dimension):
    world = sensor(sim.simulate(sim.Scenario("loop", dimension, 100, 1, 0.1)), 1e-4)
    references = world.edges[world.edges.kinds > Kind.CLOSURE]
    found, measured = positions(sim.oracle(world)), positions(references.measurements)
    np.testing.assert_allclose(found, measured, atol=1e-6)
    shifted = world.truth + 0.2 * np.eye(world.truth.shape[1])[0]
    assert sim.OracleJudge(world).error(shifted) == pytest.approx(0.2)
    assert not sim.situation_solved(world, shifted)


def test_the_oracle_is_levelled_by_gravity():
    world = sim.with_gravity(sim.simulate(sim.Scenario("loop", 3, 100, 0.01, 0.03)), 1e-4)
    found, real = (arrays.rotation_matrices(p)[:, 2] for p in (sim.oracle(world), world.truth))
    np.testing.assert_allclose(found, real, atol=1e-3)


def test_the_oracle_knows_the_stretch_of_a_jump_and_not_the_step():
    clean = sim.simulate(sim.Scenario("aisles", 2, 21, 1e-4, 1e-7, closure_rate=0))
    world = sim.jumped(sim.with_pose_priors(clean, 1e-4, 1e-7, every=10), 13, metres=5, degrees=0)
    misses = np.linalg.norm(positions(sim.oracle(world) - world.truth), axis=1)
    expected = np.r_[np.zeros(11), 0.5, 1, np.arange(3.5, -0.1, -0.5)]
    np.testing.assert_allclose(misses, expected, atol=0.02)
