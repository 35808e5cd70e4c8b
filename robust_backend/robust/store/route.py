"""Running sums over the odometry, and the widths of a false edge's error that follow from them."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.robust.store.checks import part_of
from robust_backend.robust.store.tables import CLOSURE, GRAVITY, ODOMETRY, STATIONARY
from robust_backend.solver.jit import Record, fixed, leaf, store
from robust_backend.solver.substitution import parent_of
from robust_backend.solver.tables import NONE

STILL = 0.01, 1e-3  # a stationary step, as a share of the mean one and in radians


@leaf
def is_move(length: float, angle: float, totals: Record) -> bool:
    """Is a step of odometry more than a stationary robot's jitter?"""
    return (
        length * totals.moves > STILL[0] * totals.travel
        or angle > STILL[1]
        or (length > 0 and totals.moves == 0)
    )


@leaf
def count_step(step: Components, totals: Record) -> bool:
    """Add a step to the sums, and return whether it is a move."""
    length, angle = group.lengths(group.log(step))
    moves = is_move(length, angle, totals)
    totals.moves += moves
    for k in range(2 if len(step) == 3 else 3):
        totals.scatter += (step[k] - totals.last_step[k]) ** 2
        totals.last_step[k] = step[k]
    return moves


@leaf
def extend_track(
    tracks: np.ndarray, edge: Record, verdict: Record, index: int, totals: Record
) -> float:
    """Extend the dead reckoning to a new pose. Returns the length of the step."""
    parent, step = parent_of(edge, index)
    track, before = tracks[index], tracks[parent]
    length, angle = group.lengths(group.log(step))
    if not count_step(step, totals) and verdict.family == ODOMETRY:
        verdict.family += STATIONARY
    store(track.reckoned, group.compose(fixed(before.reckoned), step))
    if totals.first_sigma == 0 and verdict.measured[0]:
        totals.first_sigma = 1 / edge.whitener[0, 0]
    track.travel = before.travel + length
    track.turned = before.turned + angle
    track.advance = before.advance + (length if edge.target == index else -length)
    for k in range(len(edge.error)):
        totals.blank_sigmas[k] = 0.0 if verdict.measured[k] else 1 / edge.whitener[k, k]
    track.depth = before.depth + 1
    track.latest_edge = NONE
    track.family = verdict.family
    track.robot = before.robot
    return length


@leaf
def _route_covariance(totals: Record, first: int, second: int) -> float:
    travel = totals.travel + 1e-100
    means = totals.moment[first] * totals.moment[second] / travel**2
    return totals.second_moment[first, second] / travel - means


@leaf
def roundness(totals: Record) -> float:
    """The square root of the area that the route covers, over that of a disc as widely spread."""
    minors = 0.0
    for first in range(3):
        for second in range(first):
            minors += _route_covariance(totals, first, first) * _route_covariance(
                totals, second, second
            )
            minors -= _route_covariance(totals, first, second) ** 2
    return min(2 * abs(minors) ** 0.25 / (totals.spread + 1e-100), 1.0)


@leaf
def extend_spread(pose: Record, root: Record, length: float, totals: Record) -> None:
    totals.travel += length
    # The jitter of a robot that has not moved yet is no measure of its steps.
    step = max(totals.travel / max(totals.moves, 1), totals.first_sigma - totals.travel)
    totals.mean_step = step if step > 0 else 1.0
    variance = 0.0
    for k in range(2 if len(pose.delta) == 3 else 3):
        offset = pose.point[k] - root.point[k]
        totals.moment[k] += length * offset
        for other in range(k + 1):
            totals.second_moment[k, other] += (
                length * offset * (pose.point[other] - root.point[other])
            )
        variance += _route_covariance(totals, k, k)
    totals.spread = np.sqrt(2 * abs(variance))
    up = group.point_error(fixed(pose.point), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0), 0.0)
    for k in range(3):
        totals.up[k] += length * up[k]


@leaf
def set_widths(
    edge: Record, verdict: Record, reach: float, turn: float, model: Record, totals: Record
) -> None:
    """How widely the edge's error is spread if it is false. That does not depend on the map.

    A closure could miss by `reach` metres and `turn` radians.
    """
    ground, height, tilt, heading, sigmas, steps = fixed(model.false_widths)
    dof = len(edge.error)
    # A route that climbs and tilts spreads them in those directions too.
    height += ground * np.sqrt(2 * abs(_route_covariance(totals, 2, 2))) / (totals.spread + 1e-300)
    upright = np.sqrt(totals.up[0] ** 2 + totals.up[1] ** 2 + totals.up[2] ** 2)
    tilt += heading * np.sqrt(max(1 - upright / (totals.travel + 1e-300), 0.0))
    for k in range(dof):
        if verdict.kind > CLOSURE:
            width = sigmas / edge.whitener[k, k] if verdict.measured[k] else 1.0
            turning = verdict.kind == GRAVITY or part_of(k, dof) == 1
            least = steps * totals.mean_step * (totals.moves > 0 and verdict.measured[k])
            verdict.widths[k] = min(width, 2 * np.pi) if turning else max(width, least)
        elif part_of(k, dof) == 0:
            verdict.widths[k] = reach * (ground if k < 2 else height)
        else:
            verdict.widths[k] = min(heading if k == dof - 1 else tilt, 2 * turn)
        # Where the odometry says nothing, neither does a fit to it.
        verdict.widths[k] = max(verdict.widths[k], np.sqrt(2 * np.pi) * totals.blank_sigmas[k])
