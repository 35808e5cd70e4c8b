"""Learning how large the innovations of true edges really are.

A hypothesis is a variance factor, a shape of tails around it, and a law for how much worse than
stated long drift is. Each lesson may be a false edge, so it counts by how much better than chance
a hypothesis explains it. Tight fits therefore outvote any number of loose ones, and false accepts
cannot inflate the noise.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from robust_backend.robust.noise import FACTORS
from robust_backend.robust.rates import lesson_prior
from robust_backend.robust.tables import BINS, GRADE_LIMITS, POOL, UNIT_BIN
from robust_backend.solver.jit import Record

_LIMITS = np.array([0.0, *GRADE_LIMITS, GRADE_LIMITS[-1] + 2])
_LEVERAGES = (_LIMITS[1:] + _LIMITS[:-1]) / 2
_MAP_SHARE = 1 - np.exp(-_LEVERAGES)  # of an innovation's variance; the rest is the edge's own

# Laws of drift, as the log of a further factor at each grade: correlated or biased odometry,
# which gets worse with distance, then odometry whose sigmas alone are wrong.
DRIFTS = np.array(
    [power * _LEVERAGES for power in (0.0, 0.35, 0.7, 1.0)]
    + [np.log1p((ratio - 1) * _MAP_SHARE) for ratio in (0.03, 30.0, 1000.0)]
)
DRIFT_PRIOR = np.array([0.45, 0.28, 0.15, 0.06, 0.03, 0.025, 0.005])
DRIFT_DOUBT = 0.05  # the share of that prior which no number of lessons removes
# Shapes, by the width of their core in bins and how fast their upper tail falls.
SHAPES = ((0.4, 2.0), (0.9, 1.5), (1.8, 1.2))
SHAPE_PRIOR = np.array([0.4, 0.4, 0.2])
_OFF = np.abs(np.arange(BINS) - UNIT_BIN)
# Before any data: the stated sigmas are about right, or else off by anything up to a thousandfold.
CENTRE_PRIOR = 0.3 * np.exp(-1.5 * _OFF) + 0.045 * np.exp(-_OFF / 7)
TEMPER = 0.7  # lessons are not quite independent


@cache
def _histograms() -> np.ndarray:
    """The chance of each factor: (grade, centre, drift, shape, bin)."""
    bins = np.arange(BINS)
    offsets = bins - bins[:, None, None] - DRIFTS.T[:, None, :, None]
    shapes = []
    for width, fall in SHAPES:
        core = np.exp(-0.5 * (offsets / width) ** 2)
        upper = 0.3 * np.exp(-fall * np.abs(offsets) + fall * (width - 0.4)) * (offsets > width)
        lower = 0.02 * np.exp(-np.abs(offsets) / 4) * (offsets < 0)
        shapes.append(core + upper + lower)
    histograms = np.stack(shapes, axis=3)
    return (histograms / histograms.sum(-1, keepdims=True)).astype(np.float32)


@cache
def first_density(learn: bool) -> np.ndarray:
    """The densities before any lesson. With learning off, the stated sigmas are the centre."""
    centres = CENTRE_PRIOR / CENTRE_PRIOR.sum() if learn else 1.0 * (_OFF == 0)
    prior = centres[:, None, None] * DRIFT_PRIOR[:, None] * SHAPE_PRIOR
    return np.tensordot(_histograms(), prior, ((1, 2, 3), (0, 1, 2)))


def fit(noise: Record) -> None:
    """Set a noise model's densities, scale and sample count from its lessons."""
    noise.novelty = 0.0
    held = np.minimum(noise.taught, POOL)
    lessons = np.concatenate([pool[:count] for pool, count in zip(noise.lessons, held)])
    squares, grades, peaks, ranks = lessons.T
    ratios = squares[:, None] / FACTORS
    penalties = 0.5 * ranks[:, None] * (ratios - 1 - np.log(ratios))
    priors = np.repeat([lesson_prior(False, noise), lesson_prior(True, noise)], held)
    odds = np.exp(np.maximum((np.minimum(peaks, 40) + priors)[:, None] - penalties, -30))
    odds, grades, histograms = odds.astype(np.float32), grades.astype(int), _histograms()
    if len(lessons) > 24:
        # Most centres are hopeless by now, as one law and shape are enough to show.
        rough = np.log1p(np.einsum("ncb,nb->nc", histograms[:, :, 1, 1][grades], odds)).sum(0)
        kept = np.sort(np.argsort(-rough)[:8])
    else:
        kept = np.arange(BINS)
    histograms = histograms[:, kept]
    explained = np.empty((len(lessons), *histograms.shape[1:4]), np.float32)
    for grade in set(grades.tolist()):
        own = grades == grade
        explained[own] = np.inner(odds[own], histograms[grade].reshape(-1, BINS)).reshape(
            -1, *explained.shape[1:]
        )
    fits = TEMPER * np.log1p(explained).sum(0, dtype=float)
    posterior = np.exp(fits - fits.max()) * CENTRE_PRIOR[kept, None, None] * SHAPE_PRIOR
    posterior *= DRIFT_PRIOR[:, None]
    posterior /= posterior.sum()
    hedged = posterior + DRIFT_DOUBT * posterior.sum(1, keepdims=True) * DRIFT_PRIOR[:, None]
    weights = (hedged / hedged.sum()).ravel()
    weights = (weights * (weights > 1e-12)).astype(np.float32)
    noise.density = weights @ histograms.reshape(len(histograms), -1, BINS)
    flat = explained.reshape(len(lessons), -1)
    truths = (flat / (1 + flat)) @ weights * np.repeat(noise.taught / np.maximum(held, 1), held)
    drift = (posterior.sum((0, 2)) @ DRIFTS)[grades]
    centre = FACTORS[kept[np.argmax(posterior.sum((1, 2)))]]
    noise.samples = round(truths.sum())
    noise.scale = _typical(squares / np.exp(drift), truths, ranks, centre)


def _typical(squares: np.ndarray, truths: np.ndarray, ranks: np.ndarray, centre: float) -> float:
    """The mean square without its far tail, drawn toward 1 as far as the data allows."""
    truths = truths * (squares < 100 * centre)
    freedom = min(truths @ ranks, ranks.sum())
    if truths.sum() < 0.5:
        return 1.0
    mean = truths @ squares / truths.sum()
    misfit = 0.5 * freedom * (mean - 1 - np.log(mean))
    honest = 1 / (1 + np.exp(min(misfit, 50.0)) * 0.2 / np.sqrt(freedom))
    return float(honest + (1 - honest) * mean * freedom / max(freedom - 2, freedom / 3))
