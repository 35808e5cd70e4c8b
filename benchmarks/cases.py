"""The clean graphs that are measured: simulated ones, or the user's files."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robust_backend import Config, InputError, Kind, Status
from robust_backend.batch import solve
from robust_backend.formats import read_graph
from robust_backend.geometry import arrays
from robust_backend.simulation import Scenario, World, simulate
from robust_backend.simulation.world import Edges

# Route, dimension, poses, closures for each revisited pose.
SIMULATED = (
    ("roads", 2, 4000, 0.5),
    ("corridors", 2, 2000, 1.0),
    ("grid", 2, 3500, 1.0),
    ("corridors", 3, 1500, 1.0),
    ("grid", 3, 1500, 1.0),
)


def simulated(
    options: Namespace, route: str, dimension: int, poses: int, closure_rate: float = 0.5
) -> World:
    poses = max(200, round(poses * options.scale))
    return simulate(
        Scenario(route, dimension, poses, closure_rate=closure_rate), options.first_seed
    )


def clean_cases(options: Namespace) -> Iterator[tuple[str, World]]:
    """Each graph with its name."""
    for path in options.graphs or ():
        yield path.stem, _from_file(path)
    for recipe in () if options.graphs else SIMULATED:
        world = simulated(options, *recipe)
        yield f"{recipe[0]} {world.dimension}D {len(world.ids)}", world


def _from_file(path: Path) -> World:
    """A file's valid edges as a world, with their least-squares solution standing in for truth."""
    graph = read_graph(path)
    result = solve(graph, Config(gate="none", kernel="none"))
    graph = graph.take(result.status_codes != Status.INVALID)
    ends = np.searchsorted(result.ids, graph.pairs)
    odometry = graph.kinds == Kind.ODOMETRY
    if odometry.sum() != len(result.ids) - 1 or (graph.kinds > Kind.CLOSURE).any():
        raise InputError(f"{path}: a benchmark needs one unbroken chain of odometry and no priors")
    if np.isnan(graph.information).any():
        raise InputError(f"{path}: a benchmark needs an information matrix on every edge")
    measurements, information = graph.measurements.copy(), graph.information.copy()
    backwards = odometry & (ends[:, 0] > ends[:, 1])
    ends[backwards] = ends[backwards, ::-1]
    measurements[backwards] = arrays.inverse(measurements[backwards])
    information[backwards] = arrays.carried_information(
        information[backwards], measurements[backwards]
    )
    edges = Edges.of(graph.kinds, ends, measurements, information)
    ids, truth = np.arange(len(result.ids), dtype=np.uint64), result.poses
    world = World(ids, arrays.between(truth[0], truth), ids.astype(float), edges, path.name)
    return world.changed("as read")
