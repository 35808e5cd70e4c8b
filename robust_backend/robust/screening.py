"""The first hearing of a new edge, and the reviews that it calls for."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.evidence import odds
from robust_backend.robust.rates import base_rate, run_support
from robust_backend.robust.rulings import rule, weight_for
from robust_backend.robust.support import AGREES, WINDOW, agreement, find_partner
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    DONE,
    EVIDENCE,
    JOIN,
    NO_GATE,
    ODOMETRY,
    PENDING,
    PLACE,
    REVIEW,
    STRAIN,
    UNHEARD,
    Court,
    Reason,
)
from robust_backend.robust.trial import (
    CONVINCING,
    is_comparable,
    learn_from,
    present_error,
    try_edge,
)
from robust_backend.solver.jit import Record, inner, leaf, wide
from robust_backend.solver.residuals import chi_square
from robust_backend.solver.tables import NONE

STREAK = 4  # absolute references refused in a row, after which the map itself is doubted
SURPRISE = 30.0  # innovation chi-square, under the learned noise


@inner
def _seek_support(court: Court, row: int) -> int:
    """Put a new closure in its run, and ask for a review each time the run's support doubles."""
    verdicts, bench, noise = court.verdicts, court.bench[0], court.noise[CLOSURE]
    verdict = verdicts[row]
    partner, near = find_partner(court, row)
    verdict.run_size = 1
    if partner == NONE:
        return DONE
    evidence = np.inf if verdict.status == ACCEPTED else agreement(court, partner, row)
    if near and np.isfinite(evidence):
        findings = verdicts[len(verdicts) - 1]
        findings.peak -= AGREES  # false neighbours, too, agree better than chance
        learn_from(verdict, findings, noise, bench)
        verdict.taught = True  # its miss from the map is its partner's, which has been counted
    if evidence < AGREES:
        return DONE
    if not near:
        return (
            REVIEW
            if evidence > AGREES + np.log(WINDOW) + min(max(-base_rate(noise), 0.0), 3.0)
            else DONE
        )
    verdict.run = verdicts[partner].run
    first = verdicts[verdict.run]
    first.run_size += 1
    noise.followers[int(verdict.status != ACCEPTED)] += 1
    if verdict.status == ACCEPTED:
        return DONE
    support = run_support(wide(first.run_size), noise)
    carried = verdict.reason == Reason.UNPLACED.value or odds(verdict, noise) + support > CONVINCING
    if first.run_size >= 2 * first.reviewed or (carried and first.run_size < WINDOW):
        first.reviewed = min(first.run_size, 0.5 * (first.run_size + 8))
        return REVIEW
    return DONE


@leaf
def _is_surprise(verdict: Record) -> bool:
    """Was a closure accepted with a correction far beyond the drift that was expected?"""
    return verdict.startled and verdict.rank * verdict.sigmas**2 > SURPRISE


@inner
def screen(court: Court, row: int) -> int:
    """The first verdict on an edge."""
    state, verdict, bench = court.state, court.verdicts[row], court.bench[0]
    edge, noise = state.edges[row], court.noise[verdict.kind]
    verdict.arrived = bench.updates
    if verdict.status != UNHEARD:
        return DONE  # an operator got there first
    comparable = is_comparable(edge, verdict, state.poses, state.segments)
    request = DONE
    if not comparable:
        waiting = Reason.UNPLACED.value if verdict.kind <= CLOSURE else Reason.UNALIGNED.value
        rule(court, row, wide(PENDING), waiting, 0.0)
        if verdict.kind == ODOMETRY or (verdict.kind == CLOSURE and bench.gate == NO_GATE):
            return JOIN
    elif bench.gate == NO_GATE or verdict.kind == ODOMETRY:
        verdict.settled = verdict.kind == ODOMETRY
        weight = (
            weight_for(chi_square(edge, present_error(state, edge)), verdict, noise, bench)
            if bench.kernel
            else 1.0
        )
        rule(court, row, wide(ACCEPTED), Reason.TAKEN.value, weight)
    else:
        request = try_edge(court, row)
    if verdict.kind > CLOSURE:
        bench.references += 1
        noise.streak = noise.streak + 1 if comparable and verdict.status != ACCEPTED else 0
        if noise.streak <= 3:  # the rest of a streak repeats one miss
            learn_from(verdict, verdict, noise, bench)
        doubted = noise.streak > 0 and noise.streak % STREAK == 0
        return PLACE if doubted or not comparable or bench.references >= bench.place_at else request
    if verdict.kind == ODOMETRY or (comparable and bench.gate != EVIDENCE):
        return request
    request = max(request, _seek_support(court, row))
    learn_from(verdict, verdict, noise, bench)
    if verdict.status == ACCEPTED and _is_surprise(verdict):
        bench.watch = 3
        return STRAIN
    if verdict.status == ACCEPTED and verdict.run == row and bench.watch > 0:
        bench.watch -= 1
        return STRAIN
    return request
