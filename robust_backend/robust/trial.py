"""Trying one edge: testing it against the map, and deciding its status."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.robust.evidence import odds, reach_of, test
from robust_backend.robust.noise import FAR, teach
from robust_backend.robust.rates import LOOK_ALIKES, base_rate, lesson_prior, run_support
from robust_backend.robust.rulings import rule, weight_for
from robust_backend.robust.tables import (
    ACCEPTED,
    CHI_SQUARE,
    CLOSURE,
    DONE,
    EVIDENCE,
    GRAVITY,
    LEVELLED,
    LOCATED,
    PENDING,
    REJECTED,
    SOLVE,
    UNHEARD,
    Court,
    Reason,
)
from robust_backend.solver.jit import Record, fixed, inner, leaf, wide
from robust_backend.solver.residuals import residual
from robust_backend.solver.substitution import current
from robust_backend.solver.tables import POINT, WORLD, State

CONVINCING = 3.0  # log-odds that a closure needs to move the map far at once
REVOKE = -2.0  # log-odds below which an accepted edge is withdrawn
HOPELESS = -12.0  # log-odds below which a rejected edge is tested again only if the map changes
PATIENCE = 30  # updates for which a weak candidate waits to be supported or contradicted
FEW_SAMPLES = 8  # with fewer, the noise is still unknown
JUMP = 4.0  # sigmas


@leaf
def is_comparable(edge: Record, verdict: Record, poses: np.ndarray, segments: np.ndarray) -> bool:
    """Does the map say anything yet about what this edge measures?"""
    target = segments[poses[edge.target].segment]
    if edge.source == WORLD:
        return target.references & (LEVELLED if verdict.kind == GRAVITY else LOCATED) != 0
    return segments[poses[edge.source].segment].frame == target.frame


@inner
def present_error(state: State, edge: Record) -> Components:
    return residual(edge, current(state, wide(edge.source)), current(state, wide(edge.target)))


@leaf
def rough_error(edge: Record, poses: np.ndarray) -> Components:
    """The error as of the last sweep, which costs no solving."""
    source, target = poses[edge.source], poses[edge.target]
    at_source = group.retract(fixed(source.point), fixed(source.swept))
    return residual(edge, at_source, group.retract(fixed(target.point), fixed(target.swept)))


@inner
def _is_wild(court: Court, row: int) -> bool:
    """Among mostly false closures, one that misses by much of the map is not worth a marginal."""
    state, bench, verdict = court.state, court.bench[0], court.verdicts[row]
    noise, edge = court.noise[CLOSURE], state.edges[row]
    if (
        verdict.kind != CLOSURE
        or verdict.status == ACCEPTED
        or verdict.status == PENDING
        or court.verdicts[verdict.run].run_size > 2
        or noise.samples < FEW_SAMPLES
        or base_rate(noise) > -1
    ):
        return False
    distance, angle = group.lengths(rough_error(edge, state.poses))
    if distance < 0.4 * reach_of(edge, state.poses, court.tracks, bench) + 1 and angle < 1:
        return False
    verdict.distance = distance
    verdict.angle = angle
    verdict.evidence = 2 * HOPELESS
    verdict.epoch = bench.epoch
    return True


@leaf
def has_waited(verdict: Record, belief: float, bench: Record) -> bool:
    """The likelier a weak candidate is, the less it waits."""
    return (
        bench.final or (bench.updates - verdict.arrived) * (1 + max(belief, 0.0) ** 2) >= PATIENCE
    )


@leaf
def _decide(
    verdict: Record, run_size: int, muted: bool, noise: Record, bench: Record
) -> tuple[int, int]:
    """The status and reason that an edge's findings call for."""
    if bench.gate == CHI_SQUARE:
        if verdict.square * verdict.rank <= bench.gate_limits[verdict.rank]:
            return ACCEPTED, Reason.WITHIN_GATE.value
        return REJECTED, Reason.OUTSIDE_GATE.value
    belief = odds(verdict, noise)
    if verdict.status == ACCEPTED:
        if muted or belief + verdict.support + run_support(min(run_size, 2), noise) < REVOKE:
            return REJECTED, Reason.CONTRADICTED.value
        return ACCEPTED, wide(verdict.reason)
    if verdict.in_burst and (verdict.leverage > 0.5 or verdict.sigmas > 3):
        return REJECTED, Reason.BURST.value  # however vague the map grows meanwhile
    risky = verdict.leverage > FAR or noise.samples < FEW_SAMPLES
    if belief > (CONVINCING if risky and verdict.kind == CLOSURE else 0.0) + verdict.reversals:
        return ACCEPTED, Reason.FITS.value
    waited = has_waited(verdict, belief, bench)
    if risky and verdict.sigmas < 3:
        belief += run_support(min(run_size, LOOK_ALIKES), noise)
    if waited and belief > verdict.reversals:
        return ACCEPTED, Reason.UNCONTRADICTED.value
    if not waited and risky and verdict.status != REJECTED and belief > -CONVINCING:
        return PENDING, Reason.WEAK.value
    revoked = (
        verdict.reason == Reason.CONTRADICTED.value or verdict.reason == Reason.OUTWEIGHED.value
    )
    return REJECTED, wide(verdict.reason) if revoked else Reason.MISFIT.value


@leaf
def learn_from(verdict: Record, findings: Record, noise: Record, bench: Record) -> None:
    """Each edge teaches the noise model once, whatever its verdict."""
    if bench.learn and not verdict.taught:
        verdict.taught = teach(noise, findings, lesson_prior(findings.leverage > FAR, noise))


@leaf
def _follow_burst(verdict: Record, noise: Record, bench: Record) -> None:
    """A burst begins with a jump away from the map, and lasts until the fixes come back."""
    miss, jump = fixed(bench.left_out), fixed(noise.jump)
    size = np.hypot(jump[0], jump[1])
    lasts = np.hypot(miss[0], miss[1]) > 0.6 * size > 0
    lasts |= miss[2] * jump[2] > 0.6 * jump[2] ** 2 > size**2
    begins = verdict.sigmas > JUMP and verdict.leverage < 1
    verdict.in_burst = begins or (lasts and noise.streak > 0)
    if size > 0 and noise.streak > 0 and not verdict.in_burst:
        verdict.evidence += CONVINCING + 1  # coming back is a sign of truth, whatever the drift
    for k in range(3):
        noise.jump[k] = miss[k] * verdict.in_burst


@inner
def try_edge(court: Court, row: int) -> int:
    """Test an edge and rule on it. One that moves the map is solved before the next is tried."""
    verdict, bench = court.verdicts[row], court.bench[0]
    noise, was_accepted = court.noise[verdict.kind], verdict.status == ACCEPTED
    if bench.gate == EVIDENCE and _is_wild(court, row):
        status, reason = REJECTED, Reason.WILD.value
    elif test(court, row):
        edge, run_size = court.state.edges[row], wide(court.verdicts[verdict.run].run_size)
        if verdict.status == UNHEARD and edge.form == POINT:
            _follow_burst(verdict, noise, bench)
        status, reason = _decide(verdict, run_size, edge.weight == 0, noise, bench)
    elif was_accepted:
        return DONE
    else:
        status, reason = REJECTED, Reason.MISFIT.value
    if was_accepted and status == ACCEPTED:
        return DONE
    weight = 0.0
    if status == ACCEPTED:
        known = noise.samples >= FEW_SAMPLES or not bench.learn
        weight = weight_for(bench.strain, verdict, noise, bench) if known else 1.0
        if weight == 0 and bench.gate == EVIDENCE:
            status, reason = REJECTED, Reason.MUTED.value
        verdict.support = 0.0
        learn_from(verdict, verdict, noise, bench)
    rule(court, row, status, reason, weight)
    moves = verdict.leverage > FAR or verdict.sigmas > 3
    return SOLVE if was_accepted or (status == ACCEPTED and moves) else DONE
