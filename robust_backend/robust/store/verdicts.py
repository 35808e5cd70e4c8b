"""The compiled writes to an edge's verdict and findings."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.store.tables import ACCEPTED, Reason, Tables
from robust_backend.solver.jit import Record, entry, inner, leaf, shared, store
from robust_backend.solver.tree import set_weight


@inner
def set_verdict(tables: Tables, row: int, status: int, reason: int, weight: float) -> None:
    """Give an edge its status, and its weight in the solver."""
    verdict, totals = tables.verdicts[row], tables.totals[0]
    totals.statuses[verdict.kind, verdict.status] -= 1
    totals.statuses[verdict.kind, status] += 1
    totals.first_changed = min(totals.first_changed, row)
    totals.exclusions += status != ACCEPTED
    verdict.status = status
    verdict.reason = reason
    verdict.fixed |= Reason.CONFIRMED.value <= reason <= Reason.EXACT.value
    if weight != tables.state.edges[row].weight:
        set_weight(tables.state, row, weight)
        totals.dirty = True


@entry
def set_verdicts(tables: Tables, rows: np.ndarray, status: int, reason: int) -> None:
    for row in rows:
        set_verdict(tables, row, status, reason, 1.0 if status == ACCEPTED else 0.0)


@leaf
def set_findings(
    verdict: Record,
    miss: tuple[float, float],
    expected: tuple[float, float],
    chi2: float,
    log_odds: float,
    exact: bool,
) -> None:
    store(verdict.miss, miss)
    store(verdict.expected, expected)
    verdict.chi2 = chi2
    verdict.log_odds = log_odds
    verdict.exact = exact


@leaf
def inflate(edge: Record, verdict: Record, novelty: float, inflation: float) -> None:
    """Widen the sigmas of an edge that is about to be linearised."""
    ratio = inflation / verdict.inflation
    verdict.novelty = novelty
    verdict.inflation = inflation
    store(verdict.scale, (verdict.scale[0] * ratio, verdict.scale[1] * ratio))
    for row in range(len(edge.error)):
        for column in range(len(edge.error) if verdict.measured[row] else 0):
            edge.whitener[row, column] /= ratio


@leaf
def next_in_queue(verdicts: np.ndarray, totals: Record) -> int:
    totals.judged += 1
    return verdicts[totals.judged - 1].queue


@leaf
def count_update(totals: Record) -> None:
    totals.updates += 1


@shared
def ever_judged(totals: Record) -> int:
    """The edges that have been through the gate, with those of retired poses."""
    return totals["judged"] + totals["folded"]
