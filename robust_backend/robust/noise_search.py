"""The compiled part of fitting the noise: summing each family's errors, and searching the ways to
tie the families' factors to a common one.

All factors here are logs, for translation and for rotation. `noise.py` describes the model.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from robust_backend.robust.store.checks import part_of
from robust_backend.robust.store.insertion import ROUNDING
from robust_backend.robust.store.tables import Tables
from robust_backend.solver.jit import Record, entry, leaf, shared

FAMILY = np.dtype(
    [
        ("base", "f8", 2),  # the factors that cost nothing
        ("now", "f8", 2),
        ("alone", "f8", 2),  # the likeliest, were the family tied to nothing
        ("lowest", "f8", 2),
        ("highest", "f8", 2),
        ("squares", "f8", 2),  # of its errors, under the present factors
        ("redundancy", "f8", 2),
        ("noisiness", "f8", 2),  # its stated sigmas over those of a poor sensor
        ("chosen", "f8", 2),
        ("present", "?"),
        ("reference", "?"),  # if so, it does not follow the common factor
        ("guessed", "?"),  # are its sigmas a guess?
        ("drifts", "?"),  # may it be loosened as if they were?
        ("usual", "?"),  # is it that of most odometry, or of most closures?
    ],
    align=True,
)
# `Priors.noise_costs`, the logs of `Priors.overruled`, and whether those ratios apply.
Rules = tuple[float, float, float, float, float, bool]
OPTIONS = 4  # for a family: tied, or departing in translation, in rotation or in both


@entry
def add_errors(
    tables: Tables,
    teaches: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    covariances: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the squared errors and then the redundancy of the edges in a mask, by family and part."""
    edges, verdicts, totals = tables.state.edges, tables.verdicts, tables.totals[0]
    dof = errors.shape[1]
    for row in range(len(teaches)):
        verdict = verdicts[row]
        for k in range(dof if teaches[row] and weights[row] > 0 else 0):
            part, square = part_of(k, dof), errors[row, k] ** 2
            spare = min(max(1 - weights[row] * covariances[row, k, k], 0.0), 1.0)
            # Errors no larger than rounding come from exact data, which says nothing about noise.
            rounding = 4 * ROUNDING * edges[row].whitener[k, k] * (1 if part else totals.mean_step)
            if verdict.measured[k] and totals.axes[k] and square > spare * rounding**2:
                sums[0, verdict.family, part] += weights[row] * square
                sums[1, verdict.family, part] += spare


@shared
def departure_cost(departure: Any, fixed_cost: float, slope: float) -> Any:
    """For floats or arrays."""
    return (np.abs(departure) > 1e-9) * (fixed_cost + slope * np.abs(departure))


@shared
def size_cost(noisiness: Any, factor: Any) -> Any:
    """Of loosening a family toward a poor sensor's sigmas. Edges as noisy as that fit any map."""
    return np.exp(2 * noisiness) * np.expm1(2 * np.maximum(factor, 0.0))


@leaf
def _tied(family: Record, part: int, common: float) -> float:
    return family.base[part] + (0.0 if family.reference else common)


@leaf
def _part_cost(
    family: Record, part: int, factors: tuple[float, float], common: float, rules: Rules
) -> float:
    """Of one factor's departure from the common one. A slight one may be ruled out."""
    stated, slope, unsure, family_ratio, part_ratio, keeps_ratios = rules
    own = factors[part] - _tied(family, part, common)
    other = factors[1 - part] - _tied(family, 1 - part, common)
    free = family.guessed or (family.drifts and own > 0)
    cost = departure_cost(own, unsure if free else stated, slope) * family.present
    if cost == 0 or not keeps_ratios:
        return cost
    if family.reference:
        return np.inf if -family_ratio < own < 0 else cost
    together = min(own, other) > family_ratio or max(own, other) < -family_ratio
    # Sigmas that are too large in both parts are a safe guess, and keep their ratio.
    overruled = abs(own) >= part_ratio and max(factors[0], factors[1]) > 0
    return cost if free or together or overruled else np.inf


@leaf
def _factor(family: Record, part: int, option: int, common: float) -> float:
    if option == OPTIONS:
        factor = family.now[part]
    else:
        factor = family.alone[part] if option >> part & 1 else _tied(family, part, common)
    return min(max(factor, family.lowest[part]), family.highest[part])


@leaf
def _choose(family: Record, common: float, options: int, rules: Rules) -> tuple[float, bool]:
    """Note a family's best factors. Returns their value, and whether one is the common factor."""
    best, follows = -np.inf, False
    for option in range(options):
        factors = _factor(family, 0, option, common), _factor(family, 1, option, common)
        value, cheapest = 0.0, np.inf
        for part in range(2):
            change = factors[part] - family.now[part]
            cost = _part_cost(family, part, factors, common, rules)
            value -= 0.5 * family.squares[part] * np.expm1(-2 * change)
            value -= family.redundancy[part] * change
            value -= cost + size_cost(family.noisiness[part], factors[part])
            cheapest = min(cheapest, cost)
        if option == 0 or value > best + 1e-12:
            best, follows = value, cheapest == 0
            family.chosen[0], family.chosen[1] = factors
    return best, follows


@entry
def maximise(families: np.ndarray, commons: np.ndarray, options: int, rules: Rules) -> float:
    """The most that the log prior and the gain in likelihood add up to, with one of these common
    factors. The families are left with their `chosen` factors.

    With one option more than `OPTIONS`, a family may also keep its present factors.
    """
    best, found = -np.inf, commons[0]
    for common in commons:
        value, used = -departure_cost(common, rules[0], rules[1]), not rules[5]
        for family in families:
            if family.present:
                own, follows = _choose(family, common, options, rules)
                value += own
                used |= family.usual and follows
            else:
                used |= family.usual
        if used and value > best + 1e-12:  # where ratios are kept, it must be some family's
            best, found = value, common
    for family in families:
        _choose(family, found, options, rules)
    return best
