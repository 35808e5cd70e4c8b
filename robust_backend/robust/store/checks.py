"""Sanity checks on a new edge, which put it in the solver's form."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.store.tables import CLOSURE, GRAVITY, ODOMETRY, UNSTATED, Reason
from robust_backend.solver.jit import Record, fixed, leaf, shared, store, wide
from robust_backend.solver.tables import DIRECTION, NONE, POINT, RELATIVE

LONGEST = 1e9  # metres in a measurement
SHARPEST = 1e24  # in an information matrix
BLUNTEST = 1e-24
UNSTATED_SIGMAS = (0.05, 0.01)  # metres and radians, until better ones are learned
# An axis is left blank if it holds exactly zero, with a sigma of this many radians, or of this many
# times the edge's best translation sigma. At that ratio beyond those, any value is blank.
BLANK_RADIANS, BLANK_RATIO = 3.0, 100.0
REPEAT_SEARCH = 1024  # earlier edges at the same pose that are compared with a new one
SOUND = Reason.ODOMETRY.value  # what a check returns when it finds nothing


@shared
def part_of(axis: int, dof: int) -> int:
    """0 for an axis of translation, and 1 for one of rotation."""
    return int(axis >= (2 if dof == 3 else 3))


@leaf
def _check_measurement(incoming: Record) -> int:
    """Check the measurement, and normalise its quaternion."""
    values = incoming.measurement
    for k in range(len(values)):
        if not np.isfinite(values[k]) or not np.isfinite(incoming.arm[k % 3]):
            return Reason.NOT_FINITE.value
        if abs(values[k]) > LONGEST or abs(incoming.arm[k % 3]) > LONGEST:
            return Reason.TOO_LARGE.value
    length = 0.0
    for k in range(3, len(values)):
        length += values[k] ** 2
    if len(values) > 3 and length < 1e-6:
        return Reason.BAD_ROTATION.value
    for k in range(3, len(values)):
        values[k] /= np.sqrt(length)
    return SOUND


@leaf
def _whiten(edge: Record, information: np.ndarray, definite: bool) -> int:
    """Check the information, and factor it. A direction with none gets a row of zeros."""
    dof = len(edge.error)
    for row in range(dof):
        for column in range(dof):
            if not np.isfinite(information[row, column]):
                return Reason.NOT_FINITE.value
            if abs(information[row, column]) > SHARPEST:
                return Reason.TOO_LARGE.value
    for row in range(dof):
        empty = False
        for column in range(row, dof):
            size = np.sqrt(abs(information[row, row] * information[column, column]))
            if abs(information[row, column] - information[column, row]) > 1e-5 * size:
                return Reason.ASYMMETRIC.value
            value = 0.5 * (information[row, column] + information[column, row])
            for k in range(row):
                value -= edge.whitener[k, row] * edge.whitener[k, column]
            if column == row:
                empty = value <= (1e-15 if definite else 1e-9) * size + BLUNTEST
            if empty and (definite or abs(value) > 1e-4 * size + BLUNTEST):
                return Reason.INDEFINITE.value
            pivot = np.sqrt(abs(value)) if column == row else edge.whitener[row, row]
            edge.whitener[row, column] = 0.0 if empty else value / pivot
    return SOUND


@leaf
def _set_information(edge: Record, verdict: Record, incoming: Record) -> int:
    """Give an edge its whitener. Odometry is never refused for this: the chain would break."""
    dof = len(edge.error)
    missing = verdict.kind <= CLOSURE
    for row in range(dof):
        for column in range(dof):
            missing = missing and np.isnan(incoming.information[row, column])
    fault = SOUND if missing else _whiten(edge, incoming.information, verdict.kind == ODOMETRY)
    if fault != SOUND and verdict.kind != ODOMETRY:
        return fault
    verdict.reason = Reason.REPAIRED.value if fault != SOUND else SOUND
    if missing or fault != SOUND:
        verdict.family += UNSTATED
        for row in range(dof):
            for column in range(dof):
                edge.whitener[row, column] = (row == column) / UNSTATED_SIGMAS[part_of(row, dof)]
    _find_measured_axes(edge, verdict)
    return SOUND if verdict.rank > 0 else Reason.INDEFINITE.value


@leaf
def _find_measured_axes(edge: Record, verdict: Record) -> None:
    values = group.log(fixed(edge.measurement))
    dof, sharpest = len(values), 0.0
    for k in range(dof):
        if part_of(k, dof) == 0:
            sharpest = max(sharpest, edge.whitener[k, k])
    for k in range(dof):
        least = 1 / BLANK_RADIANS if part_of(k, dof) else sharpest / BLANK_RATIO
        least /= 1.0 if abs(values[k]) < 1e-12 else BLANK_RATIO
        verdict.measured[k] = edge.whitener[k, k] > least * (edge.form == RELATIVE)
        verdict.rank += verdict.measured[k]


@leaf
def _set_form(edge: Record, kind: int, incoming: Record) -> int:
    """Put gravity, and priors with no rotation part, in the solver's forms for them."""
    dof = len(edge.error)
    axes = 2 if dof == 3 else 3
    turning = 0.0
    for k in range(axes, dof):
        turning += abs(incoming.information[k, k])
    edge.form = POINT if kind > CLOSURE and turning == 0 else RELATIVE
    store(edge.arm, fixed(incoming.arm))
    if kind != GRAVITY:
        return SOUND
    edge.form = DIRECTION
    length = np.sqrt(
        incoming.measurement[0] ** 2 + incoming.measurement[1] ** 2 + incoming.measurement[2] ** 2
    )
    if dof == 3 or length < 1e-6:
        return Reason.BAD_ROTATION.value
    sharpness = incoming.information[axes, axes]
    for row in range(dof):
        for column in range(dof):
            incoming.information[row, column] = sharpness if row == column and row < 2 else 0.0
    for k in range(3):
        edge.arm[k] = incoming.measurement[k] / length
        edge.measurement[k] = 1.0 if k == 2 else 0.0
    return SOUND


@leaf
def find_repeat(edges: np.ndarray, verdicts: np.ndarray, row: int) -> int:
    """An earlier edge of the same kind that says the same of the same poses, either way round."""
    edge, earlier = edges[row], verdicts[row].earlier
    for _ in range(REPEAT_SEARCH):
        if earlier == NONE:
            break
        other = edges[earlier]
        same_poses = min(other.source, other.target) == min(edge.source, edge.target)
        if same_poses and verdicts[earlier].kind == verdicts[row].kind and other.form == edge.form:
            theirs = fixed(verdicts[earlier].stated)
            if other.target != edge.target:
                theirs = group.inverse(theirs)
            distance, angle = group.lengths(
                group.log(group.between(theirs, fixed(edge.measurement)))
            )
            same = distance + angle < 1e-11 and fixed(other.arm) == fixed(edge.arm)
            for k in range(len(edge.error)):  # references may speak of different axes
                same &= (other.whitener[k, k] > 0) == (edge.whitener[k, k] > 0)
            if same:
                return earlier
        earlier = verdicts[earlier].earlier
    return NONE


@leaf
def check(edge: Record, verdict: Record, incoming: Record) -> int:
    """Fill in an edge from the incoming one. Returns the reason why it is invalid, or SOUND."""
    fault = _check_measurement(incoming)
    if fault != SOUND:
        return fault
    if edge.source == NONE or edge.target == NONE:
        return Reason.UNKNOWN_POSE.value
    if edge.source == edge.target:
        return Reason.SAME_POSE.value
    store(edge.measurement, fixed(incoming.measurement))
    fault = _set_form(edge, wide(verdict.kind), incoming)
    store(verdict.stated, fixed(edge.measurement))
    return _set_information(edge, verdict, incoming) if fault == SOUND else fault
