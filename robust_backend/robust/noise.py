"""Factors on the stated sigmas, for each family of edges, in translation and in rotation.

A factor is estimated by variance components: the family's squared errors over its share of the
redundancy. The prior ties all odometry and closures to one common factor, so the stated ratios,
which are what shapes the map, stay until the data proves them wrong.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from robust_backend.robust import labels
from robust_backend.robust.noise_search import (
    FAMILY,
    OPTIONS,
    Rules,
    add_errors,
    departure_cost,
    maximise,
    size_cost,
)
from robust_backend.robust.offsets import Fit
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import Proposal
from robust_backend.robust.store.insertion import usual_family
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    CLOSURE,
    FAMILIES,
    ODOMETRY,
    STATIONARY,
    UNSTATED,
)

EXTREME = np.log(1e4)  # no factor, nor its inverse, is larger
NOTABLE = 0.08  # of the log of a factor: the full graph is not solved again for less
HINT = 1.5  # a ratio of errors that may hide a much larger one
CAUTION = 0.05  # imaginary redundancy that agrees with the present factors, for thin data
SCAN_POINTS = 65
BY_FAMILY, BY_PART = range(2)  # the axes of the factors, and the places in `Priors.overruled`
_FAMILY = np.arange(FAMILIES)
_REFERENCES = (_FAMILY > CLOSURE) & (_FAMILY < UNSTATED)
_CLOSURES = np.array([CLOSURE, CLOSURE + UNSTATED, CLOSURE + STATIONARY])
_IS_CLOSURE = np.isin(_FAMILY, _CLOSURES)
_POORER = 1.0 + _IS_CLOSURE[:, None]  # than a poor step of odometry
_ODOMETRY = _CLOSURES - CLOSURE + ODOMETRY


def says_same_place(store: Store) -> bool:
    """Do most closures measure no distance? They would fit best if the map shrank to a point."""
    verdicts = store.verdicts
    stated = verdicts["stated"][verdicts["family"] == CLOSURE, : store.solver.dimension]
    return bool(2 * stated.any(1).sum() < len(stated))


def _bases(store: Store) -> list[np.ndarray]:
    """The logs of factors that cost nothing: as stated, and in the skeleton the full graph's."""
    stated = np.zeros((FAMILIES, 2))
    if store.full_factors is None or (store.full_factors == 1).all():
        return [stated]
    return [stated, np.log(store.full_factors)]


def _families(store: Store) -> np.ndarray:
    """A record for each, with no errors yet."""
    families, members = np.zeros(FAMILIES, FAMILY), store.totals["members"]
    families["now"], families["noisiness"] = np.log(store.model["factors"]), _log_noisiness(store)
    families["present"], families["reference"] = members > 0, _REFERENCES
    families["guessed"][UNSTATED:], families["guessed"][ODOMETRY] = True, store.odometry_guessed
    # Drift over a long way is often worse than the steps' noise implies.
    families["drifts"][ODOMETRY] = store.in_skeleton
    for kind in (ODOMETRY, CLOSURE):
        families["usual"][usual_family(members, kind)] = True
    return families


def _rules(store: Store) -> Rules:
    (stated, slope, unsure), (by_family, by_part) = PRIORS.noise_costs, PRIORS.overruled
    return stated, slope, unsure, math.log(by_family), math.log(by_part), not store.in_skeleton


def poor_sigmas(store: Store) -> np.ndarray:
    """Those of a poor sensor, by family and part."""
    metres, radians = PRIORS.poor_sigmas
    poor = _POORER * (metres * store.mean_step, radians)
    poor[:, 0] += _IS_CLOSURE * (0.005 * store.totals["spread"])
    return poor


def _log_noisiness(store: Store) -> np.ndarray:
    """The log of each family's stated sigmas over those of a poor sensor."""
    logs = 0.5 * np.log(store.totals["variances"][:, [0, -1]]) - np.log(poor_sigmas(store))
    return np.where(((store.totals["members"] > 0) & ~_REFERENCES)[:, None], logs, -np.inf)


def _limits(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """The logs of the smallest and the largest factors."""
    highest = np.clip(np.log(PRIORS.noisiest) - _log_noisiness(store), 0.0, EXTREME)
    lowest = np.full((FAMILIES, 2), -EXTREME)
    if store.in_skeleton:
        sigmas, step = np.sqrt(store.totals["variances"][:, [0, -1]]), store.mean_step
        finest = np.tile(np.array(PRIORS.finest[0]) * (step, 1.0), (FAMILIES, 1))
        sight = labels.sights(store, store.reviewable()).mean()
        finest[_CLOSURES] = np.array(PRIORS.finest[1]) * (sight, 1.0)
        lowest = np.clip(np.log(finest / sigmas), -EXTREME, 0.0)
        # Steps that differ little from each other cannot be very noisy, whatever they state.
        changes = store.solver.dimension * max(store.totals["members"][_ODOMETRY].sum(), 1)
        loosest = max(PRIORS.loosest_step * step, np.sqrt(store.totals["scatter"] / (2 * changes)))
        highest[_ODOMETRY, 0] = np.minimum(highest, np.log(loosest / sigmas))[_ODOMETRY, 0]
    else:  # one factor serves both parts
        highest[:] = highest.max(1, keepdims=True)
        lowest[:] = np.log(max(store.least_factor, np.exp(-EXTREME)))
    lowest[_REFERENCES] = _least_for_references(store)[_REFERENCES]
    unused = (store.totals["members"] == 0)[:, None]
    return np.where(unused, -EXTREME, lowest), np.where(unused, EXTREME, highest)


def _least_for_references(store: Store) -> np.ndarray:
    """A sensor whose errors last for seconds has small residuals without being accurate. So only
    one whose errors are new each time is taken as better than stated."""
    if store.full_factors is not None:
        return np.log(np.minimum(store.full_factors, 1.0))
    least, (correlation, factor) = np.zeros((FAMILIES, 1)), PRIORS.independent_references
    for family in np.flatnonzero(_REFERENCES & (store.totals["members"] > 1)):
        own = store.open_rows(accepted=True)
        own = own[store.verdicts["family"][own] == family]
        own = own[np.argsort(store.robots(own), kind="stable")]
        errors = store.solver.residuals(own) * store.counted_axes(own)
        signs = np.sign(errors[1:] * errors[:-1])
        count = np.count_nonzero(signs)
        least[family] = np.log(factor) * (signs.sum() + 2 * np.sqrt(count) < correlation * count)
    return least


def limited(store: Store, factors: np.ndarray) -> np.ndarray:
    """The nearest factors within the limits, if the noise is learned."""
    return np.clip(factors, *np.exp(_limits(store))) if store.config.learn_noise else factors


def log_prior(store: Store) -> float:
    families, best = _families(store), -np.inf
    families["lowest"] = families["highest"] = logs = families["now"]
    for base in _bases(store):
        families["base"] = base
        best = max(best, maximise(families, np.append(logs - base, 0.0), 1, _rules(store)))
    return best


def _sums(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The squared errors and the redundancy of the accepted edges, by family and part."""
    store, sums = fit.store, np.zeros((2, FAMILIES, 2))
    teaches = ~store.verdicts["exact"]
    for slip in store.slips:
        teaches[slip.rows] = False
    add_errors(store.tables, teaches, fit.weights, fit.errors, fit.covariances, sums)
    return sums[0], sums[1]


def proposals(fit: Fit) -> Iterator[Proposal]:
    """The factors that the errors of the accepted edges call for."""
    store, (squares, redundancy) = fit.store, _sums(fit)
    if says_same_place(store):
        if not store.in_skeleton:
            return
        squares[ODOMETRY, 0] = redundancy[ODOMETRY, 0] = 0.0
    if np.delete(redundancy > 1e-6, _ODOMETRY, 0).any():
        gain, factors = _best(store, squares, redundancy)
        if (
            np.abs(np.log(factors / store.model["factors"]))[store.totals["members"] > 0].max()
            > NOTABLE
            or store.in_skeleton
        ):
            yield Proposal(gain, partial(store.set_noise, factors, store.slips))


def _error_ratios(fit: Fit, axis: int) -> np.ndarray:
    """Errors over sigmas: of odometry and of closures, or of their translation and rotation."""
    squares, redundancy = (each[: CLOSURE + 1].sum(1 - axis) for each in _sums(fit))
    return np.sqrt((squares + 10) / (redundancy + 10))  # with ten imaginary errors that are as tied


def separated(fit: Fit) -> np.ndarray | None:
    """Factors just far enough apart to overrule the stated ratio of odometry to closures, if the
    two are tied and their errors differ. The kernel and the tie hide much of such a difference."""
    factors, ratio = fit.store.model["factors"].copy(), _error_ratios(fit, BY_FAMILY)
    tied = (factors[ODOMETRY] == factors[CLOSURE]).all() and not says_same_place(fit.store)
    if not tied:
        return None
    # Closures stated far sharper than a step leave all the error to the odometry, and show none.
    variances = fit.store.totals["variances"]
    sharper = np.exp(np.log(variances[ODOMETRY] / variances[CLOSURE]).mean() / 2)
    if ratio.max() < HINT * ratio.min():
        factors[CLOSURE] *= sharper
        return factors / np.sqrt(2) if sharper > PRIORS.overruled[0] else None
    factors[:2] *= ratio.min()
    factors[np.argmax(ratio)] *= 1.01 * PRIORS.overruled[0]
    return factors


def parts_separated(fit: Fit) -> np.ndarray | None:
    """The same for the stated ratio of translation to rotation. The map puts its strain into the
    part that is stated too loose, so that one's errors do not look as small as they are."""
    factors, ratio = fit.store.model["factors"].copy(), _error_ratios(fit, BY_PART)
    tied = (factors[:2, 0] == factors[:2, 1]).all() and not says_same_place(fit.store)
    if not tied or ratio.max() < HINT * ratio.min():
        return None
    factors[~_REFERENCES] *= ratio.max()
    factors[~_REFERENCES, np.argmin(ratio)] /= 1.01 * PRIORS.overruled[1]
    return factors if HINT * factors[:2].max() > 1 else None  # else the prior keeps the ratio


def tied_again(fit: Fit) -> np.ndarray | None:
    """One factor for odometry and closures, if they have two that their errors no longer prove."""
    store = fit.store
    if np.ptp(store.model["factors"][: CLOSURE + 1]) == 0 or says_same_place(store):
        return None
    _, factors = _best(store, *_sums(fit), may_stay=False)
    return factors if np.ptp(factors[: CLOSURE + 1]) == 0 else None


def scan(store: Store) -> np.ndarray:
    """The factors, scaled alike, under which the excluded closures are best explained.

    Each is taken alone, as true or false with even odds, by the findings of its latest test.
    """
    rows, now = store.open_rows(accepted=False), store.model["factors"]
    found = store.verdicts[rows]
    found = found[
        (found["kind"] == CLOSURE) & ~found["exact"] & np.isfinite(found["expected"]).all(1)
    ]
    axes = found["measured"] & store.totals["axes"]
    counts = axes.astype(int) @ (store.parts[:, None] == store.parts)
    sigmas = found["expected"][:, store.parts] / np.sqrt(np.maximum(counts, 1) / (2 * np.pi))
    peaks = np.log(found["widths"] / np.where(axes, sigmas, found["widths"])).sum(1)
    logs = np.linspace(-EXTREME, EXTREME, SCAN_POINTS)[:, None]
    odds = peaks - axes.sum(1) * logs - 0.5 * found["chi2"] * np.exp(-2 * logs)
    scaled = np.log(now) + logs[..., None] * ~_REFERENCES[:, None]
    values = np.logaddexp(0.0, np.nan_to_num(odds, nan=-np.inf)).sum(1)
    values -= departure_cost(logs[:, 0], *PRIORS.noise_costs[:2])
    values -= size_cost(_log_noisiness(store), scaled).sum((1, 2))
    return limited(store, np.exp(scaled[np.argmax(values)]))


def nearest(store: Store, factors: np.ndarray) -> Proposal:
    """The factors that the prior allows, as near as may be to these."""
    redundancy = np.full((FAMILIES, 2), 10.0) * (store.totals["members"] > 0)[:, None]
    gain, factors = _best(store, redundancy * (factors / store.model["factors"]) ** 2, redundancy)
    return Proposal(gain, partial(store.set_noise, factors, store.slips))


def _best(
    store: Store, squares: np.ndarray, redundancy: np.ndarray, may_stay: bool = True
) -> tuple[float, np.ndarray]:
    """Maximise the prior plus the likelihood of these sums, over the ways to tie families."""
    families, best = _families(store), -np.inf
    now = chosen = families["now"]
    families["lowest"], families["highest"] = lowest, highest = _limits(store)
    families["squares"], families["redundancy"] = squares, redundancy
    tying = ~_REFERENCES & families["present"]
    for base in _bases(store):
        sums = np.array([(squares + CAUTION) * np.exp(2 * (now - base)), redundancy + CAUTION])
        alone = 0.5 * np.log(sums[0] / sums[1])
        families["base"], families["alone"] = base, base + alone
        # The common factor is the likeliest for some of the families that lie next to each other.
        ranked = sums[:, tying].reshape(2, 1, -1)[..., np.argsort(alone[tying], axis=None)]
        spans = np.triu(ranked.repeat(ranked.shape[-1], 1)).cumsum(-1)
        commons = 0.5 * np.log(spans[0][spans[1] > 0] / spans[1][spans[1] > 0])
        least = (lowest - base)[tying].max(initial=-EXTREME)
        most = (highest - base)[tying].min(initial=EXTREME)
        commons = np.concatenate(
            [(0.0, *(now - base)[CLOSURE], least, most), commons.clip(-EXTREME, EXTREME)]
        )
        if (value := maximise(families, commons, OPTIONS + may_stay, _rules(store))) > best:
            best, chosen = value, families["chosen"].copy()
    return best - log_prior(store), np.exp(chosen)
