"""Changing a verdict, with all that follows from it."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.kernels import kernel_weight, solver_weight
from robust_backend.robust.noise import FAR
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    EVIDENCE,
    ODOMETRY,
    PENDING,
    REJECTED,
    Court,
)
from robust_backend.solver.jit import Record, entry, inner, leaf, shared
from robust_backend.solver.tree import set_weight

RESCAN = 400  # the latest edges, which are looked at again when the map has moved far
WEAKEST_ODOMETRY = 1e-8  # a weight that still keeps the chain in one piece

shared(kernel_weight)
shared(solver_weight)


@leaf
def weight_for(chi2: float, verdict: Record, noise: Record, bench: Record) -> float:
    """The kernel's weight for an accepted edge."""
    weight = solver_weight(bench.kernel, chi2 / (noise.scale * bench.kernel_limits[verdict.rank]))
    if verdict.kind == ODOMETRY:
        return max(weight, WEAKEST_ODOMETRY) if bench.robust_odometry else 1.0
    return 1.0 if verdict.settled else weight


@shared
def rescan(bench: Record) -> None:
    bench.recent_cursor = max(bench.heard - RESCAN, 0)
    bench.credit = max(bench.credit, 2 * min(bench.heard, RESCAN))


@inner
def rule(court: Court, row: int, status: int, reason: int, weight: float) -> None:
    """Give an edge its status and weight. If that moves the map, reopen other verdicts."""
    verdict, bench = court.verdicts[row], court.bench[0]
    noise, was_accepted = court.noise[verdict.kind], verdict.status == ACCEPTED
    noise.statuses[verdict.status] -= 1
    noise.statuses[status] += 1
    # An edge that was refused for want of evidence says little about how many are false.
    refused = PENDING <= status <= REJECTED
    noise.refused -= verdict.refusal
    verdict.refusal = min(max(0.4 - 0.15 * verdict.evidence, 0.1), 1.0) if refused else 0
    noise.refused += verdict.refusal
    verdict.status = status
    verdict.reason = reason
    bench.first_changed = min(bench.first_changed, row)
    held = court.state.edges[row].weight > 0.1
    if weight != court.state.edges[row].weight:
        set_weight(court.state, row, weight)
        bench.dirty = True
    if was_accepted == (status == ACCEPTED) or bench.gate != EVIDENCE:
        return
    if verdict.run != row:
        noise.followers[int(was_accepted)] += 1
        noise.followers[1 - int(was_accepted)] -= 1
    if was_accepted:
        verdict.reversals = min(verdict.reversals + 1, 255)
    else:
        verdict.entry_leverage = verdict.leverage
        verdict.entry_square = verdict.square
        verdict.startled = verdict.angle > 0.1 or verdict.distance > 2
    if verdict.entry_leverage > FAR:
        noise.far_accepts += -1 if was_accepted else 1
    far = max(verdict.leverage, verdict.entry_leverage) > FAR
    if far and held:
        bench.epoch += 1
    moved = verdict.kind == CLOSURE and (verdict.distance > 0.5 or verdict.angle > 0.05)
    if far and (held if was_accepted else moved):
        rescan(bench)


@entry
def rule_all(court: Court, rows: np.ndarray, status: int, reason: int, weight: float) -> None:
    for row in rows:
        rule(court, row, status, reason, weight)
