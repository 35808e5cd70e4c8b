"""The test of one edge against the map without it, and the compiled loops that apply it.

Its log-odds are the change in the score that accepting the edge would make, to first order.
"""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust import cholesky
from robust_backend.robust.kernels import PARETO, kernel_weight, pareto_cost, solver_weight
from robust_backend.robust.store.checks import part_of
from robust_backend.robust.store.insertion import is_rounding
from robust_backend.robust.store.tables import (
    ACCEPTED,
    ALONE,
    BESIDE_ACCEPTED,
    BESIDE_EXCLUDED,
    CHI_SQUARE,
    CLOSURE,
    EVIDENCE,
    GRAVITY,
    LEVELLED,
    LOCATED,
    NO_GATE,
    ODOMETRY,
    PENDING,
    REJECTED,
    UNTESTED,
    Reason,
    Tables,
)
from robust_backend.robust.store.verdicts import (
    count_update,
    ever_judged,
    inflate,
    next_in_queue,
    set_findings,
    set_verdict,
)
from robust_backend.solver.incremental import LONGEST_TAIL
from robust_backend.solver.jit import Record, entry, fixed, fixed_row, inner, leaf, shared, wide
from robust_backend.solver.marginals import probe
from robust_backend.solver.residuals import chi_square, dot, residual
from robust_backend.solver.substitution import current
from robust_backend.solver.tables import NONE, RELATIVE, WORLD

DONE, SOLVE, PLACE, REVIEW = range(4)  # what `judge` asks of its caller
HOPELESS = 8.0  # times the expected miss, beyond which an edge is not worth testing again
DRIFTED = 1.5  # log of an innovation's variance over the edge's own, from which it moves the map
INDEPENDENT = 0.25  # the share of new error from which a reference counts in full
MEMORY = 0.3  # the weight of earlier references in that share
LASTING = 30.0  # references: so many count as one, at the least

for _function in (kernel_weight, solver_weight, pareto_cost):
    shared(_function)


@leaf
def _is_testable(edge: Record, verdict: Record, poses: np.ndarray, segments: np.ndarray) -> bool:
    """Does the map say anything yet about what this edge measures?"""
    target = segments[poses[edge.target].segment]
    if edge.source == WORLD:
        return target.references & (LEVELLED if verdict.kind == GRAVITY else LOCATED) != 0
    return segments[poses[edge.source].segment].frame == target.frame


@leaf
def _innovation(
    verdict: Record, weight: float, workspace: Record, totals: Record, scratch: Record
) -> tuple[float, float, float]:
    """For the probed edge at a weight: its innovation's chi-square and log determinant, and the
    chi-square that it would keep if accepted."""
    dof = len(workspace.error)
    for row in range(dof):
        counts = verdict.measured[row] and totals.axes[row]
        scratch.vector[row] = workspace.error[row] * counts
        for column in range(row + 1):
            both = counts and verdict.measured[column] and totals.axes[column]
            scratch.factor[row, column] = (row == column) + weight * both * workspace.product[
                row, column
            ]
    log_determinant = cholesky.factorise(scratch.factor)
    chi2 = cholesky.whiten(scratch.factor, scratch.vector)
    return chi2, log_determinant, cholesky.solve_transposed(scratch.factor, scratch.vector)


@leaf
def _miss(edge: Record, verdict: Record, error: tuple[float, ...]) -> tuple[float, float]:
    """An error's distance and angle, on the axes that the edge measures."""
    distance, angle = 0.0, 0.0
    for k in range(len(error)):
        turning = part_of(k, len(error))
        distance += (1 - turning) * verdict.measured[k] * error[k] ** 2
        angle += turning * verdict.measured[k] * error[k] ** 2
    return np.sqrt(distance), np.sqrt(angle)


@inner
def _present_error(tables: Tables, edge: Record) -> tuple[float, ...]:
    source, target = wide(edge.source), wide(edge.target)
    return residual(edge, current(tables.state, source), current(tables.state, target))


@inner
def _test(tables: Tables, row: int, prior_log_odds: float) -> tuple[float, bool]:
    """Record the findings on an edge that is not in the map.

    Returns the chi-square that it would keep if accepted, and whether it would move the map.
    """
    state, totals, scratch = tables.state, tables.totals[0], tables.scratch[0]
    edge, verdict, workspace = state.edges[row], tables.verdicts[row], state.workspace[0]
    probe(state, row)
    limit, dof = tables.model[0].gate_limits[verdict.rank], len(workspace.error)
    weight = 1.0
    chi2, log_determinant, kept = _innovation(verdict, weight, workspace, totals, scratch)
    weighted, moves = chi2, log_determinant > DRIFTED * verdict.rank
    for _ in range(5):
        if kernel_weight(PARETO, kept / limit) > 0.95 * weight:
            break
        weight = kernel_weight(PARETO, kept / limit)
        weighted, log_determinant, kept = _innovation(verdict, weight, workspace, totals, scratch)
    cost = weight * (weighted - kept) + limit * pareto_cost(kept / limit)
    log_odds = prior_log_odds - 0.5 * (cost + log_determinant)
    distance, angle = 0.0, 0.0
    for k in range(dof):
        if verdict.measured[k] and totals.axes[k]:
            log_odds += 0.5 * np.log1p((edge.whitener[k, k] * verdict.widths[k]) ** 2 / (2 * np.pi))
            variance = (1 + abs(workspace.product[k, k])) / edge.whitener[k, k] ** 2
            distance += (1 - part_of(k, dof)) * variance
            angle += part_of(k, dof) * variance
    miss = _miss(edge, verdict, _present_error(tables, edge))
    length, _ = group.lengths(group.log(fixed(edge.measurement)))
    exact = edge.source != WORLD and is_rounding(miss[0], miss[1], length + totals.mean_step)
    log_odds = np.inf if exact else log_odds if np.isfinite(log_odds) else -np.inf
    set_findings(verdict, miss, (np.sqrt(distance), np.sqrt(angle)), chi2, log_odds, exact)
    return kept, moves and edge.form == RELATIVE


@inner
def _discount_lasting_error(tables: Tables, row: int, earlier: int) -> None:
    """A reference that repeats the error of the one before it adds little, however many come."""
    edge, verdict = tables.state.edges[row], tables.verdicts[row]
    other = tables.state.edges[earlier]
    error, before = _present_error(tables, edge), _present_error(tables, other)
    now, then = chi_square(edge, error), chi_square(edge, before)
    change = 0.0
    for k in range(len(error)):
        whitener = fixed_row(edge.whitener, k)
        change += (dot(whitener, error) - dot(whitener, before)) ** 2
    # The Durbin-Watson ratio, with an error beyond the stated size counted as that size.
    novelty = min(change / (2 * min(max(now, then), verdict.rank) + 1e-300), 1.0)
    novelty += MEMORY * (tables.verdicts[earlier].novelty - novelty)
    share = min(max(novelty / INDEPENDENT, 1 / LASTING), 1.0)
    inflate(edge, verdict, novelty, share**-0.5)


@inner
def _accept(tables: Tables, row: int, reason: int, chi2: float) -> None:
    model, verdict = tables.model[0], tables.verdicts[row]
    weight = solver_weight(model.kernel, chi2 / model.kernel_limits[verdict.rank])
    set_verdict(tables, row, wide(ACCEPTED), reason, 1.0 if verdict.kind == ODOMETRY else weight)


@inner
def _accept_exact(tables: Tables, row: int, closes_loop: bool) -> None:
    """No sensor agrees with the map to rounding. Unless the edge closes a loop, it is a copy."""
    if closes_loop:
        set_verdict(tables, row, wide(ACCEPTED), Reason.EXACT.value, 1.0)
    else:
        set_verdict(tables, row, wide(ACCEPTED), Reason.COPY.value, 0.0)


@leaf
def _is_deferring(totals: Record) -> bool:
    """An edge is then tested against a map that lacks the last few. An exclusion ends that."""
    return totals.defers and totals.exclusions == 0


@inner
def _screen(tables: Tables, row: int) -> int:
    """The first verdict on an edge."""
    state, model, verdict = tables.state, tables.model[0], tables.verdicts[row]
    edge = state.edges[row]
    if not _is_testable(edge, verdict, state.poses, state.segments):
        waiting = Reason.UNPLACED.value if verdict.kind <= CLOSURE else Reason.UNALIGNED.value
        set_verdict(tables, row, wide(PENDING), waiting, 0.0)
        return PLACE
    if model.gate == NO_GATE or verdict.kind == ODOMETRY:
        chi2 = chi_square(edge, _present_error(tables, edge)) if model.kernel else 0.0
        _accept(tables, row, Reason.TAKEN.value, chi2)
        return DONE
    if verdict.copy and model.gate == EVIDENCE:
        _accept_exact(tables, row, False)
        return DONE
    if verdict.confirmed and model.gate == EVIDENCE:
        error = _present_error(tables, edge)
        set_findings(verdict, _miss(edge, verdict, error), (0.0, 0.0), 0.0, np.inf, False)
        _accept(tables, row, Reason.CONFIRMED.value, 0.0)
        return DONE
    context, nearest = ALONE, verdict.neighbours[0]
    if nearest != NONE:
        context = (
            BESIDE_ACCEPTED if tables.verdicts[nearest].status == ACCEPTED else BESIDE_EXCLUDED
        )
    kept, moves = _test(tables, row, model.log_odds[verdict.kind, context])
    classic = model.gate == CHI_SQUARE
    if verdict.kind > CLOSURE and nearest != NONE and not classic:
        _discount_lasting_error(tables, row, wide(nearest))
        kept /= verdict.inflation**2
    if verdict.exact and not classic:
        _accept_exact(tables, row, moves)
        return SOLVE if moves else DONE
    if verdict.chi2 <= model.gate_limits[verdict.rank] if classic else verdict.log_odds > 0:
        _accept(tables, row, Reason.WITHIN_GATE.value if classic else Reason.FITS.value, kept)
        waits = context == BESIDE_ACCEPTED and _is_deferring(tables.totals[0])
        return SOLVE if moves and not waits else DONE
    reason = Reason.OUTSIDE_GATE.value if classic else Reason.MISFIT.value
    set_verdict(tables, row, wide(REJECTED), reason, 0.0)
    return DONE


@shared
def clock(totals: Record, poses: int) -> int:
    """What earns work for reviews: a pose, an update with no edge to judge, or 16 edges."""
    return totals["updates"] + poses + totals["retired"] + ever_judged(totals) // 16


@entry
def judge(tables: Tables, fresh: bool) -> int:
    """Screen new edges until there is a request, or nothing to do. `fresh` begins an update."""
    totals, workspace = tables.totals[0], tables.state.workspace[0]
    if fresh and totals.judged == totals.queued:
        count_update(totals)
    if workspace.poses - workspace.factored > LONGEST_TAIL:
        return SOLVE
    while totals.judged < totals.queued:
        row = wide(next_in_queue(tables.verdicts, totals))
        if tables.verdicts[row].status == UNTESTED:  # else an operator got there first
            request = _screen(tables, row)
            if request != DONE:
                return request
            if ever_judged(totals) >= totals.review_judged:
                return REVIEW
    excluded = totals.exclusions > 0 and clock(totals, workspace.poses) >= totals.review_clock
    if excluded or ever_judged(totals) >= totals.review_judged:
        return REVIEW
    return SOLVE if totals.dirty and not _is_deferring(totals) else DONE


@entry
def retest(
    tables: Tables,
    rows: np.ndarray,
    prior_log_odds: np.ndarray,
    may_move: np.ndarray,
    least: float,
    start: int,
) -> int:
    """Test excluded edges in turn from `start`, and accept those whose log-odds exceed `least`.

    Stops after one that moves the map, and returns where to go on.
    """
    state, verdicts = tables.state, tables.verdicts
    for place in range(start, len(rows)):
        row = rows[place]
        edge, verdict = state.edges[row], verdicts[row]
        if not _is_testable(edge, verdict, state.poses, state.segments):
            continue
        distance, angle = miss = _miss(edge, verdict, _present_error(tables, edge))
        expected = np.float64(verdict.expected[0]), np.float64(verdict.expected[1])
        if verdict.status == REJECTED and (
            distance > HOPELESS * expected[0] or angle > HOPELESS * expected[1]
        ):
            chi2, log_odds = np.float64(verdict.chi2), np.float64(verdict.log_odds)
            set_findings(verdict, miss, expected, chi2, min(log_odds, 0.0), False)
            continue
        kept, moves = _test(tables, row, prior_log_odds[place])
        if moves and not may_move[place]:
            chi2, log_odds = np.float64(verdict.chi2), np.float64(verdict.log_odds)
            expected = np.float64(verdict.expected[0]), np.float64(verdict.expected[1])
            set_findings(verdict, miss, expected, chi2, min(log_odds, 0.0), False)
        if verdict.exact and least < np.inf:
            _accept_exact(tables, row, moves)
        elif verdict.log_odds > least:
            _accept(tables, row, Reason.FITS.value, kept)
            if moves:
                return place + 1
        elif verdict.status == PENDING:
            set_verdict(tables, row, wide(REJECTED), Reason.MISFIT.value, 0.0)
    return len(rows)
