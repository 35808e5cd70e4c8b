"""Seeded worlds with known truth, for the demo, the tests and the benchmarks."""

from robust_backend.simulation.faults import (
    aliased,
    cut,
    misstated,
    nearby,
    scattered,
    slipped,
    unstated,
)
from robust_backend.simulation.frontend import Scenario, simulate
from robust_backend.simulation.mixture import random_world
from robust_backend.simulation.scoring import Judge, optimum
from robust_backend.simulation.sensors import with_gnss, with_gravity
from robust_backend.simulation.world import World

__all__ = [
    "Judge",
    "Scenario",
    "World",
    "aliased",
    "cut",
    "misstated",
    "nearby",
    "optimum",
    "random_world",
    "scattered",
    "simulate",
    "slipped",
    "unstated",
    "with_gnss",
    "with_gravity",
]
