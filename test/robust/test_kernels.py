"""The kernels' laws, and the classic methods that use them with no gate."""

import numpy as np
import pytest

from robust_backend import Backend, Config, Kernel, Kind, solve
from robust_backend.config import KERNELS
from robust_backend.simulation import Judge, Scenario, scattered, simulate


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("scale", [0.5, 3.0])
def test_weight_and_influence_are_derivatives_of_rho(name, scale):
    kernel, errors = Kernel(name, scale), scale * np.geomspace(0.01, 30, 40)
    s, step = errors**2, 1e-6
    slope = (kernel.rho(s * (1 + step)) - kernel.rho(s * (1 - step))) / (2 * step * s)
    assert kernel.weight(s) == pytest.approx(slope, abs=1e-6)
    assert kernel.influence(errors) == pytest.approx(errors * slope, abs=1e-4)
    assert kernel.rho(1e-8) == pytest.approx(1e-8, rel=1e-6)


def test_the_default_scale_is_a_chi_square_quantile():
    scales = [Kernel.at_confidence("huber", 0.95, dof).scale ** 2 for dof in (1, 2, 3, 6)]
    assert scales == pytest.approx([3.84, 5.99, 7.81, 12.59], abs=0.005)


def test_huber_recovers_a_constant_from_forty_readings_of_which_four_are_wild():
    readings = 5 + 0.1 * np.random.default_rng(0).normal(size=40)
    readings[[3, 11, 20, 33]] = 50, 80, 35, 60
    backend = Backend(2, Config(gate="none", kernel="huber", robust_odometry=True))
    for count, reading in enumerate(readings):
        add = backend.add_loop_closure if count else backend.add_odometry
        add(0, 1, (reading, 0, 0), 100 * np.eye(3))
    result, reach = backend.result(), 0.1 * Kernel.at_confidence("huber", 0.99, 3).scale
    assert result.poses[1, 0] == pytest.approx(5, abs=0.05)
    assert np.clip(readings - result.poses[1, 0], -reach, reach).sum() == pytest.approx(0, abs=1e-3)
    assert np.flatnonzero(result.weights < 0.05).tolist() == [3, 11, 20, 33]


@pytest.fixture(scope="module")
def world():
    return scattered(simulate(Scenario("corridors", 2, 400, 0.01, 0.001), 1), 0.1, 1)


@pytest.mark.parametrize(
    ("method", "kernel"),
    [
        *(("gnc", kernel) for kernel in ("truncated", "geman_mcclure", "dcs", "cauchy")),
        ("switchable", "none"),
        ("irls", "dcs"),
    ],
)
def test_classic_methods_mute_the_false_closures(world, method, kernel):
    result = solve(world.graph, Config(gate="none", method=method, kernel=kernel))
    true = (result.kinds == Kind.CLOSURE) & ~world.false
    assert result.weights[world.false].max() < 0.1
    assert np.mean(result.weights[true] > 0.3) > 0.95
    assert Judge(world).error(result.poses) < 0.005


def test_the_chi_square_gate_refuses_what_drift_cannot_explain(world):
    result = solve(world.graph, Config(gate="chi_square", kernel="none"))
    assert (result.weights[world.false] == 0).all()
    assert "outside the chi-square gate" in result.reasons[np.flatnonzero(world.false)[0]]
    assert Judge(world).solved(result.poses)
