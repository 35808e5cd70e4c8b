"""Each mistake of a front-end is named, with its size, and none is on healthy data."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from robust_backend import Config, InputError, Kind, find_mistakes, solve
from robust_backend import simulation as sim
from robust_backend.simulation import Scenario, simulate

OPTICAL = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True).as_quat()


def building(dimension, seed=0):
    return simulate(Scenario("corridors", dimension, 500, 0.03, 0.003, closure_rate=0.7), seed)


def mistake(world, config=None):
    (sentence,) = find_mistakes(world.graph, solve(world.graph, config), world.stamps)
    return sentence


def numbers(sentence):
    return [float(each) for each in re.findall(r"-?\d+\.?\d*", sentence)]


@pytest.mark.parametrize("config", [None, Config(gate="none", kernel="none")])
@pytest.mark.parametrize("dimension", [2, 3])
def test_inverted_closures(dimension, config):
    world = sim.inverted(sim.scattered(building(dimension), 0.2))
    assert mistake(world, config).startswith("The closures are inverted")


@pytest.mark.parametrize(
    ("mounting", "expected"),
    [
        ([0.4, 0.1, 1.0], [0.4, 0.1, 57.3]),
        ([0.6, 0, 0], [0.6, 0, 0]),
        ([0.3, -0.2, 0, *OPTICAL], [0.3, -0.2, 0, -90, 0, -90]),
    ],
)
def test_closures_in_a_sensors_frame(mounting, expected):
    side = 2 if len(mounting) == 3 else 3
    found = numbers(mistake(sim.in_sensor_frame(sim.scattered(building(side), 0.2), mounting)))
    assert found[:side] == pytest.approx(expected[:side], abs=0.08)
    assert found[side:] == pytest.approx(expected[side:], abs=1.5)


@pytest.mark.parametrize(
    ("kind", "whose"),
    [(None, "odometry and the closures"), (Kind.ODOMETRY, "odometry"), (Kind.CLOSURE, "closures")],
)
def test_swapped_blocks(kind, whose):
    sentence = mistake(sim.swapped_blocks(building(3), kind))
    assert sentence.startswith(f"The covariances of the {whose} have their blocks swapped")


def test_copies_of_the_odometry():
    world = sim.copied_links(building(2))
    assert mistake(world).startswith(f"{world.edges.copied.sum():,} of the ")


@pytest.mark.parametrize(("bias", "way"), [(0.006, "left"), (-0.01, "right")])
def test_biased_wheels(bias, way):
    sentence = mistake(sim.steering_bias(building(2), bias))
    assert f"degrees to the {way} for each metre" in sentence
    assert numbers(sentence) == pytest.approx([np.degrees(abs(bias))], rel=0.15)


@pytest.mark.parametrize(
    ("dimension", "sigma", "delay"), [(2, 0.1, 0.4), (3, 0.5, 2), (2, 0.1, -1)]
)
def test_late_fixes(dimension, sigma, delay):
    world = sim.gnss_late(sim.with_gnss(building(dimension), sigma, heading=2), delay)
    sentence = mistake(replace(world, stamps=world.stamps / 2))
    assert sentence.startswith(f"The fixes are {'late' if delay > 0 else 'early'} by")
    assert numbers(sentence)[0] == pytest.approx(abs(delay) / 2, rel=0.15)


@pytest.mark.parametrize("seed", range(40))
def test_none_is_named_in_runs_that_have_none(seed):
    rng = np.random.default_rng(seed)
    scenario = Scenario(
        str(rng.choice(["corridors", "aisles", "roads", "grid"])),
        2 + (seed % 4 == 0),
        300,
        *np.exp(rng.uniform(np.log([0.005, 0.001]), np.log([0.05, 0.01]))),
        correlation=0.6 * (seed % 5 == 0),
        heavy_tails=seed % 7 == 0,
        closure_noise=rng.uniform(0.5, 3),
    )
    world = simulate(scenario, seed)
    if seed % 2 and world.true_closures.any():
        world = sim.scattered(world, 0.3, seed)
    if seed % 3 == 0:
        world = sim.with_gnss(world, rng.choice([0.03, 1]), seed)
    graph = sim.misstated(world, rng.choice([0.1, 1, 1, 10])).graph
    assert find_mistakes(graph, solve(graph), world.stamps) == [], world.description


def test_the_result_must_be_of_the_graph():
    graph, other = building(2).graph, building(2, seed=1).graph
    result = solve(graph)
    with pytest.raises(InputError, match="not of this graph"):
        find_mistakes(other, result)
    with pytest.raises(InputError, match="500 stamps"):
        find_mistakes(graph, result, np.zeros(3))


def test_axes_that_closures_do_not_measure_are_no_evidence():
    graph = building(2).graph
    closures = np.flatnonzero(graph.kinds == Kind.CLOSURE)
    graph.measurements[closures, :2] *= -1
    graph.information[closures, :2, :2] = 0
    assert find_mistakes(graph, solve(graph)) == []


def test_a_few_far_closures_prove_no_swap():
    world = simulate(Scenario("corridors", 2, 400, 0.1, 0.03, closure_rate=0.05))
    assert find_mistakes(world.graph, solve(world.graph)) == []


def test_what_a_single_loop_cannot_tell_apart_is_not_claimed():
    climbing = sim.SITUATIONS["height_drift"](0).graph
    assert not any("rolls" in each for each in find_mistakes(climbing, solve(climbing)))
    aisles = simulate(Scenario("aisles", 2, 400))
    assert "faces backwards" in mistake(sim.in_sensor_frame(aisles, (0, 0, np.pi)))
