"""The ellipses hold the truth as often as they say, whichever stated sigmas are wrong."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2

from benchmarks.covariances import FAMILIES, squared_error
from benchmarks.ours import feed
from robust_backend import Backend, Kind
from robust_backend import simulation as sim
from robust_backend.geometry.arrays import between

RUNS = 4  # every route, and both dimensions


@pytest.mark.parametrize("factor", [0.1, 10])
@pytest.mark.parametrize(("gnss", "kind"), FAMILIES)
def test_errors_are_as_large_as_the_covariances_say(gnss, kind, factor):
    total = sum(squared_error(seed, gnss, kind, factor, poses=160) for seed in range(RUNS))
    assert 0.001 < chi2.cdf(total, 2 * RUNS) < 0.999


def test_fixes_that_state_a_tenth_of_their_noise_are_not_taken_for_false():
    world = sim.simulate(sim.Scenario("corridors", 2, 300, 0.02, 0.004, closure_rate=0.7), 24)
    graph, backend = sim.with_gnss(world, 0.3, 24, every=3, heading=0.7).graph, Backend(2)
    graph.information[graph.kinds == Kind.GNSS] *= 100
    feed(backend, graph)
    assert backend.result().weights[graph.kinds == Kind.GNSS].mean() > 0.95


def test_fixes_whose_error_lasts_are_not_taken_as_better_than_stated():
    world = sim.with_gnss(sim.simulate(sim.Scenario("loop", 2, 300, closure_rate=0)), 0.01)
    graph, rng = world.graph, np.random.default_rng(0)
    fixes = graph.kinds == Kind.GNSS
    graph.measurements[fixes, :2] += np.cumsum(0.05 * rng.standard_normal((300, 2)), axis=0)
    graph.information[fixes] /= 100**2
    backend = Backend(2)
    feed(backend, graph)
    backend.result()
    assert backend.covariance(299)[0, 0] > 0.2**2


def test_exact_data_keeps_the_stated_covariance():
    world = sim.with_gnss(sim.simulate(sim.Scenario("corridors", 2, 200)), 0.3, every=3)
    graph, covariances = world.graph, []
    exact = replace(graph, measurements=graph.measurements.copy())
    ends = world.truth[world.edges.ends]
    exact.measurements[:] = between(ends[:, 0], ends[:, 1])
    exact.measurements[graph.kinds == Kind.GNSS, :2] = ends[graph.kinds == Kind.GNSS, 0, :2]
    for each in (graph, exact):
        backend = Backend(2)
        feed(backend, each)
        backend.result()
        covariances.append(np.diag(backend.covariance(199)))
    ratios = covariances[1] / covariances[0]
    assert ratios.min() > 0.7 and ratios.max() < 4


def test_one_closure_that_is_nearly_exact_does_not_shrink_the_covariance():
    backend, information = Backend(2), np.diag([400.0, 400, 1e4])
    for k in range(30):
        backend.add_odometry(k, k + 1, (1, 0, 0), information)
    backend.add_loop_closure(0, 30, (30.001, 0, 0), information)
    backend.result()
    assert backend.covariance(30)[0, 0] == pytest.approx(30 / 31 / 400, rel=0.01)
