"""The compiled loop of an update: screen what is new, then audit a few old verdicts.

It decides the common cases, and hands the rare ones to Python by returning a request.
"""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.robust.evidence import odds, reach_of, test
from robust_backend.robust.noise import FAR, teach
from robust_backend.robust.rates import LOOK_ALIKES, base_rate, lesson_prior, run_support
from robust_backend.robust.rulings import rule, weight_for
from robust_backend.robust.support import AGREES, WINDOW, agreement, find_partner
from robust_backend.robust.tables import (
    ACCEPTED,
    CHI_SQUARE,
    CLOSURE,
    DONE,
    EVIDENCE,
    GRAVITY,
    JOIN,
    LEARN,
    LEVELLED,
    LOCATED,
    NO_GATE,
    ODOMETRY,
    PENDING,
    PLACE,
    REJECTED,
    REVIEW,
    SOLVE,
    STRAIN,
    UNHEARD,
    Court,
    Reason,
)
from robust_backend.solver.incremental import LONGEST_TAIL
from robust_backend.solver.jit import Record, entry, fixed, inner, leaf
from robust_backend.solver.residuals import chi_square, residual
from robust_backend.solver.substitution import current
from robust_backend.solver.tables import NONE, POINT, WORLD, State
from robust_backend.solver.tree import set_weight

CONVINCING = 3.0  # log-odds that a closure needs to move the map far at once
REVOKE = -2.0  # log-odds below which an accepted edge is withdrawn
HOPELESS = -12.0  # log-odds below which a rejected edge is tested again only if the map changes
PATIENCE = 30  # updates for which a weak candidate waits to be supported or contradicted
FEW_SAMPLES = 8  # with fewer, the noise is still unknown
MOST_REVERSALS = 4
LONG_STREAK = 16  # absolute references refused in a row, after which the map itself is doubted
SURPRISE = 30.0  # innovation chi-square, under the learned noise
JUMP = 4.0  # sigmas
RECENT = 32  # the latest edges, to which half of the audit's visits go


@leaf
def _is_comparable(edge: Record, verdict: Record, poses: np.ndarray, segments: np.ndarray) -> bool:
    """Does the map say anything yet about what this edge measures?"""
    target = segments[poses[edge.target].segment]
    if edge.source == WORLD:
        return target.references & (LEVELLED if verdict.kind == GRAVITY else LOCATED) != 0
    return segments[poses[edge.source].segment].frame == target.frame


@inner
def _error(state: State, edge: Record) -> Components:
    return residual(
        edge, current(state, np.int64(edge.source)), current(state, np.int64(edge.target))
    )


@leaf
def _rough_error(edge: Record, poses: np.ndarray) -> Components:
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
    distance, angle = group.lengths(_rough_error(edge, state.poses))
    if distance < 0.4 * reach_of(edge, state.poses, court.tracks, bench) + 1 and angle < 1:
        return False
    verdict.distance = distance
    verdict.angle = angle
    verdict.evidence = 2 * HOPELESS
    verdict.epoch = bench.epoch
    return True


@leaf
def _has_waited(verdict: Record, belief: float, bench: Record) -> bool:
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
        return ACCEPTED, np.int64(verdict.reason)
    if verdict.in_burst and (verdict.leverage > 0.5 or verdict.sigmas > 3):
        return REJECTED, Reason.BURST.value  # however vague the map grows meanwhile
    risky = verdict.leverage > FAR or noise.samples < FEW_SAMPLES
    if belief > (CONVINCING if risky and verdict.kind == CLOSURE else 0.0) + verdict.reversals:
        return ACCEPTED, Reason.FITS.value
    waited = _has_waited(verdict, belief, bench)
    if risky and verdict.sigmas < 3:
        belief += run_support(min(run_size, LOOK_ALIKES), noise)
    if waited and belief > verdict.reversals:
        return ACCEPTED, Reason.UNCONTRADICTED.value
    if not waited and risky and verdict.status != REJECTED and belief > -CONVINCING:
        return PENDING, Reason.WEAK.value
    revoked = (
        verdict.reason == Reason.CONTRADICTED.value or verdict.reason == Reason.OUTWEIGHED.value
    )
    return REJECTED, np.int64(verdict.reason) if revoked else Reason.MISFIT.value


@leaf
def _learn_from(verdict: Record, findings: Record, noise: Record, bench: Record) -> None:
    """Each edge teaches the noise model once, whatever its verdict."""
    if bench.learn and not verdict.taught:
        verdict.taught = teach(noise, findings, lesson_prior(findings.leverage > FAR, noise))


@leaf
def _follow_burst(verdict: Record, noise: Record, bench: Record) -> None:
    """A burst begins with a jump away from the map, and lasts until the fixes come most of the way back."""
    miss, jump = fixed(bench.left_out), fixed(noise.jump)
    size = np.hypot(jump[0], jump[1])
    lasts = np.hypot(miss[0], miss[1]) > 0.6 * size > 0
    lasts |= miss[2] * jump[2] > 0.6 * jump[2] ** 2 > size**2
    begins = verdict.sigmas > JUMP and verdict.leverage < 1
    verdict.in_burst = begins or (lasts and noise.streak > 0)
    for k in range(3):
        noise.jump[k] = miss[k] * verdict.in_burst


@inner
def _try(court: Court, row: int) -> int:
    """Test an edge and rule on it. One that moves the map far is solved before the next is tried."""
    verdict, bench = court.verdicts[row], court.bench[0]
    noise, was_accepted = court.noise[verdict.kind], verdict.status == ACCEPTED
    if bench.gate == EVIDENCE and _is_wild(court, row):
        status, reason = REJECTED, Reason.WILD.value
    elif test(court, row):
        edge, run_size = court.state.edges[row], np.int64(court.verdicts[verdict.run].run_size)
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
        _learn_from(verdict, verdict, noise, bench)
    rule(court, row, status, reason, weight)
    moves = verdict.leverage > FAR or verdict.sigmas > 3
    return SOLVE if was_accepted or (status == ACCEPTED and moves) else DONE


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
        _learn_from(verdict, findings, noise, bench)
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
    support = run_support(np.int64(first.run_size), noise)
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
def _screen(court: Court, row: int) -> int:
    """The first verdict on an edge."""
    state, verdict, bench = court.state, court.verdicts[row], court.bench[0]
    edge, noise = state.edges[row], court.noise[verdict.kind]
    verdict.arrived = bench.updates
    if verdict.status != UNHEARD:
        return DONE  # an operator got there first
    comparable = _is_comparable(edge, verdict, state.poses, state.segments)
    request = DONE
    if not comparable:
        waiting = Reason.UNPLACED.value if verdict.kind <= CLOSURE else Reason.UNALIGNED.value
        rule(court, row, np.int64(PENDING), waiting, 0.0)
        if verdict.kind == ODOMETRY or (verdict.kind == CLOSURE and bench.gate == NO_GATE):
            return JOIN
    elif bench.gate == NO_GATE or verdict.kind == ODOMETRY:
        verdict.settled = verdict.kind == ODOMETRY
        weight = (
            weight_for(chi_square(edge, _error(state, edge)), verdict, noise, bench)
            if bench.kernel
            else 1.0
        )
        rule(court, row, np.int64(ACCEPTED), Reason.TAKEN.value, weight)
    else:
        request = _try(court, row)
    if verdict.kind > CLOSURE:
        bench.references += 1
        noise.streak = noise.streak + 1 if comparable and verdict.status != ACCEPTED else 0
        if noise.streak <= 3:  # the rest of a streak repeats one miss
            _learn_from(verdict, verdict, noise, bench)
        doubted = noise.streak > 0 and noise.streak % LONG_STREAK == 0
        return PLACE if doubted or not comparable or bench.references >= bench.place_at else request
    if verdict.kind == ODOMETRY or (comparable and bench.gate != EVIDENCE):
        return request
    request = max(request, _seek_support(court, row))
    _learn_from(verdict, verdict, noise, bench)
    if verdict.status == ACCEPTED and _is_surprise(verdict):
        bench.watch = 3
        return STRAIN
    if verdict.status == ACCEPTED and verdict.run == row and bench.watch > 0:
        bench.watch -= 1
        return STRAIN
    return request


@inner
def _reweight(court: Court, row: int) -> None:
    """Follow the kernel when it asks for a clearly different weight."""
    state, verdict, bench = court.state, court.verdicts[row], court.bench[0]
    edge, noise = state.edges[row], court.noise[min(max(verdict.kind, CLOSURE), GRAVITY)]
    rough = weight_for(chi_square(edge, _rough_error(edge, state.poses)), verdict, noise, bench)
    if abs(rough - edge.weight) <= 0.2 * max(rough, edge.weight):
        return
    weight = weight_for(chi_square(edge, _error(state, edge)), verdict, noise, bench)
    if abs(weight - edge.weight) > 0.2 * max(weight, edge.weight):
        bench.dirty |= abs(weight - edge.weight) > 0.5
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
        overdue = _has_waited(verdict, odds(verdict, noise), bench)
        if overdue or verdict.reason != Reason.WEAK.value:
            return True
    if verdict.reversals > MOST_REVERSALS:
        return False
    distance, angle = group.lengths(_rough_error(edge, poses))
    unmoved = 0.6 * verdict.distance < distance < 1.1 * verdict.distance
    unmoved &= abs(angle - verdict.angle) < 0.05
    if unmoved and verdict.square > 200 * noise.scale and noise.samples >= FEW_SAMPLES:
        return False
    if reopened or (due and odds(verdict, noise) > HOPELESS):
        return True
    turned = angle < min(0.5 * verdict.angle, verdict.angle - 0.05)
    return distance < (1.0 if turned else 0.5) * verdict.distance


@inner
def _visit(court: Court, row: int) -> int:
    """Look at an old verdict cheaply, and test it again if there is cause."""
    state, verdict, bench = court.state, court.verdicts[row], court.bench[0]
    edge, noise = state.edges[row], court.noise[verdict.kind]
    if verdict.settled or not _is_comparable(edge, verdict, state.poses, state.segments):
        return DONE
    known = bench.gate != EVIDENCE or not bench.learn or noise.samples >= FEW_SAMPLES
    if verdict.status == ACCEPTED and bench.kernel and known and not bench.final:
        _reweight(court, row)
    if bench.gate == NO_GATE or (bench.gate == CHI_SQUARE and verdict.status != PENDING):
        return DONE
    return _try(court, row) if _needs_retest(edge, verdict, state.poses, noise, bench) else DONE


@inner
def _audit(court: Court) -> int:
    """Spend the credit on visits: half to the latest edges, half to all of them in turn."""
    bench, verdicts = court.bench[0], court.verdicts
    while bench.credit > 0 and bench.heard > 0:
        bench.credit -= 1
        if bench.credit % 2:
            if bench.recent_cursor >= bench.heard:
                bench.recent_cursor = max(bench.heard - RECENT, 0)
            place = bench.recent_cursor
            bench.recent_cursor += 1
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
        if _visit(court, np.int64(verdicts[place].docket)) != DONE:
            return SOLVE
    return SOLVE if bench.dirty else DONE


@entry
def judge(court: Court, fresh: bool) -> int:
    """Work until there is a request for Python, or nothing left to do. `fresh` begins an update."""
    bench, tally = court.bench[0], court.state.tally[0]
    if fresh:
        # Time passes with each new pose or idle update, however many closures come meanwhile.
        bench.updates += tally.poses > bench.poses_seen or bench.heard == bench.docket_size
        bench.poses_seen = tally.poses
        bench.credit = min(bench.credit, 1000) + 2
    if tally.poses - tally.factored > LONGEST_TAIL:
        return SOLVE
    for kind in range(CLOSURE, GRAVITY + 1):
        if court.noise[kind].novelty >= 1:
            return LEARN
    while bench.heard < bench.docket_size:
        bench.subject = court.verdicts[bench.heard].docket
        bench.heard += 1
        bench.credit += 2
        request = _screen(court, bench.subject)
        if request != DONE:
            return request
        if court.noise[court.verdicts[bench.subject].kind].novelty >= 1:
            return LEARN
    return SOLVE if bench.dirty else _audit(court)


@entry
def revisit(court: Court, rows: np.ndarray, start: int) -> int:
    """Visit edges from `start` on, until one needs a solve. Returns where to go on."""
    for place in range(start, len(rows)):
        if _visit(court, rows[place]) != DONE:
            return place + 1
    return len(rows)


@entry
def relearn(court: Court, rows: np.ndarray) -> None:
    """Teach the noise model from leave-one-out tests of accepted edges."""
    for row in rows:
        verdict = court.verdicts[row]
        if test(court, row):
            teach(court.noise[verdict.kind], verdict, 0.0)
