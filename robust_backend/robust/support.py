"""Finding closures that agree with each other, whatever the map says of them."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.robust.evidence import assess, reach_of, spare_findings
from robust_backend.robust.tables import ACCEPTED, CLOSURE, PENDING, REJECTED, Court
from robust_backend.solver.jit import Record, entry, fixed, fixed_row, inner, leaf, store, wide
from robust_backend.solver.marginals import add_square, begin, project, seed_carried, unwhiten_row
from robust_backend.solver.residuals import dot
from robust_backend.solver.substitution import current, parent_of
from robust_backend.solver.tables import NONE, State

WINDOW = 64  # the latest closures, among which a new one looks for a partner
NEAR_POSES, NEAR_METRES = 10, 3.0  # along the path, between neighbours in a run
AGREES = 2.0  # log-odds from which one closure counts as agreeing with another


@leaf
def oriented(edge: Record, poses: np.ndarray, segments: np.ndarray) -> tuple[int, int]:
    """An edge's ends in an order that all edges between the same two parts share."""
    source, target = wide(edge.source), wide(edge.target)
    first, second = poses[source].segment, poses[target].segment
    if (segments[first].frame, first, source) < (segments[second].frame, second, target):
        return source, target
    return target, source


@leaf
def _is_near(first: int, second: int, poses: np.ndarray, tracks: np.ndarray) -> bool:
    if poses[first].segment != poses[second].segment:
        return False
    close = abs(tracks[first].travel - tracks[second].travel) <= NEAR_METRES
    return close or abs(tracks[first].depth - tracks[second].depth) <= NEAR_POSES


@leaf
def note_correction(
    edge: Record, verdict: Record, late: int, at_early: Components, at_late: Components
) -> None:
    _, step = parent_of(edge, late)
    store(verdict.correction, group.compose(group.compose(at_early, step), group.inverse(at_late)))


@leaf
def _disparity(verdict: Record, pose: Components, goal: Components, reach: float) -> float:
    """A cheap screen: below 1 if this closure's correction takes `pose` close to `goal`."""
    moved = group.compose(fixed(verdict.correction), pose)
    distance = 0.0
    for k in range(2 if len(pose) == 3 else 3):
        distance += (moved[k] - goal[k]) ** 2
    tolerance = 0.1 * reach + 0.5
    if distance > tolerance**2:
        return 2.0
    _, angle = group.lengths(group.log(group.between(moved, goal)))
    return max(np.sqrt(distance) / tolerance, angle / 0.5)


@inner
def _seed_cycle(state: State, given: Record, edge: Record) -> None:
    """Make the functional `edge`'s error, as it would be if `given` alone placed the two parts."""
    poses, segments, tally = state.poses, state.segments, state.tally[0]
    near_source, near_target = oriented(given, poses, segments)
    source, target = oriented(edge, poses, segments)
    if source != edge.source:
        near_source, near_target, source, target = near_target, near_source, target, source
    _, link = parent_of(given, near_target)
    before = group.between(current(state, source), current(state, near_source))
    after = group.between(current(state, near_target), current(state, target))
    predicted = group.compose(group.compose(before, link), after)
    twist = group.unscrew(group.between(fixed(edge.measurement), predicted))
    here = fixed(poses[target].point)
    to_target = group.between(here, fixed(poses[near_target].point))
    to_source = group.compose(to_target, group.inverse(link))
    onward = group.between(fixed(poses[near_source].point), fixed(poses[source].point))
    begin(tally)
    seed_carried(poses, tally, target, edge, group.between(here, here), 1.0)
    seed_carried(poses, tally, near_target, edge, to_target, -1.0)
    seed_carried(poses, tally, near_source, edge, to_source, 1.0)
    seed_carried(poses, tally, source, edge, group.compose(to_source, onward), -1.0)
    to_noise = to_target if near_target == given.target else to_source
    for k in range(len(twist)):
        row = fixed_row(edge.whitener, k)
        tally.error[k] = dot(row, twist)
        unwhiten_row(tally.rows, k, group.row_times_adjoint(row, to_noise), given)
    add_square(tally.rows, tally)


@inner
def agreement(court: Court, given: int, row: int) -> float:
    """The evidence for one closure if another is true. It holds across unjoined segments too."""
    state, bench, verdicts = court.state, court.bench[0], court.verdicts
    edge, findings = state.edges[row], spare_findings(verdicts, row)
    _seed_cycle(state, state.edges[given], edge)
    project(state)
    reach = reach_of(edge, state.poses, court.tracks, bench)
    if not assess(edge, findings, 0.0, reach, court.noise[CLOSURE], bench, state.tally[0]):
        return -np.inf
    return np.float64(findings.evidence)


@leaf
def _is_candidate(verdict: Record) -> bool:
    return verdict.kind == CLOSURE and not verdict.settled and PENDING <= verdict.status <= REJECTED


@leaf
def _same_parts(
    first: tuple[int, int], second: tuple[int, int], poses: np.ndarray, segments: np.ndarray
) -> bool:
    for end in range(2):
        if segments[poses[first[end]].segment].frame != segments[poses[second[end]].segment].frame:
            return False
    return True


@inner
def find_partner(court: Court, row: int) -> tuple[int, bool]:
    """The recent closure that best matches a new one, and whether they belong to one run.

    An accepted closure just looks for a neighbour that is not rejected.
    """
    state, verdicts, tracks, bench = court.state, court.verdicts, court.tracks, court.bench[0]
    poses, edges, segments, verdict = state.poses, state.edges, state.segments, verdicts[row]
    ends = oriented(edges[row], poses, segments)
    pose = current(state, ends[1])
    note_correction(edges[row], verdict, ends[1], current(state, ends[0]), pose)
    goal = group.compose(fixed(verdict.correction), pose)
    reach = reach_of(edges[row], poses, tracks, bench)
    partner, least = NONE, 0.4
    unlike = REJECTED if verdict.status == ACCEPTED else ACCEPTED
    for place in range(verdict.place - 1, max(verdict.place - WINDOW, 0) - 1, -1):
        name = wide(verdicts[place].docket)
        other = verdicts[name]
        if other.kind != CLOSURE or other.status == unlike:
            continue
        theirs = oriented(edges[name], poses, segments)
        near = _is_near(ends[0], theirs[0], poses, tracks) and _is_near(
            ends[1], theirs[1], poses, tracks
        )
        if verdict.status == ACCEPTED:
            if near:
                return name, True
        elif _is_candidate(other):
            disparity = _disparity(other, pose, goal, reach)
            if near and disparity < 1:
                return name, True
            if disparity < least and _same_parts(ends, theirs, poses, segments):
                partner, least = name, disparity
    return partner, False


@entry
def find_witnesses(court: Court, row: int, depth: int, witnesses: np.ndarray) -> int:
    """List unaccepted closures that agree with one, up to `depth` places from it in the docket.

    Each gets a row of `witnesses`, nearest first: its own row, its evidence, and how many closures
    had been searched by then. Returns how many were found.
    """
    state, verdicts, bench = court.state, court.verdicts, court.bench[0]
    poses, edges, segments = state.poses, state.edges, state.segments
    ends = oriented(edges[row], poses, segments)
    pose = current(state, ends[1])
    goal = group.compose(current(state, ends[0]), parent_of(edges[row], ends[1])[1])
    reach = reach_of(edges[row], poses, court.tracks, bench)
    found, searched, tested = 0, 0, 0
    for turn in range(2, 2 * min(depth, bench.heard) + 2):
        place = verdicts[row].place + (turn // 2 if turn % 2 else -(turn // 2))
        if not 0 <= place < bench.heard:
            continue
        name = wide(verdicts[place].docket)
        if not _is_candidate(verdicts[name]):
            continue
        theirs = oriented(edges[name], poses, segments)
        if not _same_parts(ends, theirs, poses, segments):
            continue
        searched += 1
        note_correction(
            edges[name],
            verdicts[name],
            theirs[1],
            current(state, theirs[0]),
            current(state, theirs[1]),
        )
        if _disparity(verdicts[name], pose, goal, reach) < 1:
            witnesses[found, 0] = name
            witnesses[found, 1] = agreement(court, row, name)
            witnesses[found, 2] = searched
            found += witnesses[found, 1] > AGREES
            tested += 1
            if tested == len(witnesses):
                break
    return found
