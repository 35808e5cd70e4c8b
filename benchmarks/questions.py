"""What a front-end can ask: are the answers right, and what do they cost?"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from benchmarks import ours, patrols
from benchmarks.cases import simulated
from benchmarks.table import row
from robust_backend import Backend, Config, Graph, Kind
from robust_backend.geometry import arrays
from robust_backend.simulation import Scenario, simulate

REACH = 2.0  # metres, as the node's default
BLIND = 150  # poses without a closure


class Revisit(NamedTuple):
    found: bool  # is a candidate truly within reach?
    candidates: int
    in_ellipse: bool  # is the truth in the 95% ellipse of the predicted position?
    drift: float  # metres by which that position is off


def revisit(
    dimension: int, seed: int, rotation_sigma: float, config: Config | None = None
) -> Revisit:
    """A drive that closes a loop, gets no closure for 150 poses, and is then on old ground."""
    route = ("roads", "corridors", "explore")[seed % 3]
    world = simulate(Scenario(route, dimension, 3000, 0.03, rotation_sigma), seed)
    graph, places = world.graph, world.truth[:, :dimension]

    def distances(new: int) -> np.ndarray:
        return np.linalg.norm(places[: new - BLIND] - places[new], axis=1)

    newest = graph.pairs.max(1).astype(int)
    ends = newest[graph.kinds == Kind.CLOSURE] + BLIND
    new = next(int(k) for k in ends if distances(k).min() < REACH / 2)
    backend = Backend(dimension, config)
    ours.feed(
        backend, graph.take(newest <= np.where(graph.kinds == Kind.ODOMETRY, new, new - BLIND))
    )
    found, old = backend.candidates(new, REACH), int(distances(new).argmin())
    pose, covariance = backend.predict(old, new)
    error = arrays.between(pose, arrays.between(world.truth[old], world.truth[new]))[:2]
    return Revisit(
        bool((np.linalg.norm(places[found] - places[new], axis=1) < REACH).any()),
        len(found),
        error @ np.linalg.solve(covariance[:2, :2], error) < chi2.ppf(0.95, 2),
        float(np.linalg.norm(error)),
    )


def revisits(options: Namespace) -> None:
    """Of 100 drives, after 150 poses without a closure: do the candidates hold a true revisit?"""
    row("", "found", "most", "in ellipse", "median m", "worst m")
    seeds = range(options.first_seed, options.first_seed + max(3, round(100 * options.scale)))
    for dimension in (2, 3):
        for sigma in (0.003, 0.01, 0.02):
            found, counts, inside, drift = np.array(
                [revisit(dimension, seed, sigma, options.config) for seed in seeds]
            ).T
            figures = found.sum(), counts.max(), inside.sum()
            row(
                f"{dimension}D, {sigma} rad a step",
                *map(int, figures),
                np.median(drift),
                drift.max(),
            )


def asking(options: Namespace) -> None:
    """Microseconds for a keyframe online, without and with asking for its candidates."""
    row("", "without", "with", "ratio")
    for dimension in (2, 3):
        cases = [("explore", 1000, 0.5), ("roads", 1000, 0.5), ("grid", 1000, 1.0)]
        for route, poses, rate in (*cases, ("explore", 100_000, 0.5), ("explore", 100_000, 0.0)):
            graph = simulated(options, route, dimension, poses, rate).graph
            name = f"{route} {dimension}D {poses:,}{'' if rate else ', no closures'}"
            _compare(name, [graph], options.config, repeats=5 if poses == 1000 else 1)
        laps = patrols.laps("random", dimension, options.first_seed)
        count = max(2, round(100 * options.scale))
        _compare(f"patrol {dimension}D", list(islice(laps, count)), options.config, repeats=1)


def _compare(name: str, parts: list[Graph], config: Config, repeats: int) -> None:
    plain, asked = (
        min(_online(parts, config, ask) for _ in range(repeats)) for ask in (False, True)
    )
    row(name, plain, asked, asked / plain)


def _online(parts: Iterable[Graph], config: Config, ask: bool) -> float:
    backend, updates, seconds = None, 0, 0.0
    for graph in parts:
        backend = backend or Backend(graph.dimension, config)
        times = ours.feed(backend, graph, REACH if ask else None)
        updates, seconds = updates + len(times), seconds + times.sum()
    return 1e6 * seconds / updates
