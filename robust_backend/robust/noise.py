"""The noise model as the gate uses it: collecting lessons, and scoring an innovation.

An innovation is Gaussian with its predicted covariance times a factor, which is drawn from a
histogram. `learning.py` fits one such histogram for each grade of leverage.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.tables import BINS, GRADE_LIMITS, POOL, UNIT_BIN
from robust_backend.solver.jit import Record, leaf

FACTORS = np.exp(np.arange(BINS) - float(UNIT_BIN))
EXACT = 1e-14  # a smaller square comes from exact data, and says nothing about noise
FAR = 2.5  # the leverage from which an edge ends a drift, and so moves the map
MEMORY = 8 * POOL  # lessons after which a pool has forgotten most of what it held


@leaf
def grade_of(leverage: float) -> int:
    grade = 0
    for limit in GRADE_LIMITS:
        grade += leverage > limit
    return grade


@leaf
def teach(noise: Record, findings: Record, prior: float) -> bool:
    """Keep a test as a lesson, unless at these log-odds no noise level could make it true.

    Ends of long drifts are rare, so they have a pool of their own. A full pool is a fair sample.
    """
    if findings.square <= EXACT or not findings.peak + prior > -1:
        return False
    pool = int(findings.leverage > FAR)
    count = noise.taught[pool]
    noise.taught[pool] += 1
    slot = count if count < POOL else ((count * 2654435761) >> 9) % min(count + 1, MEMORY)
    if slot < POOL:
        noise.lessons[pool, slot, 0] = findings.square
        noise.lessons[pool, slot, 1] = grade_of(np.float64(findings.leverage))
        noise.lessons[pool, slot, 2] = findings.peak
        noise.lessons[pool, slot, 3] = findings.rank
        noise.novelty += 2 / (1 + min(count, POOL))
    return True


@leaf
def log_likelihood(noise: Record, leverage: float, square: float, rank: int) -> float:
    """The log density of a whitened innovation of this squared length."""
    grade = grade_of(leverage)
    own_bin = int(np.log(square / rank + EXACT) + UNIT_BIN + 0.5)
    first = min(max(own_bin - 4, 0), BINS - 1)  # smaller factors cannot explain it
    total, volume, step = 0.0, np.exp(-0.5 * rank * (first - UNIT_BIN)), np.exp(-0.5 * rank)
    for k in range(first, BINS):
        exponent = 0.5 * square / FACTORS[k]
        total += noise.density[grade, k] * volume * (np.exp(-exponent) if exponent > 0.01 else 1.0)
        volume *= step
    return np.log(total + 1e-300) - 0.5 * rank * np.log(2 * np.pi)
