"""The score of an explanation: log p(measurements | explanation) + log P(explanation).

The poses are integrated out by Laplace's method, which leaves the cost at the optimum and half the
log determinant of the information. Terms that are the same for all explanations are left out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robust_backend.robust import bias, frames, kernels, labels, noise, revisits, slips
from robust_backend.robust.methods import robust_rows
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, Reason


class Score(NamedTuple):
    """Each term is in nats."""

    accepted: float  # the log-likelihood of the odometry and the accepted edges
    excluded: float  # that of the others, given that they are false
    labels: float  # the rest are log priors
    noise: float
    slips: float
    bias: float
    frames: float
    revisits: float

    @property
    def total(self) -> float:
        total = float(sum(self))
        return total if math.isfinite(total) else -np.inf


def score(store: Store, poses: np.ndarray, chi2: np.ndarray) -> Score:
    """Of the present explanation, which must be factorised at this optimum."""
    return Score(
        _log_evidence(store, chi2),
        labels.excluded_log_likelihood(store),
        labels.log_prior(store),
        noise.log_prior(store),
        slips.log_prior(store),
        bias.log_prior(store),
        frames.log_prior(store),
        revisits.log_prior(store, poses),
    )


def _log_evidence(store: Store, chi2: np.ndarray) -> float:
    solver, verdicts, costs = store.solver, store.verdicts, chi2.copy()
    tailed = robust_rows(store)
    limits = store.model["gate_limits"][verdicts["rank"][tailed]]
    costs[tailed] = limits * kernels.pareto_cost(costs[tailed] / limits)
    used = (verdicts["status"] == ACCEPTED) & (verdicts["reason"] != Reason.COPY)
    counted = store.counted_axes(slice(None)) & used[:, None]
    sharpness = np.diagonal(solver.edges["whitener"], axis1=1, axis2=2)[counted]
    normalisers = np.log(sharpness / labels.ROOT_2PI).sum()
    log_determinant = solver.log_determinant()[store.totals["axes"]].sum()
    return normalisers - 0.5 * (costs[used].sum() + log_determinant)
