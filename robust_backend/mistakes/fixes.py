"""Fixes that are stamped later, or earlier, than the moment which they measure.

Short windows of the odometry are laid on the fixes. A delay moves each fix back along the path,
which no placing of the window can mimic where the robot turns or changes speed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind, robots_of
from robust_backend.mistakes.cycles import usable
from robust_backend.result import Result

WINDOW = 24  # fixes
WINDOWS = 6, 200  # the fewest and the most
SIGNIFICANT = 6.0  # standard errors, judged by how the windows differ
NOTABLE = 0.5  # of the fixes' scatter: a delay that moves them by less is not worth mending
ITERATIONS = 5


def late(graph: Graph, result: Result, stamps: np.ndarray | None) -> Iterator[str]:
    """A sentence for each robot. Without stamps, the delay is in keyframes."""
    rows, ends = usable(graph, result, Kind.GNSS)
    order = np.argsort(ends[:, 1], kind="stable")
    rows, poses = rows[order], ends[order, 1]
    robots = robots_of(result.ids[poses])
    times = np.arange(len(result.ids), dtype=float) if stamps is None else np.asarray(stamps, float)
    for robot in np.unique(robots):
        own = np.flatnonzero(robots == robot)
        windows = own[: len(own) // WINDOW * WINDOW].reshape(-1, WINDOW)
        first, last = poses[windows[:, [0, -1]]].T
        windows = windows[(result.segments[first] == result.segments[last]) & (first < last)]
        windows = windows[:: len(windows) // WINDOWS[1] + 1]
        if len(windows) < WINDOWS[0]:
            continue
        found = _delay(graph, result, times, rows[windows], poses[windows])
        if found is not None:
            whose = f"The fixes of robot {robot}" if np.ptp(robots) else "The fixes"
            delay, metres = found
            yield (
                f"{whose} are {'late' if delay > 0 else 'early'} by {abs(delay):.2g} "
                f"{'keyframe intervals' if stamps is None else 's'}: stamp them with the time that "
                f"they measure or, if they already are, move the antenna's stated place "
                f"{metres:.2g} m {'back' if delay > 0 else 'forward'}."
            )


def _path(
    result: Result, times: np.ndarray, poses: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The times and places of the antenna around some poses, by odometry. East + i north."""
    near = np.arange(max(poses[0] - WINDOW, 0), min(poses[-1] + WINDOW + 1, len(times)))
    near, reckoned = near[result.segments[near] == result.segments[poses[0]]], result.dead_reckoning
    path = arrays.compose(
        result.poses[poses[0]], arrays.between(reckoned[poses[0]], reckoned[near])
    )
    points = path[:, : len(offset)] + arrays.rotation_matrices(path) @ offset
    return times[near], points[:, 0] + 1j * points[:, 1]


def _unexplained(values: np.ndarray, path: np.ndarray) -> np.ndarray:
    """What no shift, turn or scaling of each window's path accounts for."""
    values, path = (each - each.mean(1, keepdims=True) for each in (values, path))
    squares = (np.abs(path) ** 2).sum(1, keepdims=True) + 1e-300
    return values - path * (path.conj() * values).sum(1, keepdims=True) / squares


def _delay(
    graph: Graph, result: Result, times: np.ndarray, rows: np.ndarray, poses: np.ndarray
) -> tuple[float, float] | None:
    """The delay and how far it moves a fix, if the windows prove one."""
    offsets = np.zeros((len(rows), graph.dimension))
    if graph.offsets is not None:
        offsets = graph.offsets[rows[:, 0]]
    paths = [_path(result, times, *each) for each in zip(poses, offsets)]
    fixes = graph.measurements[rows, 0] + 1j * graph.measurements[rows, 1]
    half = np.median(np.diff(np.concatenate([path[0] for path in paths]))) / 2
    if not half > 0:
        return None

    def at(delay: float) -> np.ndarray:
        return np.array([np.interp(when - delay, *path) for when, path in zip(times[poses], paths)])

    delay = 0.0
    for _ in range(ITERATIONS):
        path, slopes = at(delay), (at(delay + half) - at(delay - half)) / (2 * half)
        errors, effects = _unexplained(fixes, path), _unexplained(slopes, path)
        variances = np.mean(np.abs(errors) ** 2, axis=1)
        weights = 1 / (variances + np.median(variances) + 1e-12)
        precisions = weights * (np.abs(effects) ** 2).sum(1)
        gradients = weights * (effects.conj() * errors).real.sum(1)
        if not precisions.sum() > 0:
            return None
        step = gradients.sum() / precisions.sum()
        delay += step
    between_windows = ((gradients - step * precisions) ** 2).sum() / precisions.sum() ** 2
    error = np.sqrt(max(between_windows, 1 / (4 * precisions.sum())))
    metres = abs(delay) * float(np.median(np.abs(slopes)))
    proven = abs(delay) > SIGNIFICANT * error and metres > NOTABLE * np.sqrt(np.median(variances))
    return (delay, metres) if proven else None
