"""A steady error of one robot's odometry for each metre, such as unequal wheels give."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import offsets
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import Proposal
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, GNSS, ODOMETRY, PRIOR

SCANNED = 150  # closures that a scan for a turning bias uses
SCAN_POINTS = 1201
PROVEN = 6.0  # standard errors, from which a bias is reported


def _quadratic(store: Store, robot: int) -> tuple[np.ndarray, np.ndarray]:
    """The precision and gradient of a change in the robot's bias."""
    rows, lengths = store.odometry_of(robot)
    effects = -store.solver.edges["whitener"][rows] * lengths[:, None, None]
    precisions, gradients = offsets.of_blocks(store, rows, np.zeros(1, int), effects)
    return precisions[0], gradients[0]


def _largest(store: Store) -> np.ndarray:
    return (np.array(PRIORS.bias[:2]) / (1.0, store.mean_step))[store.parts]


def _log_prior(store: Store, bias: np.ndarray, precision: np.ndarray) -> float:
    """The prior's density times the posterior's width, over the axes that have a bias."""
    if not len(axes := np.flatnonzero(bias)):
        return 0.0
    block = precision[axes][:, axes]
    sign, log_determinant = np.linalg.slogdet(block / (2 * np.pi))
    if sign <= 0 or (block.diagonal() <= 0).any():
        return -np.inf
    largest, cost = _largest(store)[axes], PRIORS.bias[2]
    widths = np.abs(bias[axes]) + np.sqrt(2 * np.pi * np.abs(np.linalg.inv(block).diagonal()))
    costs = cost + np.log(widths) + 0.5 * (bias[axes] / largest) ** 2
    sigmas = store.step_sigmas(np.maximum(store.model["factors"], 1.0))[axes] / store.mean_step
    costs += np.log1p((bias[axes] / (2 * sigmas)) ** 2)
    return -0.5 * log_determinant - costs.sum()


def log_prior(store: Store) -> float:
    biases = store.model["biases"]
    robots = np.flatnonzero(biases.any(1)).tolist()
    return sum(_log_prior(store, biases[robot], _quadratic(store, robot)[0]) for robot in robots)


def proven(store: Store) -> dict[int, tuple[float, ...]]:
    """By robot, those of its biases that the factorised map leaves in no doubt."""
    found = {}
    for robot in np.flatnonzero(store.model["biases"].any(1)).tolist():
        bias, (precision, _) = store.model["biases"][robot], _quadratic(store, robot)
        # On a simple route, a bias on another axis may explain the same drift.
        variances = np.linalg.inv(precision + np.diag(_largest(store) ** -2)).diagonal()
        if (certain := bias**2 > PROVEN**2 * variances).any():
            found[robot] = tuple(np.where(certain, bias, 0.0).tolist())
    return found


def _robots(store: Store) -> np.ndarray:
    verdicts = store.verdicts
    steps = np.flatnonzero((verdicts["kind"] == ODOMETRY) & (verdicts["status"] == ACCEPTED))
    return np.flatnonzero(np.bincount(store.robots(steps)))


def proposals(store: Store) -> Iterator[Proposal]:
    """For each robot, the best bias on the present axes, with one more or one fewer."""
    allowed = store.totals["axes"].copy()
    # Closures cannot tell the size of the map, only that of its loops.
    allowed[0] = store.totals["statuses"][[PRIOR, GNSS], ACCEPTED].any()
    for robot in _robots(store):
        now, (precision, gradient) = store.model["biases"][robot], _quadratic(store, robot)
        best, chosen = -np.inf, now
        for changed in (*combinations(np.flatnonzero(allowed), 1), ()):
            free = now != 0
            free[list(changed)] ^= True
            bias, block = np.zeros_like(now), precision[free][:, free]
            if not np.linalg.det(block) > 0:
                continue
            bias[free] = np.linalg.solve(block, (precision @ now + gradient)[free])
            change = bias - now
            value = change @ (gradient - precision @ change / 2)
            value += _log_prior(store, bias, precision)
            if value > best:
                best, chosen = value, bias
        gain = best - _log_prior(store, now, precision)
        yield Proposal(gain, partial(store.set_bias, robot, chosen))


def scan(store: Store, least_gain: float) -> Iterator[np.ndarray]:
    """Other turning biases under which the closures' headings fit the odometry so much better.

    Headings wrap, so a bias that adds up to more than half a turn has no gradient toward it.
    """
    verdicts, edges, tracks = store.verdicts, store.solver.edges, store.tracks
    segment, now = store.solver.poses["segment"], store.model["biases"].copy()
    rows = np.union1d(store.open_rows(accepted=True), store.open_rows(accepted=False))
    rows = rows[(verdicts["kind"][rows] == CLOSURE) & verdicts["measured"][rows, -1]]
    rows = rows[segment[edges["source"][rows]] == segment[edges["target"][rows]]]
    rates = np.linspace(-2, 2, SCAN_POINTS) * PRIORS.bias[1] / store.mean_step
    step_variance = store.step_sigmas(np.maximum(store.model["factors"], 1.0))[-1] ** 2
    for robot in np.intersect1d(store.robots(rows), _robots(store)):
        own = rows[store.robots(rows) == robot]
        own = own[:: len(own) // SCANNED + 1]
        first, second = tracks[edges["source"][own]], tracks[edges["target"][own]]
        reckoned = arrays.between(first["reckoned"], second["reckoned"])
        turns = arrays.to_2d(arrays.between(verdicts["stated"][own], reckoned))[:, 2]
        variances = np.abs(second["depth"] - first["depth"]) * step_variance + 0.1**2
        left = turns - rates[:, None] * (second["advance"] - first["advance"])
        densities = np.exp((np.cos(left) - 1) / variances) * np.sqrt(1 + 2 * np.pi / variances)
        fits = np.log1p(densities).sum(1)
        peaks = 1 + np.flatnonzero((fits[1:-1] > fits[:-2]) & (fits[1:-1] >= fits[2:]))
        if len(peaks):
            present = peaks[np.argmin(np.abs(rates[peaks] - now[robot, -1]))]
            least = max(fits[present] + least_gain, fits.max() - 1)
            peaks = peaks[(peaks != present) & (fits[peaks] > least)]
            for peak in peaks[np.argsort(np.abs(rates[peaks]))[:2]]:
                biases = now.copy()
                biases[robot, -1] = rates[peak]
                yield biases
