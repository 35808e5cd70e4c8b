"""Sanity checks on every edge, and its entry into the tables."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    INVALID,
    NO_GATE,
    ODOMETRY,
    UNHEARD,
    Court,
    Reason,
)
from robust_backend.solver.incremental import add_pose
from robust_backend.solver.jit import Record, entry, fixed, leaf, store, wide
from robust_backend.solver.substitution import parent_of
from robust_backend.solver.tables import DIRECTION, NONE, POINT, RELATIVE, WORLD

LONGEST = 1e9  # metres in a measurement
SHARPEST = 1e24  # in an information matrix
BLUNTEST = 1e-24
UNSTATED_SIGMAS = (0.05, 0.01)  # metres and radians, until better ones are learned
PARKED = 2e-3  # metres plus radians in a step
REPEAT_SEARCH = 1024  # earlier edges at the same pose that are compared with a new one
SOUND = Reason.ODOMETRY.value  # what a check returns when it finds nothing


@leaf
def _check_measurement(bench: Record) -> int:
    """Check the measurement, and normalise its quaternion."""
    values = bench.measurement
    for k in range(len(values)):
        if not np.isfinite(values[k]) or not np.isfinite(bench.arm[k % 3]):
            return Reason.NOT_FINITE.value
        if abs(values[k]) > LONGEST or abs(bench.arm[k % 3]) > LONGEST:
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
def _set_information(edge: Record, verdict: Record, bench: Record) -> int:
    """Give an edge its whitener. Odometry is never refused for this: the chain would break."""
    dof = len(edge.error)
    axes = 2 if dof == 3 else 3
    missing = verdict.kind <= CLOSURE
    for row in range(dof):
        for column in range(dof):
            missing = missing and np.isnan(bench.information[row, column])
    fault = SOUND if missing else _whiten(edge, bench.information, verdict.kind <= CLOSURE)
    if fault != SOUND and verdict.kind != ODOMETRY:
        return fault
    verdict.unstated = missing or fault != SOUND
    bench.unstated |= verdict.unstated
    verdict.reason = Reason.REPAIRED.value if fault != SOUND else SOUND
    for row in range(dof):
        part = 0 if row < axes else 1
        if verdict.kind <= CLOSURE:
            verdict.stretch[part] = bench.stretch[verdict.kind, int(verdict.unstated), part]
        for column in range(dof):
            if verdict.unstated:
                edge.whitener[row, column] = 1 / UNSTATED_SIGMAS[part] if row == column else 0.0
            edge.whitener[row, column] /= verdict.stretch[part]
        if edge.whitener[row, row] > 0:
            verdict.rank += 1
    return SOUND if verdict.rank > 0 else Reason.INDEFINITE.value


@leaf
def _set_form(edge: Record, kind: int, bench: Record) -> int:
    """Put gravity, and priors with no rotation part, in the solver's forms for them."""
    dof = len(bench.left_out)
    axes = 2 if dof == 3 else 3
    turning = 0.0
    for k in range(axes, dof):
        turning += abs(bench.information[k, k])
    edge.form = POINT if kind > CLOSURE and turning == 0 else RELATIVE
    store(edge.arm, fixed(bench.arm))
    if kind != GRAVITY:
        return SOUND
    edge.form = DIRECTION
    length = np.sqrt(
        bench.measurement[0] ** 2 + bench.measurement[1] ** 2 + bench.measurement[2] ** 2
    )
    if dof == 3 or length < 1e-6:
        return Reason.BAD_ROTATION.value
    sharpness = bench.information[axes, axes]
    for row in range(dof):
        for column in range(dof):
            bench.information[row, column] = sharpness if row == column and row < 2 else 0.0
    for k in range(3):
        edge.arm[k] = bench.measurement[k] / length
        edge.measurement[k] = 1.0 if k == 2 else 0.0
    return SOUND


@leaf
def _find_repeat(edges: np.ndarray, verdicts: np.ndarray, row: int) -> int:
    """An earlier edge of the same kind that says the same of the same poses, either way round."""
    edge, earlier = edges[row], verdicts[row].earlier
    for _ in range(REPEAT_SEARCH):
        if earlier == NONE:
            break
        other = edges[earlier]
        same_poses = min(other.source, other.target) == min(edge.source, edge.target)
        if same_poses and verdicts[earlier].kind == verdicts[row].kind and other.form == edge.form:
            _, theirs = parent_of(other, wide(edge.target))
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
def _track(
    tracks: np.ndarray, poses: np.ndarray, edge: Record, index: int, root: int, bench: Record
) -> None:
    """Extend the dead reckoning to a new pose, and the route's statistics."""
    track = tracks[index]
    parent, step = parent_of(edge, index)
    twist = group.log(step)
    length, _ = group.lengths(twist)
    store(track.reckoned, group.compose(fixed(tracks[parent].reckoned), step))
    track.travel = tracks[parent].travel + length
    track.depth = tracks[parent].depth + 1
    track.latest_edge = NONE
    bench.travel += length + 1e-12
    axes, centre = 2 if len(step) == 3 else 3, 0.0
    for k in range(axes):
        offset = poses[index].point[k] - poses[root].point[k]
        bench.moment[k] += length * offset
        bench.second_moment += length * offset**2
        centre += (bench.moment[k] / bench.travel) ** 2
    bench.spread = np.sqrt(2 * max(bench.second_moment / bench.travel - centre, 0.0))
    for k in range(axes, len(twist)):
        bench.turning[k % 3] += twist[k] ** 2


@leaf
def _is_parked(edges: np.ndarray, pose: Record) -> bool:
    """What a robot sees without moving fits too well to say anything about its noise."""
    if pose.parent_edge == NONE:
        return False
    distance, angle = group.lengths(group.log(fixed(edges[pose.parent_edge].measurement)))
    return distance + angle < PARKED


@leaf
def _check(
    edges: np.ndarray, verdicts: np.ndarray, tracks: np.ndarray, bench: Record, row: int, poses: int
) -> int:
    edge, verdict = edges[row], verdicts[row]
    fault = _check_measurement(bench)
    if fault != SOUND:
        return fault
    if edge.source == NONE or edge.target == NONE:
        return Reason.UNKNOWN_POSE.value
    if edge.source == edge.target:
        return Reason.SAME_POSE.value
    store(edge.measurement, fixed(bench.measurement))
    fault = _set_form(edge, wide(verdict.kind), bench)
    if fault == SOUND:
        fault = _set_information(edge, verdict, bench)
    later = max(edge.source, edge.target)
    verdict.earlier = tracks[later].latest_edge if later < poses else NONE
    if fault == SOUND and bench.gate != NO_GATE:
        verdict.other = _find_repeat(edges, verdicts, row)
        return SOUND if verdict.other == NONE else Reason.REPEAT.value
    return fault


@entry
def add_edge(court: Court, source: int, target: int, kind: int) -> bool:
    """Record the edge on the bench. An end equal to the number of poses is created by it.

    Returns whether the edge was valid.
    """
    state, verdicts, tracks, bench = court.state, court.verdicts, court.tracks, court.bench[0]
    edges, tally = state.edges, state.tally[0]
    row = tally.edges
    tally.edges += 1
    edge, verdict = edges[row], verdicts[row]
    edge.source = source
    edge.target = target
    edge.clique = NONE
    verdict.kind = kind
    verdict.told = UNHEARD
    verdict.other = NONE
    verdict.run = row
    store(verdict.stretch, (1.0, 1.0))
    fault = _check(edges, verdicts, tracks, bench, row, tally.poses)
    later = max(source, target)
    if fault != SOUND:
        edge.source = WORLD
        edge.target = WORLD
        store(edge.measurement, fixed(state.poses[WORLD].point))
        edge.form = RELATIVE
        verdict.status = INVALID
        verdict.reason = fault
    elif later == tally.poses:
        add_pose(state, row)
        root = wide(state.segments[state.poses[later].segment].root)
        _track(tracks, state.poses, edge, later, root, bench)
        verdict.status = ACCEPTED
        verdict.settled = True
        if kind != ODOMETRY:
            verdict.reason = Reason.ONLY_LINK.value
        elif verdict.reason == SOUND:
            verdict.told = ACCEPTED
    else:
        verdict.status = UNHEARD
        verdict.reason = Reason.NOT_JUDGED.value
        verdict.taught = verdict.parked = _is_parked(edges, state.poses[later])
        verdict.place = bench.docket_size
        verdicts[bench.docket_size].docket = row
        bench.docket_size += 1
    if fault == SOUND:
        tracks[later].latest_edge = row
    if verdict.told != verdict.status:
        bench.first_changed = min(bench.first_changed, row)
    court.noise[kind].statuses[verdict.status] += 1
    return fault == SOUND


@entry
def add_edges(
    court: Court,
    ends: np.ndarray,
    kinds: np.ndarray,
    measurements: np.ndarray,
    information: np.ndarray,
    arms: np.ndarray,
    creates: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Add edges from `start` on. Returns `stop`, or the first that needs a segment begun first."""
    bench, tally = court.bench[0], court.state.tally[0]
    dof = len(bench.left_out)
    for place in range(start, stop):
        source, target, kind = ends[place, 0], ends[place, 1], wide(kinds[place])
        later, earlier = max(source, target), min(source, target)
        if later > tally.poses or (
            later == tally.poses and not (creates[later] and WORLD < earlier < later)
        ):
            return place
        for k in range(len(bench.measurement)):
            bench.measurement[k] = measurements[place, k]
        for row in range(dof):
            bench.arm[row % 3] = arms[place, row % 3]
            for column in range(dof):
                bench.information[row, column] = information[place, row, column]
        if not add_edge(court, source, target, kind) and later == tally.poses:
            creates[later] = False
    return stop
