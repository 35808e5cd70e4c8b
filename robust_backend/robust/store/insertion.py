"""Entering a new edge in the tables, with all that is known of it before any test."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.store.checks import SOUND, check, find_repeat, part_of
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
from robust_backend.solver.substitution import parent_of
from robust_backend.solver.tables import NONE, RELATIVE, WORLD

NEARBY = 24  # steps of odometry between the ends of edges that are neighbours
NEIGHBOUR_SEARCH = 256  # edges looked at, around each end
ROUNDING = 2e-5  # radians, or a share of a length: what six printed digits leave
STILL = 0.01, 1e-3  # a stationary step, as a share of the mean one and in radians


@leaf
def mean_step(totals: Record) -> float:
    return totals.travel / totals.moves if totals.travel > 0 else 1.0


@shared
def usual_family(members: np.ndarray, kind: int) -> int:
    """That of most odometry, or of most closures."""
    return kind + UNSTATED * (members[kind + UNSTATED] > members[kind])


@leaf
def is_rounding(distance: float, angle: float, length: float) -> bool:
    """Is a miss over this length too small to be a sensor's noise?"""
    return distance <= ROUNDING * length and angle <= ROUNDING


@leaf
def _extend_track(
    tracks: np.ndarray, edge: Record, verdict: Record, index: int, totals: Record
) -> float:
    """Extend the dead reckoning to a new pose. Returns the length of the step."""
    parent, step = parent_of(edge, index)
    track, before = tracks[index], tracks[parent]
    length, angle = group.lengths(group.log(step))
    if (
        length * totals.moves > STILL[0] * totals.travel
        or angle > STILL[1]
        or (length > 0 and totals.moves == 0)
    ):
        totals.moves += 1
    elif verdict.family == ODOMETRY:
        verdict.family += STATIONARY
    store(track.reckoned, group.compose(fixed(before.reckoned), step))
    for k in range(2 if len(edge.error) == 3 else 3):
        totals.scatter += (step[k] - totals.last_step[k]) ** 2
        totals.last_step[k] = step[k]
    track.travel = before.travel + length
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
def _roundness(totals: Record) -> float:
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
def _extend_spread(pose: Record, root: Record, length: float, totals: Record) -> None:
    totals.travel += length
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
def steps_between(poses: np.ndarray, tracks: np.ndarray, first: int, second: int) -> int:
    """Along the odometry; a huge number for poses of different segments."""
    if poses[first].segment != poses[second].segment:
        return 1 << 40
    return abs(tracks[first].depth - tracks[second].depth)


@leaf
def separation(poses: np.ndarray, tracks: np.ndarray, a: Record, b: Record) -> tuple[int, bool]:
    """The steps between the ends of two edges, and whether the edges point opposite ways."""
    same = max(
        steps_between(poses, tracks, wide(a.source), wide(b.source)),
        steps_between(poses, tracks, wide(a.target), wide(b.target)),
    )
    crossed = max(
        steps_between(poses, tracks, wide(a.source), wide(b.target)),
        steps_between(poses, tracks, wide(a.target), wide(b.source)),
    )
    return min(same, crossed), crossed < same


@leaf
def _rank_neighbour(
    poses: np.ndarray, edges: np.ndarray, tracks: np.ndarray, listed: np.ndarray, row: int, new: int
) -> None:
    """Insert an edge among a row's neighbours, if it is one of the nearest."""
    for place in range(NEIGHBOURS):
        if new == NONE or listed[place] == new:
            return
        steps, _ = separation(poses, tracks, edges[row], edges[new])
        if steps > NEARBY:
            return
        held = wide(listed[place])
        if held == NONE or steps < separation(poses, tracks, edges[row], edges[held])[0]:
            listed[place], new = new, held


@leaf
def _find_neighbours(
    poses: np.ndarray, edges: np.ndarray, verdicts: np.ndarray, tracks: np.ndarray, row: int
) -> None:
    """Look back along the odometry from each end, for edges of the same kind."""
    edge, verdict = edges[row], verdicts[row]
    for end in range(1 if edge.source == WORLD else 0, 2):
        index, looks = wide(edge.target if end else edge.source), NEIGHBOUR_SEARCH
        for _ in range(NEARBY + 1):
            other = wide(tracks[index].latest_edge)
            while other != NONE and looks > 0:
                theirs = verdicts[other]
                alike = theirs.kind == verdict.kind and edges[other].form == edge.form
                if alike and not theirs.copy:
                    _rank_neighbour(poses, edges, tracks, verdict.neighbours, row, other)
                other, looks = wide(theirs.earlier), looks - 1
            if poses[index].parent_edge == NONE:
                break
            step = edges[poses[index].parent_edge]
            index = step.source + step.target - index


@leaf
def _set_widths(edge: Record, verdict: Record, reach: float, model: Record, totals: Record) -> None:
    """How widely the edge's error is spread if it is false. That does not depend on the map."""
    ground, height, tilt, heading, sigmas = fixed(model.false_widths)
    dof = len(edge.error)
    # A route that climbs and tilts spreads them in those directions too.
    height += ground * np.sqrt(2 * abs(_route_covariance(totals, 2, 2))) / (totals.spread + 1e-300)
    upright = np.sqrt(totals.up[0] ** 2 + totals.up[1] ** 2 + totals.up[2] ** 2)
    tilt += heading * np.sqrt(max(1 - upright / (totals.travel + 1e-300), 0.0))
    for k in range(dof):
        if verdict.kind > CLOSURE:
            width = sigmas / edge.whitener[k, k] if verdict.measured[k] else 1.0
            turning = verdict.kind == GRAVITY or part_of(k, dof) == 1
            verdict.widths[k] = min(width, 2 * np.pi) if turning else width
        elif part_of(k, dof) == 0:
            verdict.widths[k] = reach * (ground if k < 2 else height)
        else:
            verdict.widths[k] = heading if k == dof - 1 else tilt
        # Where the odometry says nothing, neither does a fit to it.
        verdict.widths[k] = max(verdict.widths[k], np.sqrt(2 * np.pi) * totals.blank_sigmas[k])


@inner
def _describe_closure(tables: Tables, row: int) -> float:
    """Note whether a closure is stationary or a copy. Returns how far apart its ends could be."""
    state, tracks, totals = tables.state, tables.tracks, tables.totals[0]
    edge, verdict = state.edges[row], tables.verdicts[row]
    source, target = tracks[edge.source], tracks[edge.target]
    if verdict.family == CLOSURE and tracks[max(edge.source, edge.target)].family >= STATIONARY:
        verdict.family += STATIONARY
    length, _ = group.lengths(group.log(fixed(edge.measurement)))
    reach = totals.spread
    if state.poses[edge.source].segment == state.poses[edge.target].segment:
        path = abs(source.travel - target.travel)
        reach = min(reach, path)
        reckoned = group.between(fixed(source.reckoned), fixed(target.reckoned))
        distance, angle = group.lengths(group.log(group.between(fixed(edge.measurement), reckoned)))
        short = abs(source.depth - target.depth) <= NEARBY and 4 * length >= path
        verdict.copy = short and is_rounding(distance, angle, path)
    return reach * _roundness(totals) + length + mean_step(totals)


@leaf
def _apply_model(edge: Record, verdict: Record, robot: int, model: Record) -> None:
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
def _note_axes(edge: Record, verdict: Record, totals: Record) -> None:
    """Planar data in space has no error out of its plane, which would pass for a perfect fit."""
    values = group.log(fixed(edge.measurement))
    for k in range(2, len(values) - 1):
        if abs(values[k]) > 1e-9 and (verdict.measured[k] or verdict.kind == GRAVITY):
            for axis in range(len(values)):
                totals.axes[axis] = True


@leaf
def _count_member(edge: Record, verdict: Record, totals: Record) -> None:
    """Keep a geometric mean of the family's variances, which a few vague edges do not sway."""
    totals.members[verdict.family] += 1
    for k in range(len(edge.error)):
        if verdict.measured[k]:
            sharpness = edge.whitener[k, k] * verdict.scale[part_of(k, len(edge.error))]
            ratio = sharpness**-2 / totals.variances[verdict.family, k]
            totals.variances[verdict.family, k] *= ratio ** (1 / totals.members[verdict.family])


@inner
def _enter(tables: Tables, row: int, later: int) -> None:
    """Have a valid edge create its later pose, or queue it for the gate."""
    state, verdicts, tracks = tables.state, tables.verdicts, tables.tracks
    model, totals, poses = tables.model[0], tables.totals[0], state.poses
    edge, verdict = state.edges[row], verdicts[row]
    _note_axes(edge, verdict, totals)
    if later == state.tally[0].poses:
        verdict.family -= verdict.kind - ODOMETRY  # it is used like odometry
        length = _extend_track(tracks, edge, verdict, later, totals)
        _apply_model(edge, verdict, wide(tracks[later].robot), model)
        add_pose(state, row)
        root = poses[state.segments[poses[later].segment].root]
        _extend_spread(poses[later], root, length, totals)
        state.tally[0].unit = max(mean_step(totals), 1.0)
        verdict.status = ACCEPTED
        verdict.fixed = True
        if verdict.kind != ODOMETRY:
            verdict.reason = Reason.ONLY_LINK.value
        elif verdict.reason == SOUND:
            verdict.told = ACCEPTED
    else:
        verdict.status = UNTESTED
        verdict.reason = Reason.NOT_JUDGED.value
        reach = _describe_closure(tables, row) if verdict.kind == CLOSURE else 1.0
        _set_widths(edge, verdict, reach, model, totals)
        _apply_model(edge, verdict, wide(tracks[later].robot), model)
        _find_neighbours(poses, state.edges, verdicts, tracks, row)
        verdicts[totals.queued].queue = row
        totals.queued += 1
    tracks[later].latest_edge = row
    _count_member(edge, verdict, totals)


@entry
def add_edge(tables: Tables, source: int, target: int, kind: int) -> bool:
    """Record the incoming edge. An end equal to the number of poses is created by it.

    Returns whether the edge was valid.
    """
    state, verdicts, totals = tables.state, tables.verdicts, tables.totals[0]
    edges, tally = state.edges, state.tally[0]
    row, later = tally.edges, max(source, target)
    tally.edges += 1
    edge, verdict = edges[row], verdicts[row]
    edge.source = source
    edge.target = target
    edge.clique = NONE
    verdict.kind = verdict.family = kind
    verdict.told = UNTESTED
    verdict.run = verdict.representative = row
    verdict.other = verdict.earlier = verdict.parent = NONE
    for place in range(NEIGHBOURS):
        verdict.neighbours[place] = NONE
    store(verdict.scale, (1.0, 1.0))
    verdict.novelty = verdict.inflation = 1.0
    fault = check(edge, verdict, tables.scratch[0])
    if fault == SOUND and later == tally.poses and kind != ODOMETRY:
        for k in range(len(edge.error)):  # only an edge of full rank can place a pose
            if edge.whitener[k, k] == 0:
                fault = Reason.UNKNOWN_POSE.value
    if fault == SOUND and later < tally.poses:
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
    incoming, tally = tables.scratch[0], tables.state.tally[0]
    dof = len(incoming.vector)
    for place in range(start, stop):
        source, target, kind = ends[place, 0], ends[place, 1], wide(kinds[place])
        later, earlier = max(source, target), min(source, target)
        if later > tally.poses or (
            later == tally.poses and not (creates[later] and WORLD < earlier < later)
        ):
            return place
        for k in range(len(incoming.measurement)):
            incoming.measurement[k] = measurements[place, k]
        for row in range(dof):
            incoming.arm[row % 3] = arms[place, row % 3]
            for column in range(dof):
                incoming.information[row, column] = information[place, row, column]
        if not add_edge(tables, source, target, kind) and later == tally.poses:
            creates[later] = False
    return stop
