"""Odometry that is wrong beyond its noise: a skid, a tunnel or a kidnapping.

Where the data cannot tell which step of a stretch slipped, they share the offset.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import gammaln

from robust_backend.robust import noise, offsets
from robust_backend.robust.offsets import Fit
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import Proposal
from robust_backend.robust.store.neighbours import NEARBY
from robust_backend.robust.store.store import Slip, Store
from robust_backend.robust.store.tables import ODOMETRY, Reason

LIKELY = 3.0  # log of how much less likely than the best a step may be, and share the slip
STRAINED = 4.0  # squared error over its variance, on some axis, below which a step has not slipped


def _log_rate(store: Store, slips: int) -> float:
    """The log probability of so many slips at given steps, with their rate integrated out."""
    count, steps = PRIORS.slip_rate
    return gammaln(count + slips) - slips * np.log(steps + len(store.tracks))


def log_prior(store: Store) -> float:
    sizes = sum(slip.log_prior + np.log(min(len(slip.rows), NEARBY)) for slip in store.slips)
    return sizes + _log_rate(store, len(store.slips))


def without(store: Store, slip: Slip) -> None:
    kept = tuple(each for each in store.slips if each is not slip)
    store.set_noise(store.model["factors"], kept)


def covers(store: Store, slip: Slip, rows: np.ndarray) -> np.ndarray:
    """For each edge: does it end on the slip's stretch?"""
    edges = store.solver.edges
    poses = edges["target"][slip.rows]
    return np.isin(edges["source"][rows], poses) | np.isin(edges["target"][rows], poses)


def proposals(fit: Fit, near: Slip | None = None) -> Iterator[Proposal]:
    """The likeliest new slip, anywhere or only near another."""
    store, verdicts = fit.store, fit.store.verdicts
    steps = (verdicts["kind"] == ODOMETRY) & (verdicts["reason"] != Reason.TRUSTED)
    if near is not None:
        steps &= _is_near(store, near)
    redundancy = 1 - np.diagonal(fit.covariances, axis1=1, axis2=2)
    rows = np.flatnonzero(steps & (fit.errors**2 > STRAINED * np.maximum(redundancy, 1e-9)).any(1))
    if not len(rows) or noise.says_same_place(store):
        return
    sizes = np.array(PRIORS.slips)
    sigmas, costs = sizes[:, :2] * (store.mean_step, 1.0), sizes[:, 2]
    sharpness = np.sqrt(store.stated_precisions(rows)) / verdicts["scale"][rows]
    block, axes = fit.of_edges(rows), store.counted_axes(rows)
    gains = np.array(
        [offsets.gains(*block, (sharpness * each)[:, store.parts] * axes) for each in sigmas]
    )
    size = int(np.argmax(np.logaddexp.reduce(gains, axis=1) - costs))
    gains = gains[size]
    stretch = _stretch(store, rows, gains)
    slip = Slip(rows[stretch], sigmas[size], -costs[size])
    gain = np.logaddexp.reduce(gains[stretch]) - costs[size]
    gain += np.log(min(NEARBY / len(stretch), 1.0))
    gain += _log_rate(store, len(store.slips) + 1) - _log_rate(store, len(store.slips))
    yield Proposal(gain, partial(store.set_noise, store.model["factors"], (*store.slips, slip)))


def _positions(store: Store, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
    """The segment that each step lies on, and how many steps from its start."""
    edges = store.solver.edges
    poses = np.maximum(edges["source"][rows], edges["target"][rows])
    return store.solver.poses["segment"][poses], store.tracks["depth"][poses]


def _is_near(store: Store, slip: Slip) -> np.ndarray:
    segments, depths = _positions(store, slice(None))
    own = depths[slip.rows]
    within = (depths >= own.min() - NEARBY) & (depths <= own.max() + NEARBY)
    return within & (segments == segments[slip.rows[0]])


def _stretch(store: Store, rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The places of the best step, and of those that adjoin it and are nearly as likely."""
    best, (segments, depths) = int(np.argmax(gains)), _positions(store, rows)
    likely = np.flatnonzero((gains >= gains[best] - LIKELY) & (segments == segments[best]))
    likely = likely[np.argsort(depths[likely], kind="stable")]
    stretches = depths[likely] - np.arange(len(likely))
    return likely[stretches == stretches[likely == best]]
