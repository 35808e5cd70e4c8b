"""Going back over old verdicts and weights, a few in each update."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.evidence import odds
from robust_backend.robust.noise import FAR
from robust_backend.robust.rulings import weight_for
from robust_backend.robust.tables import (
    ACCEPTED,
    CHI_SQUARE,
    CLOSURE,
    DONE,
    EVIDENCE,
    GRAVITY,
    NO_GATE,
    ODOMETRY,
    PENDING,
    SOLVE,
    Court,
    Reason,
)
from robust_backend.robust.trial import (
    FEW_SAMPLES,
    HOPELESS,
    has_waited,
    is_comparable,
    present_error,
    rough_error,
    try_edge,
)
from robust_backend.solver.jit import Record, inner, leaf, wide
from robust_backend.solver.residuals import chi_square, linear_square
from robust_backend.solver.tree import set_weight

MOST_REVERSALS = 4
# An old edge may lie deep in the tree. Work beyond the first figure is paid off at the second.
FREE_CLIQUES, CLIQUES_PER_VISIT = 100, 4
RECENT = 32  # the latest edges, to which half of the audit's visits go


@inner
def _reweight(court: Court, row: int) -> None:
    """Follow the kernel when it asks for a clearly different weight."""
    state, verdict, bench = court.state, court.verdicts[row], court.bench[0]
    edge, noise = state.edges[row], court.noise[min(max(verdict.kind, CLOSURE), GRAVITY)]
    # An edge in the system is weighed as linearised there: for a sharp one, the rest is no fault.
    linear = edge.applied > 0 and not edge.stale
    poses = state.poses
    chi2 = linear_square(edge, poses) if linear else chi_square(edge, rough_error(edge, poses))
    rough = weight_for(chi2, verdict, noise, bench)
    if abs(rough - edge.weight) <= 0.2 * max(rough, edge.weight):
        return
    chi2 = chi_square(edge, present_error(state, edge))
    weight = weight_for(linear_square(edge, poses) if linear else chi2, verdict, noise, bench)
    if abs(weight - edge.weight) > 0.2 * max(weight, edge.weight):
        bench.dirty |= abs(weight - edge.weight) > 0.5 or weight * edge.weight == 0
        bench.first_changed = min(bench.first_changed, row)
        set_weight(state, row, weight)
        if weight < 0.5:
            verdict.due = 0


@leaf
def _needs_retest(
    edge: Record, verdict: Record, poses: np.ndarray, noise: Record, bench: Record
) -> bool:
    due = bench.docket_size >= verdict.due
    reopened = verdict.epoch != bench.epoch
    if verdict.status == ACCEPTED:
        doubtful = verdict.leverage > FAR / 2 or verdict.sigmas > 2 or edge.weight < 0.5
        return (due or reopened) and (doubtful or verdict.place < 4 * FEW_SAMPLES)
    if verdict.status == PENDING:
        overdue = has_waited(verdict, odds(verdict, noise), bench)
        if overdue or verdict.reason != Reason.WEAK.value:
            return True
    if verdict.reversals > MOST_REVERSALS:
        return False
    distance, angle = group.lengths(rough_error(edge, poses))
    unmoved = 0.6 * verdict.distance < distance < 1.1 * verdict.distance
    unmoved &= abs(angle - verdict.angle) < 0.05
    if unmoved and verdict.square > 200 * noise.scale and noise.samples >= FEW_SAMPLES:
        return False
    if reopened or (due and odds(verdict, noise) > HOPELESS):
        return True
    turned = angle < min(0.5 * verdict.angle, verdict.angle - 0.05)
    return distance < (1.0 if turned else 0.5) * verdict.distance


@inner
def visit(court: Court, row: int) -> int:
    """Look at an old verdict cheaply, and test it again if there is cause."""
    state, verdict, bench = court.state, court.verdicts[row], court.bench[0]
    edge, noise = state.edges[row], court.noise[verdict.kind]
    if verdict.settled or not is_comparable(edge, verdict, state.poses, state.segments):
        return DONE
    known = bench.gate != EVIDENCE or not bench.learn or noise.samples >= FEW_SAMPLES
    if verdict.status == ACCEPTED and bench.kernel and known and not bench.final:
        _reweight(court, row)
    if bench.gate == NO_GATE or (bench.gate == CHI_SQUARE and verdict.status != PENDING):
        return DONE
    return try_edge(court, row) if _needs_retest(edge, verdict, state.poses, noise, bench) else DONE


@inner
def audit(court: Court) -> int:
    """Spend the credit on visits: half to the latest edges, half to all of them in turn."""
    bench, verdicts = court.bench[0], court.verdicts
    while bench.credit > 0 and bench.heard > 0:
        bench.credit -= 1
        if bench.credit % 2:
            if bench.recent_cursor >= bench.heard:
                bench.recent_cursor = max(bench.heard - RECENT, 0)
            place = bench.recent_cursor
            bench.recent_cursor += 1
        elif bench.debt > 0:
            bench.debt -= CLIQUES_PER_VISIT
            continue
        else:
            place = bench.global_cursor % bench.heard
            bench.global_cursor = place + 1
        if bench.robust_odometry:
            bench.odometry_cursor = (bench.odometry_cursor + 1) % court.state.tally[0].edges
            odometry = verdicts[bench.odometry_cursor]
            if (
                odometry.kind == ODOMETRY
                and odometry.status == ACCEPTED
                and odometry.reason != Reason.SLIPPED.value
            ):
                _reweight(court, bench.odometry_cursor)
        before = court.state.tally[0].climbed
        request = visit(court, wide(verdicts[place].docket))
        if bench.credit % 2 == 0:
            bench.debt += max(court.state.tally[0].climbed - before - FREE_CLIQUES, 0)
        if request != DONE:
            return SOLVE
    return SOLVE if bench.dirty else DONE
