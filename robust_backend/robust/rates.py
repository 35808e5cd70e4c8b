"""Prior log-odds that an edge is true, from the verdicts so far.

Closures that move the map far have records of their own. Where true ones come in runs and false
ones alone, a lone closure is doubted and a run believed; among look-alike places it is the reverse.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.noise import FAR
from robust_backend.robust.tables import ACCEPTED, CLOSURE
from robust_backend.solver.jit import Record, shared

LOWEST, HIGHEST = -3.0, 1.5  # so that no record locks true edges out, or waves false ones in
HIGHEST_NEAR = 4.0  # for a closure that hardly moves the map
LOOK_ALIKES = 15  # the longest run that two similar places are expected to give
WARY = 2.0  # log-odds that a lesson must bring beyond those of a verdict


@shared
def base_rate(noise: Record) -> float:
    return np.log((noise.statuses[ACCEPTED] + 1) / (noise.refused + 1))


@shared
def _far_rates(noise: Record) -> tuple[float, float]:
    """For a far closure alone, and for one that begins a run."""
    in_runs = min(noise.followers[0] / (noise.statuses[ACCEPTED] + 1), 0.9)
    alone = max(noise.refused - noise.followers[1], 0.0)
    runs = min(noise.followers[1], noise.refused) / 8
    return (
        np.log((noise.far_accepts * (1 - in_runs) + 1) / (alone + 1)),
        np.log((noise.far_accepts * in_runs + 1) / (runs + 1)),
    )


@shared
def prior(verdict: Record, noise: Record) -> float:
    if verdict.kind != CLOSURE:
        return min(max(base_rate(noise), LOWEST), HIGHEST)
    if verdict.leverage > FAR:
        return min(max(_far_rates(noise)[0], LOWEST), HIGHEST)
    return min(max(base_rate(noise), LOWEST), HIGHEST_NEAR)


@shared
def lesson_prior(far: bool, noise: Record) -> float:
    """It has no floor: the more edges are false, the better the best of them fit by chance."""
    rate = np.log((noise.far_accepts + 1) / (noise.refused + 1)) if far else base_rate(noise)
    return min(rate, 0.0) - WARY


@shared
def run_support(size: int, noise: Record) -> float:
    """The log-odds that a run adds to its best member: little, unless too long for a mirage."""
    if size < 2:
        return 0.0
    alone, in_run = _far_rates(noise)
    offset = max(min(in_run, HIGHEST) - min(max(alone, LOWEST), HIGHEST), 0.0)
    return offset + 0.5 * np.log(size) + 0.4 * max(size - LOOK_ALIKES, 0)
