"""The back-end, driven through its public interface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from robust_backend import Config, Graph, Kind, Status
from robust_backend.backend import Backend
from robust_backend.batch import solve


@dataclass(frozen=True)
class Answer:
    poses: np.ndarray
    accepted: np.ndarray  # for each edge
    seconds: float
    updates: np.ndarray | None = None  # seconds for each pose, online
    live: np.ndarray | None = None  # the estimate before the final solve, online

    @property
    def p99_ms(self) -> float:
        return np.nan if self.updates is None else 1e3 * float(np.quantile(self.updates, 0.99))


def arrivals(graph: Graph) -> Iterator[range]:
    """The rows that come with each new pose: its odometry, then its closures and references."""
    starts = np.r_[np.flatnonzero(graph.kinds == Kind.ODOMETRY), len(graph.kinds)]
    return map(range, starts[:-1], starts[1:])


def feed(backend: Backend, graph: Graph, reach: float | None = None) -> np.ndarray:
    """Add, update and read the newest pose, pose by pose. Returns the seconds for each.

    With a `reach`, also ask for each pose's candidates, before its closures.
    """
    updates = np.empty(np.count_nonzero(graph.kinds == Kind.ODOMETRY))
    stated = (~np.isnan(graph.information[:, 0, 0])).tolist()
    adders = (backend.add_odometry, backend.add_loop_closure)
    for step, arrival in enumerate(arrivals(graph)):
        # References of the first pose wait for the odometry that creates it.
        rows = [*arrival, *range(0 if step else arrival.start)]
        pairs, kinds = graph.pairs[rows].tolist(), graph.kinds[rows].tolist()
        began = perf_counter()
        for row, (i, j), kind in zip(rows, pairs, kinds):
            information = graph.information[row] if stated[row] else None
            if kind < len(adders):
                adders[kind](i, j, graph.measurements[row], information)
            else:
                _add_reference(backend, graph, row)
            if reach and row == arrival.start:
                backend.candidates(j, reach)
        backend.update()
        backend.pose(pairs[0][1])
        updates[step] = perf_counter() - began
    return updates


def _add_reference(backend: Backend, graph: Graph, row: int) -> None:
    pose, axes = int(graph.pairs[row, 1]), graph.dimension
    value, information = graph.measurements[row], graph.information[row]
    if graph.kinds[row] == Kind.PRIOR:
        backend.add_pose_prior(pose, value, information)
    elif graph.kinds[row] == Kind.GNSS:
        backend.add_position_prior(pose, value[:axes], information[:axes, :axes], kind=Kind.GNSS)
    else:
        backend.add_gravity(pose, value[:3], information[3, 3] ** -0.5)


def online(graph: Graph, config: Config) -> Answer:
    backend = Backend(graph.dimension, config)
    updates = feed(backend, graph)
    began = perf_counter()
    live = backend.snapshot().poses
    result = backend.result()
    seconds = updates.sum() + perf_counter() - began
    return Answer(result.poses, result.status_codes == Status.ACCEPTED, seconds, updates, live)


def batch(graph: Graph, config: Config) -> Answer:
    began = perf_counter()
    result = solve(graph, config)
    seconds = perf_counter() - began
    return Answer(result.poses, result.status_codes == Status.ACCEPTED, seconds)


def least_squares(graph: Graph, config: Config) -> Answer:
    return batch(graph, replace(config, gate="none", kernel="none"))
