"""Entering a new edge in the tables, with all that is known of it before any test."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.store.checks import SOUND, check, find_repeat, part_of
from robust_backend.robust.store.neighbours import NEARBY, find_neighbours
from robust_backend.robust.store.route import (
    extend_spread,
    extend_track,
    roundness,
    set_widths,
)
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    INVALID,
    NEIGHBOURS,
    NO_GATE,
    ODOMETRY,
    STATIONARY,
    UNSTATED,
    UNTESTED,
    Reason,
    Tables,
)
from robust_backend.solver.incremental import add_pose
from robust_backend.solver.jit import Record, entry, fixed, inner, leaf, shared, store, wide
from robust_backend.solver.tables import NONE, RELATIVE, WORLD

ROUNDING = 2e-5  # radians, or a share of a length: what six printed digits leave


@shared
def usual_family(members: np.ndarray, kind: int) -> int:
    """That of most odometry, or of most closures."""
    return kind + UNSTATED * (members[kind + UNSTATED] > members[kind])


@leaf
def is_rounding(distance: float, angle: float, length: float) -> bool:
    """Is a miss over this length too small to be a sensor's noise?"""
    return distance <= ROUNDING * length and angle <= ROUNDING


@leaf
def _is_within_noise(
    edge: Record, distance: float, angle: float, steps: int, model: Record, totals: Record
) -> bool:
    """Does a closure miss some steps of odometry only slightly, and by no more than both state?"""
    family, dof = usual_family(totals.members, wide(ODOMETRY)), len(edge.error)
    shift, turn = 0.0, 0.0
    for k in range(dof):
        variance = edge.whitener[k, k] ** -2.0 + steps * totals.variances[family, k]
        shift += (1 - part_of(k, dof)) * variance
        turn += part_of(k, dof) * variance
    return distance <= min(model.slight_miss[0] * totals.mean_step, 3 * np.sqrt(shift)) and (
        angle <= min(model.slight_miss[1], 3 * np.sqrt(turn))
    )


@inner
def _describe_closure(tables: Tables, row: int) -> tuple[float, float]:
    """Note whether a closure is stationary or a copy. Returns the distance and angle that it could
    miss by: on a straight stretch, even a false one has the right heading."""
    state, tracks, totals = tables.state, tables.tracks, tables.totals[0]
    edge, verdict = state.edges[row], tables.verdicts[row]
    source, target = tracks[edge.source], tracks[edge.target]
    if verdict.family == CLOSURE and tracks[max(edge.source, edge.target)].family >= STATIONARY:
        verdict.family += STATIONARY
    length, rotation = group.lengths(group.log(fixed(edge.measurement)))
    reach, turn = totals.spread * roundness(totals), np.pi
    if state.poses[edge.source].segment == state.poses[edge.target].segment:
        path = abs(source.travel - target.travel)
        turn = abs(source.turned - target.turned)
        reach = min(reach, path * min(roundness(totals), np.sqrt(turn)))
        reckoned = group.between(fixed(source.reckoned), fixed(target.reckoned))
        distance, angle = group.lengths(group.log(group.between(fixed(edge.measurement), reckoned)))
        steps = abs(source.depth - target.depth)
        if steps <= NEARBY and 4 * length >= path:
            verdict.copy = is_rounding(distance, angle, path)
            verdict.confirmed = _is_within_noise(
                edge, distance, angle, steps, tables.model[0], totals
            )
    return reach + length + totals.mean_step, turn + rotation


@leaf
def apply_model(edge: Record, verdict: Record, robot: int, model: Record) -> None:
    """Give a new edge the learned noise and bias."""
    dof = len(edge.error)
    store(verdict.scale, (model.factors[verdict.family, 0], model.factors[verdict.family, 1]))
    biased = False
    for k in range(dof):
        biased |= model.biases[robot, k] != 0
        for column in range(dof if verdict.measured[k] else 0):
            edge.whitener[k, column] /= verdict.scale[part_of(k, dof)]
    if biased and verdict.kind == ODOMETRY:
        length, _ = group.lengths(group.log(fixed(verdict.stated)))
        for k in range(dof):
            edge.error[k] = -length * model.biases[robot, k]
        store(edge.measurement, group.compose(fixed(verdict.stated), group.exp(fixed(edge.error))))


@leaf
def note_axes(edge: Record, verdict: Record, totals: Record) -> None:
    """Planar data in space has no error out of its plane, which would pass for a perfect fit."""
    values = group.log(fixed(edge.measurement))
    for k in range(2, len(values) - 1):
        if abs(values[k]) > 1e-9 and (verdict.measured[k] or verdict.kind == GRAVITY):
            for axis in range(len(values)):
                totals.axes[axis] = True


@leaf
def count_member(edge: Record, verdict: Record, totals: Record, change: int) -> None:
    """Keep a geometric mean of the family's variances, which a few vague edges do not sway."""
    totals.members[verdict.family] += change
    share = change / max(totals.members[verdict.family], 1)
    for k in range(len(edge.error)):
        if verdict.measured[k]:
            sharpness = edge.whitener[k, k] * verdict.scale[part_of(k, len(edge.error))]
            ratio = sharpness**-2 / totals.variances[verdict.family, k]
            totals.variances[verdict.family, k] *= ratio**share


@inner
def describe(tables: Tables, row: int) -> None:
    """Prepare an edge that creates no pose for the gate. It must have its stated noise."""
    edge, verdict, model = tables.state.edges[row], tables.verdicts[row], tables.model[0]
    reach, turn = _describe_closure(tables, row) if verdict.kind == CLOSURE else (1.0, 1.0)
    set_widths(edge, verdict, reach, turn + model.slight_miss[1], model, tables.totals[0])
    apply_model(edge, verdict, wide(tables.tracks[max(edge.source, edge.target)].robot), model)


@inner
def _enter(tables: Tables, row: int, later: int) -> None:
    """Have a valid edge create its later pose, or queue it for the gate."""
    state, verdicts, tracks = tables.state, tables.verdicts, tables.tracks
    model, totals, poses = tables.model[0], tables.totals[0], state.poses
    edge, verdict = state.edges[row], verdicts[row]
    note_axes(edge, verdict, totals)
    if later == state.workspace[0].poses:
        verdict.family -= verdict.kind - ODOMETRY  # it is used like odometry
        length = extend_track(tracks, edge, verdict, later, totals)
        apply_model(edge, verdict, wide(tracks[later].robot), model)
        add_pose(state, row)
        root = poses[state.segments[poses[later].segment].root]
        extend_spread(poses[later], root, length, totals)
        state.workspace[0].unit = max(totals.mean_step, 1.0)
        verdict.status = ACCEPTED
        verdict.fixed = True
        if verdict.kind != ODOMETRY:
            verdict.reason = Reason.ONLY_LINK.value
        elif verdict.reason == SOUND:
            verdict.told = ACCEPTED
    else:
        verdict.status = UNTESTED
        verdict.reason = Reason.NOT_JUDGED.value
        describe(tables, row)
        if not model.accepts_all:
            find_neighbours(poses, state.edges, verdicts, tracks, row)
        verdicts[totals.queued].queue = row
        totals.queued += 1
    tracks[later].latest_edge = row
    count_member(edge, verdict, totals, wide(1))


@entry
def add_edge(tables: Tables, source: int, target: int, kind: int) -> bool:
    """Record the incoming edge. An end equal to the number of poses is created by it.

    Returns whether the edge was valid.
    """
    state, verdicts, totals = tables.state, tables.verdicts, tables.totals[0]
    edges, workspace = state.edges, state.workspace[0]
    row, later = workspace.edges, max(source, target)
    workspace.edges += 1
    edge, verdict = edges[row], verdicts[row]
    edge.source = source
    edge.target = target
    edge.clique = NONE
    verdict.kind = verdict.family = kind
    verdict.told = UNTESTED
    verdict.cluster = verdict.representative = row
    verdict.other = verdict.earlier = verdict.parent = NONE
    for place in range(NEIGHBOURS):
        verdict.neighbours[place] = NONE
    store(verdict.scale, (1.0, 1.0))
    verdict.novelty = verdict.inflation = 1.0
    fault = check(edge, verdict, tables.scratch[0])
    if fault == SOUND and later == workspace.poses and kind != ODOMETRY:
        for k in range(len(edge.error)):  # only an edge of full rank can place a pose
            if edge.whitener[k, k] == 0:
                fault = Reason.UNKNOWN_POSE.value
    if fault == SOUND and later < workspace.poses:
        verdict.earlier = tables.tracks[later].latest_edge
        if tables.model[0].gate != NO_GATE:
            verdict.other = find_repeat(edges, verdicts, row)
            fault = SOUND if verdict.other == NONE else Reason.REPEAT.value
    if fault == SOUND:
        _enter(tables, row, later)
    else:
        edge.source = edge.target = WORLD
        store(edge.measurement, fixed(state.poses[WORLD].point))
        store(verdict.stated, fixed(edge.measurement))
        edge.form = RELATIVE
        verdict.status = INVALID
        verdict.reason = fault
    if verdict.told != verdict.status:
        totals.first_changed = min(totals.first_changed, row)
    totals.statuses[kind, verdict.status] += 1
    return fault == SOUND


@entry
def add_edges(
    tables: Tables,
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
    incoming, workspace = tables.scratch[0], tables.state.workspace[0]
    dof = len(incoming.vector)
    for place in range(start, stop):
        source, target, kind = ends[place, 0], ends[place, 1], wide(kinds[place])
        later, earlier = max(source, target), min(source, target)
        if later > workspace.poses or (
            later == workspace.poses and not (creates[later] and WORLD < earlier < later)
        ):
            return place
        for k in range(len(incoming.measurement)):
            incoming.measurement[k] = measurements[place, k]
        for row in range(dof):
            incoming.arm[row % 3] = arms[place, row % 3]
            for column in range(dof):
                incoming.information[row, column] = information[place, row, column]
        if not add_edge(tables, source, target, kind) and later == workspace.poses:
            creates[later] = False
    return stop
