"""Worlds drawn at random from the whole range of routes, sensors and faults."""

from __future__ import annotations

import numpy as np

from robust_backend.graph import Kind
from robust_backend.simulation import covariances, faults
from robust_backend.simulation.frontend import Scenario, simulate
from robust_backend.simulation.world import World

_ROUTE_SHARES = {"roads": 0.3, "corridors": 0.3, "grid": 0.25, "explore": 0.1, "loop": 0.05}
_LEAST_CLOSURES_FOR_SLIP = 30  # with fewer, no second opinion says that odometry is to blame


def random_world(seed: int) -> World:
    """One of an endless family of worlds. Its `description` says what was drawn."""
    rng = np.random.default_rng([seed, 6])
    world = simulate(_random_scenario(rng), seed)
    while not (closures := int((world.edges.kinds == Kind.CLOSURE).sum())):
        world = simulate(_random_scenario(rng), seed)
    if rng.random() < 0.6:
        world = faults.scattered(world, float(rng.choice([0.1, 0.3, 0.5, 0.7, 0.9])), seed)
    if rng.random() < 0.3:
        world = faults.nearby(world, rng.uniform(0.1, 0.3), seed)
    if rng.random() < 0.35:
        world = faults.aliased(world, rng.uniform(0.1, 0.3), seed)
    if rng.random() < 0.15 and closures >= _LEAST_CLOSURES_FOR_SLIP:
        world = faults.slipped(world, rng.choice([-1, 1]) * rng.uniform(15, 45), seed)
    if rng.random() < 0.1:
        return covariances.unstated(world)
    if rng.random() < 0.4:
        return covariances.misstated(world, float(rng.choice([0.01, 0.1, 0.3, 3, 10, 100])))
    return world


def _random_scenario(rng: np.random.Generator) -> Scenario:
    def between(low: float, high: float) -> float:
        """As likely in any decade as in any other."""
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    route = str(rng.choice(list(_ROUTE_SHARES), p=list(_ROUTE_SHARES.values())))
    # A car's odometry never turns as badly as that of a small robot among close walls.
    worst = {"roads": 0.01, "loop": 0.01, "grid": 0.1}.get(route, 0.03)
    rotation_sigma = between(worst / 50, worst)
    return Scenario(
        route=route,
        dimension=3 if rng.random() < (0.6 if route == "grid" else 0.3) else 2,
        poses=round(between(400, 2500)),
        translation_sigma=float(np.clip(rotation_sigma * between(1, 20), 0.002, 0.2)),
        rotation_sigma=rotation_sigma,
        bias=rng.uniform(0.05, 0.4) if rng.random() < 0.3 else 0.0,
        correlation=rng.uniform(0.3, 0.9) if rng.random() < 0.3 else 0.0,
        heavy_tails=bool(rng.random() < 0.25),
        closure_rate=between(0.03, 2),
        closure_noise=between(0.5, 4),
    )
