"""Whether a pose may be within reach, and which few of those are worth a match."""

from __future__ import annotations

import numpy as np

from robust_backend.robust import cholesky
from robust_backend.solver.jit import Record, entry, fixed, inner, leaf, wide

MOST = 10  # candidates for one pose
SIGMAS = 3.0  # of the drift, that are allowed for
# A place has this many candidates at the most, within so many reaches of each other. Those of one
# pass are the last number apart, so that their reaches overlap.
PER_PLACE, PLACE, SPACING = 3, 1.5, 0.9
UNLIKELY = 6.0  # the further cost at the rim of a 95% ellipse

NEARBY_POSE = np.dtype(
    [
        ("offset", "f8", 3),  # its position, as seen from the new pose
        ("cost", "f8"),  # the likelier it is to be within reach, the lower
        ("travel", "f8"),
        ("segment", "i8"),
        ("row", "i8"),
    ],
    align=True,
)


@leaf
def cost_of(
    offset: tuple[float, float, float], spread: np.ndarray, reach: float, work: np.ndarray
) -> float:
    """For a pose whose offset has the covariance `spread`. Infinite if it is surely out of reach.

    Within reach, the cost is the squared distance in reaches. Beyond, it is over 1, and adds minus
    twice the log density of a Gaussian as wide as the reach and the drift together.
    """
    square = (offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2) / reach**2
    if square <= 1:
        return square
    factor, normal = work[:3], work[3]
    for row in range(3):
        normal[row] = offset[row] / reach
        for column in range(row + 1):
            factor[row, column] = (row == column) + (SIGMAS / reach) ** 2 * spread[row, column]
    log_determinant = cholesky.factorise(factor)
    chi2 = cholesky.whiten(factor, normal)
    length = cholesky.solve_transposed(factor, normal)
    # Along that normal, does a plane separate the ball of the reach from the drift's ellipsoid?
    if chi2 > np.sqrt(length) + np.sqrt(max(chi2 - length, 0.0)):
        return np.inf
    return 1 + SIGMAS**2 * chi2 + log_determinant


@leaf
def _distance(first: Record, second: Record) -> float:
    square = 0.0
    for k in range(3):
        square += (first.offset[k] - second.offset[k]) ** 2
    return np.sqrt(square)


@leaf
def _choose(
    found: np.ndarray, order: np.ndarray, reach: float, most: int, place: float, out: np.ndarray
) -> int:
    """Likeliest first, with at most so many within `place` of each other."""
    count = 0
    for index in order:
        new, crowd = found[index], 0
        for earlier in range(count):
            other = found[out[earlier]]
            distance = _distance(new, other) / reach
            same_pass = new.segment == other.segment and abs(new.travel - other.travel) < 2 * reach
            crowd += most if same_pass and distance < SPACING else distance < place
        if crowd < most:
            out[count] = index
            count += 1
            if count == len(out):
                break
    return count


@inner
def select(found: np.ndarray, reach: float, out: np.ndarray) -> int:
    """Put the rows of the candidates in `out`, and return their number."""
    order = np.argsort(found["cost"])
    count = _choose(found, order, reach, wide(PER_PLACE), np.float64(PLACE), out)
    # If there are more places than room, each gets one. If likely ones are still left out, the
    # candidates are spaced so that their reaches barely overlap.
    if count == len(out):
        count = _choose(found, order, reach, wide(1), np.float64(SPACING), out)
    if count == len(out) and found[out[-1]].cost - found[out[2]].cost < UNLIKELY:
        count = _choose(found, order, reach, wide(1), np.float64(PLACE), out)
    for place in range(count):
        out[place] = found[out[place]].row
    return count


@entry
def _select_among(found: np.ndarray, spread: np.ndarray, reach: float, out: np.ndarray) -> int:
    count, work = 0, np.empty((4, 3))
    for index in range(len(found)):
        found[index].cost = cost_of(fixed(found[index].offset), spread, reach, work)
        if found[index].cost < np.inf:
            found[count] = found[index]
            count += 1
    return select(found[:count], reach, out)


def select_among(found: np.ndarray, spread: np.ndarray, reach: float) -> list[int]:
    """The same from Python, for poses that share one covariance."""
    out = np.empty(MOST, np.int64)
    return list(out[: _select_among(found, np.array(spread), float(reach), out)].tolist())
