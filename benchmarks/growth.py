"""How time and memory grow with the length of a run."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import ours
from benchmarks.cases import simulated
from benchmarks.memory import resident_megabytes
from benchmarks.solvers import attempt, in_child
from benchmarks.table import row
from robust_backend import Config, Graph, Kind
from robust_backend.batch import warm_up
from robust_backend.simulation import Judge


class Cost(NamedTuple):
    seconds: float
    p99_ms: float
    worst_ms: float
    added_mb: float  # what the back-end added to the process
    peak_mb: float  # the whole process, with the input
    accepted: float  # the share of the closures, which are all true


def scaling(options: Namespace) -> None:
    """Ten times the poses, online, on a route that keeps exploring and revisits locally."""
    row("", *Cost._fields)
    for dimension, poses in ((2, 10_000), (3, 5_000)):
        small, large = (_explore(options, dimension, size) for size in (poses, 10 * poses))
        time, memory = large.seconds / small.seconds, large.added_mb / small.added_mb
        print(f"{dimension}D: {time:.1f} times the time, {memory:.1f} times the added memory")


def million(options: Namespace) -> None:
    """A million poses in 2D and 200,000 in 3D, online, on the same route."""
    row("", *Cost._fields)
    _explore(options, 2, 1_000_000)
    _explore(options, 3, 200_000)


def grids(options: Namespace) -> None:
    """Dense grids, where any Cholesky grows faster than the graph, beside GTSAM."""
    solvers = ("online", "isam2", "least-squares", "gtsam-lm")
    row("seconds", *solvers)
    for dimension, sizes in ((2, (1000, 3000, 10_000)), (3, (500, 1500, 5000))):
        seconds = []
        for poses in sizes:
            world = simulated(options, "grid", dimension, poses, closure_rate=1.0)
            judge = Judge(world)
            trials = [attempt(s, world, judge, options.config, repeats=3) for s in solvers]
            row(f"grid {dimension}D {len(world.ids)}", *(trial.cell for trial in trials))
            seconds.append([trial.seconds for trial in trials])
        row("  last over first", *np.divide(seconds[-1], seconds[0]))


def _explore(options: Namespace, dimension: int, poses: int) -> Cost:
    world = simulated(options, "explore", dimension, poses)
    cost = in_child("spawn", _cost, world.graph, options.config)
    row(f"explore {dimension}D {len(world.ids):,}", *cost)
    return cost


def _cost(graph: Graph, config: Config) -> Cost:
    """Runs in a fresh process, whose memory holds nothing from earlier cases."""
    warm_up(graph.dimension)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = resident_megabytes()
    answer = ours.online(graph, config)
    peak = resident_megabytes(peak=True)
    assert answer.updates is not None
    accepted = answer.accepted[graph.kinds == Kind.CLOSURE].mean()
    worst_ms = 1e3 * answer.updates.max()
    return Cost(answer.seconds, answer.p99_ms, worst_ms, max(peak - before, 0.1), peak, accepted)
