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
_PRIOR = CENTRE_PRIOR[:, None, None] * DRIFT_PRIOR[:, None] * SHAPE_PRIOR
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
        lower = 0.008 * np.exp(-np.abs(offsets) / 3) * (offsets < 0)
        shapes.append(core + upper + lower)
    histograms = np.stack(shapes, axis=3)
    return (histograms / histograms.sum(-1, keepdims=True)).astype(np.float32)


@cache
def _middling() -> np.ndarray:
    """The histograms of one law and one shape."""
    return _histograms()[:, :, 1, 1].copy()


@cache
def first_density(learn: bool) -> np.ndarray:
    """The densities before any lesson. With learning off, the stated sigmas are the centre."""
    prior = _PRIOR if learn else _PRIOR * (_OFF == 0)[:, None, None]
    prior = prior / prior.sum()
    return np.tensordot(_histograms(), prior, ((1, 2, 3), (0, 1, 2)))


def fit(noise: Record, may_shrink: bool) -> None:
    """Set a noise model's densities, scale and sample count from its lessons.

    A sensor whose errors last for seconds has small innovations without being any more accurate.
    Unless it `may_shrink`, the factor is at least 1.
    """
    taught = noise.taught
    held = np.minimum(taught, POOL)
    lessons = noise.lessons[np.arange(POOL) < held[:, None]]
    order = np.argsort(lessons[:, 1], kind="stable")
    squares, grades, peaks, ranks = lessons[order].T
    grades, pools = grades.astype(int), (order >= held[0]).astype(int)
    ratios = squares[:, None] / FACTORS
    priors = np.array([lesson_prior(False, noise), lesson_prior(True, noise)])[pools]
    log_odds = (np.minimum(peaks, 40) + priors)[:, None]
    log_odds = log_odds - 0.5 * ranks[:, None] * (ratios - 1 - np.log(ratios))
    odds = np.exp(np.maximum(log_odds, -30)).astype(np.float32)

    centres = _likely_centres(odds, grades)
    if not may_shrink:
        centres = slice(max(centres.start, UNIT_BIN), max(centres.stop, UNIT_BIN + 3))
    histograms = _histograms()[:, centres]
    explained = _explain(odds, grades, histograms)
    fits = TEMPER * np.log(1 + explained).sum(0, dtype=float).reshape(histograms.shape[1:4])
    posterior = np.exp(fits - fits.max()) * _PRIOR[centres]
    posterior /= posterior.sum()

    hedged = posterior + DRIFT_DOUBT * posterior.sum(1, keepdims=True) * DRIFT_PRIOR[:, None]
    weights = (hedged / hedged.sum() * (hedged > 1e-12)).ravel().astype(np.float32)
    truths = (explained / (1 + explained)) @ weights * (taught / np.maximum(held, 1))[pools]
    centre = FACTORS[centres][np.argmax(posterior.sum((1, 2)))]
    noise.density = weights @ histograms.reshape(len(histograms), -1, BINS)
    # The ends of long drifts speak of the scale only for want of others.
    near = truths[pools == 0].sum() >= 8
    usual = (squares < 300 * centre) & ((pools == 0) | (not near))
    scale = _typical(squares, truths * usual, ranks)
    noise.scale = scale if may_shrink else max(scale, 1.0)
    noise.samples = round(truths.sum())
    noise.novelty = 0.0


def _explain(odds: np.ndarray, grades: np.ndarray, histograms: np.ndarray) -> np.ndarray:
    """Each lesson's odds of being true under each hypothesis, from those under each factor."""
    bounds = np.searchsorted(grades, np.arange(len(histograms) + 1)).tolist()
    return np.concatenate(
        [
            odds[start:stop] @ own.reshape(-1, BINS).T
            for start, stop, own in zip(bounds, bounds[1:], histograms)
            if stop > start
        ]
    )


def _likely_centres(odds: np.ndarray, grades: np.ndarray) -> slice:
    """Most centres are soon hopeless, as one law and one shape are enough to show."""
    fits = np.log(1 + _explain(odds, grades, _middling())).sum(0)
    likely = np.flatnonzero(fits > fits.max() - 20)
    return slice(max(likely[0] - 3, 0), likely[-1] + 4)


def _typical(squares: np.ndarray, truths: np.ndarray, ranks: np.ndarray) -> float:
    """The mean square, drawn toward 1 as far as the data allows."""
    freedom = min(truths @ ranks, ranks.sum())
    if truths.sum() < 0.5:
        return 1.0
    mean = truths @ squares / truths.sum()
    misfit = 0.5 * freedom * (mean - 1 - np.log(mean))
    honest = 1 / (1 + np.exp(min(misfit, 50.0)) * 0.2 / np.sqrt(freedom))
    return float(honest + (1 - honest) * mean * freedom / max(freedom - 2, freedom / 3))
