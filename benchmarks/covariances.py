"""How often the 95% ellipse of the last pose holds the truth."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
from scipy.special import chdtri

from benchmarks.ours import feed
from benchmarks.table import row
from robust_backend import Backend, Config, Kind
from robust_backend import simulation as sim
from robust_backend.geometry import arrays

RUNS = 100
# With GNSS or without, and the kind of edge whose sigmas are wrong.
FAMILIES = [(gnss, kind) for gnss in (False, True) for kind in (Kind.ODOMETRY, Kind.CLOSURE)]
FAMILIES.append((True, Kind.GNSS))


def squared_error(
    seed: int, gnss: bool, kind: Kind, factor: float, poses: int = 300, config: Config | None = None
) -> float:
    """Of the last position along the ground, under its covariance, with sigmas times `factor`."""
    route, dimension = ("corridors", "aisles", "roads")[seed % 3], 2 + (seed % 4 == 3)
    world = sim.simulate(sim.Scenario(route, dimension, poses, 0.02, 0.004, closure_rate=0.7), seed)
    if gnss:
        world = sim.with_gnss(world, 0.3, seed, every=3, heading=0.7)
    graph, backend = world.graph, Backend(dimension, config)
    graph.information[graph.kinds == kind] /= factor**2
    feed(backend, graph)
    error = arrays.log(arrays.between(backend.result().poses[-1], world.truth[-1]))[:2]
    return float(error @ np.linalg.solve(backend.covariance(poses - 1)[:2, :2], error))


def covariances(options: Namespace) -> None:
    """Of 100 runs, those whose last pose's 95% ellipse holds the truth."""
    seeds, factors = range(options.first_seed, options.first_seed + RUNS), (0.1, 1, 10)
    row("stated sigmas of", *(f"times {factor}" for factor in factors))
    for gnss, kind in FAMILIES:
        errors = [
            [squared_error(seed, gnss, kind, factor, config=options.config) for seed in seeds]
            for factor in factors
        ]
        name = f"{kind.name.lower()}, {'with' if gnss else 'no'} GNSS"
        row(name, *(np.array(errors) < chdtri(2, 0.05)).sum(1).tolist())
