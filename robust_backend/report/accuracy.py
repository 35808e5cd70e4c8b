"""A result against the truth: absolute (ATE) and relative (RPE) error, as evo defines them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robust_backend.errors import InputError
from robust_backend.formats.trajectories import read_tum
from robust_backend.geometry import arrays
from robust_backend.graph import robots_of
from robust_backend.result import Result
from robust_backend.simulation.accuracy import absolute_error, align, position_errors

LONGEST_GAP = 1.0  # seconds between two rows of the truth across which it is interpolated
SAME_TIME = 0.01  # seconds; a row as near as this serves where it cannot be interpolated


@dataclass(frozen=True)
class Accuracy:
    figures: dict[str, float]
    truth: np.ndarray  # (k, 3) true positions of the poses that have one, moved onto the map
    errors: np.ndarray  # (k,) metres


def compare(result: Result, stamps: np.ndarray | None, path: Path) -> Accuracy:
    """Match the placed poses to a TUM file, by time or else by id.

    Times cannot tell robots apart, so with them only the first robot is compared.
    """
    keys, true_poses = read_tum(path, ids=stamps is None)
    rows = np.flatnonzero(result.placed)
    if stamps is None:
        rows = rows[np.isin(result.ids[rows], keys)]
        truth = true_poses[np.searchsorted(keys, result.ids[rows])]
    else:
        robots = robots_of(result.ids[rows])
        rows = rows[robots == robots.min(initial=255)]
        covered, truth = _at_times(stamps[rows], keys, true_poses)
        rows = rows[covered]
    if len(rows) < 2:
        ours = _span(result.ids if stamps is None else stamps)
        raise InputError(
            f"{path}: its first column runs over {_span(keys)}, which matches fewer than two of "
            f"the poses' {'ids' if stamps is None else 'times'} ({ours})"
        )
    return _measure(
        arrays.to_3d(result.poses[rows]), arrays.to_3d(result.dead_reckoning[rows]), truth
    )


def _span(keys: np.ndarray) -> str:
    return f"{keys.min()} to {keys.max()}" if len(keys) else "nothing"


def _at_times(
    times: np.ndarray, stamps: np.ndarray, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which times the truth covers, and its poses at those."""
    if not len(stamps):
        return np.zeros(len(times), bool), poses
    after = np.searchsorted(stamps, times).clip(max=len(stamps) - 1)
    before = (after - 1).clip(min=0)
    since, until = times - stamps[before], stamps[after] - times
    bridged = (since > 0) & (until >= 0) & (since + until <= LONGEST_GAP)
    share = np.where(bridged, since / np.where(bridged, since + until, 1), abs(until) < abs(since))
    covered = bridged | (np.minimum(abs(since), abs(until)) <= SAME_TIME)
    start, end = poses[before[covered]], poses[after[covered]]
    motion = arrays.log(arrays.between(start, end))
    return covered, arrays.compose(start, arrays.exp(share[covered, None] * motion))


def _measure(poses: np.ndarray, dead_reckoning: np.ndarray, truth: np.ndarray) -> Accuracy:
    errors = position_errors(poses, truth)
    steps, true_steps = (arrays.between(path[:-1], path[1:]) for path in (poses, truth))
    step_errors = arrays.between(true_steps, steps)
    figures = {
        "poses": len(poses),
        "ate_rms": absolute_error(poses, truth),
        "ate_largest": float(errors.max()),
        "odometry_ate_rms": absolute_error(dead_reckoning, truth),
        "rpe_rms": _rms_length(step_errors[:, :3]),
        "rpe_degrees_rms": float(np.degrees(_rms_length(arrays.log(step_errors)[:, 3:]))),
    }
    rotation, translation = align(truth[:, :3], poses[:, :3])
    return Accuracy(figures, truth[:, :3] @ rotation.T + translation, errors)


def _rms_length(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.sum(vectors**2, axis=1))))
