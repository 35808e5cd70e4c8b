"""Learning how large the innovations of true edges really are.

An innovation is modelled as Gaussian with its predicted covariance times a factor, and the factor
as drawn from a histogram. That covers mis-stated sigmas and heavy tails at once. Long drift is
often worse than short, so each class of leverage has its own histogram, and borrows from the rest.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.tables import BINS, CLASSES, UNIT_BIN
from robust_backend.solver.jit import Record, leaf

FACTORS = np.exp(np.arange(BINS) - float(UNIT_BIN))
_DISTANCE = np.abs(np.arange(BINS) - UNIT_BIN)
# Before any data: the stated sigmas are about right, or else off by anything up to a thousandfold.
BROAD = 0.25 * np.exp(-1.5 * _DISTANCE) + 0.085 * np.exp(-_DISTANCE / 3.5)
STATED = 0.78 * np.exp(-2.0 * _DISTANCE)  # with learning off: as stated, with heavy tails
EXACT = 1e-14  # a smaller square comes from exact data, and says nothing about noise


@leaf
def leverage_class(leverage: float) -> int:
    """0 for an edge that the map already predicts well, up to 3 for one that ends a long drift."""
    return int(leverage > 1.2) + int(leverage > 2.5) + int(leverage > 4.5)


@leaf
def _bin(square: float) -> int:
    return min(max(int(np.log(square) + UNIT_BIN + 0.5), 0), BINS - 1)


@leaf
def _spread(values: np.ndarray, upward: float, downward: float) -> None:
    """Smooth a histogram in place, with tails that fall by these ratios for each bin."""
    for k in range(1, BINS):
        values[k] += upward * values[k - 1]
    for k in range(BINS - 2, -1, -1):
        values[k] += downward * values[k + 1]
    for k in range(BINS):
        values[k] *= (1 - upward) * (1 - downward)


@leaf
def _typical_scale(noise: Record, pooled: np.ndarray, rank: int) -> float:
    """The mean square without its far tail, drawn toward 1 as far as the data allows."""
    count, total, last = 0.0, 0.0, BINS
    for k in range(BINS):
        if k <= last:
            count += pooled[k]
            total += noise.sums[k]
        if last == BINS and count >= 0.75 * noise.samples:
            last = k + 4
    mean, freedom = max(total / count, EXACT), count * rank
    misfit = 0.5 * freedom * (mean - 1 - np.log(mean))
    honest = 1 / (1 + np.exp(min(misfit, 50.0)) * 0.2 / np.sqrt(freedom))
    return honest + (1 - honest) * mean * freedom / max(freedom - 2, 1.0)


@leaf
def rebuild(noise: Record, rank: int) -> None:
    """Turn the counts into a density for each class, and into the one reported factor."""
    pooled, own = noise.scratch[0], noise.scratch[1]
    for k in range(BINS):
        pooled[k] = 0.0
        for group in range(CLASSES):
            pooled[k] += noise.counts[group, k]
    noise.scale = _typical_scale(noise, pooled, rank) if noise.samples else 1.0
    noise.changes = 0
    _spread(pooled, 0.5, 0.35)
    borrowed = min(noise.samples, 3.0)
    for group in range(CLASSES):
        count = 0.0
        for k in range(BINS):
            own[k] = noise.counts[group, k]
            count += own[k]
        _spread(own, 0.2, 0.15)
        doubt = max(1 / (1 + 0.2 * noise.samples), 0.3 / (1 + 0.2 * count) if group >= 2 else 0.0)
        doubt += 1e-4 * count
        for k in range(BINS):
            mixed = own[k] + borrowed * pooled[k] / max(noise.samples, 1) + doubt * BROAD[k]
            noise.density[group, k] = mixed / (count + borrowed + doubt)


@leaf
def teach(noise: Record, verdict: Record, sign: int) -> None:
    """Add an accepted edge's `lesson` to the counts, or with sign -1 take it back."""
    if verdict.lesson <= EXACT:
        return
    index = _bin(np.float64(verdict.lesson))
    noise.counts[leverage_class(np.float64(verdict.entry_leverage)), index] += sign
    noise.sums[index] += sign * np.float64(verdict.lesson)
    noise.samples += sign
    noise.changes += 1
    if 16 * noise.changes > noise.samples:
        rebuild(noise, np.int64(verdict.rank))


@leaf
def log_likelihood(noise: Record, leverage: float, square: float, rank: int) -> float:
    """The log density of a whitened innovation of this squared length."""
    group = leverage_class(leverage)
    first = max(_bin(square / rank + EXACT) - 4, 0)  # smaller factors cannot explain it
    total, volume, step = 0.0, np.exp(-0.5 * rank * (first - UNIT_BIN)), np.exp(-0.5 * rank)
    for k in range(first, BINS):
        exponent = 0.5 * square / FACTORS[k]
        total += noise.density[group, k] * volume * (np.exp(-exponent) if exponent > 0.01 else 1.0)
        volume *= step
    return np.log(total + 1e-300) - 0.5 * rank * np.log(2 * np.pi)
