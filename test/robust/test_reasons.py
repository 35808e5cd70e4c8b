"""A reason never contradicts its edge's status or weight."""

import numpy as np
import pytest
from robust_kit import drive

from robust_backend import Backend, Config, Kind
from robust_backend import simulation as sim
from robust_backend.simulation import Scenario, simulate

CONFIGS = [
    Config(),
    Config(),
    Config(robust_odometry=True),
    Config(gate="chi_square"),
    Config(gate="none", kernel="cauchy", robust_odometry=True),
    Config(gate="none", kernel="none"),
    Config(gate="none", method="gnc", kernel="truncated"),
    Config(gate="none", method="switchable"),
]
FOR = ("fits the map", "to 1 for", "inside the", "is the likelier one", "at its word", "joins two")
AGAINST = ("to 1 against", "outside the", "revoked", "probably a", "likelier without", "no weight")
WAITING = ("waiting", "not judged")


def says(reason, phrases):
    return any(phrase in reason for phrase in phrases)


def check(status, weight, reason):
    assert (weight > 0) == (status == "accepted"), reason
    assert "nan" not in reason.split() and "inf" not in reason.split(), reason
    assert says(reason, AGAINST) == (status == "rejected"), reason
    assert says(reason, WAITING) == (status == "pending"), reason
    assert weight >= 0.5 or not says(reason, FOR), reason
    if 0 < weight < 0.5:
        assert says(reason, (f"weight {weight:.2g}", "weakened")), reason


@pytest.mark.parametrize("seed", range(len(CONFIGS)))
def test_reasons_agree_with_verdicts(seed):
    rng, dimension = np.random.default_rng(seed), 2 + (seed % 3 == 0)
    world = simulate(Scenario("corridors", dimension, 300, 0.03, 0.01, heavy_tails=True), seed)
    world = sim.aliased(sim.scattered(world, 0.3, seed), 0.2, seed)
    world = sim.jumped(world, 150, 4, 20, seed) if rng.random() < 0.5 else world
    world = sim.with_gnss(world, every=5, burst_share=0.2) if rng.random() < 0.3 else world
    graph = sim.misstated(world, rng.choice([0.1, 1, 10])).graph
    backend = Backend(dimension, CONFIGS[seed % len(CONFIGS)])
    for rows in np.array_split(np.arange(len(graph.kinds)), 4):
        drive(graph, backend, rows)
        for result in (backend.snapshot(), backend.result()):
            for verdict in zip(result.status, result.weights, result.reasons):
                check(*verdict)
        for event in backend.events():
            if event.kind != Kind.ODOMETRY:
                check(event.status, event.weight, event.reason)


def test_a_step_that_is_bent_or_vague_says_so():
    backend, information = Backend(2, Config(gate="none", kernel="none")), 1e4 * np.eye(3)
    for k in range(30):
        backend.add_odometry(k, k + 1, (1, 0, 0), information if k != 20 else np.eye(3) / 4)
    backend.add_loop_closure(3, 4, (1.2, 0, 0), information)
    reasons = backend.result().reasons
    assert reasons[0] == "odometry"
    assert reasons[3].startswith("odometry that the map bends: off by 0.1 m")
    assert reasons[20].startswith("odometry that is good to only about 2 m")
