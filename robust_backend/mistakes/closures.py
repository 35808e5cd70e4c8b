"""Closures that are inverted, in a sensor's frame or copied, and covariances in the wrong order."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy.special import chdtri

from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind
from robust_backend.mistakes.cycles import Cycles, measurements, usable
from robust_backend.result import Result
from robust_backend.robust.store.insertion import ROUNDING
from robust_backend.robust.store.neighbours import NEARBY

FEWEST = 12  # cycles or closures behind any finding
CLEARLY = 3.0  # times smaller or larger: a change in a cycle's error that noise seldom makes
MENDED = 0.1  # the least share of the cycles that a change must mend; many cannot tell
OUTNUMBER = 8  # times as many as it spoils
BETTER = 0.05  # in the mean log of the errors: less does not tell two explanations apart
RIGHT = 1.5  # the factor within which sigmas fit the errors
ITERATIONS = 12  # of the fit of a mounting


def misdirected(cycles: Cycles) -> str | None:
    """Do the closures measure the motion backwards, or that of a sensor and not of the body?"""
    if len(np.unique(cycles.rows)) < FEWEST:
        return None
    if _mends(cycles, inverted := arrays.inverse(cycles.closures)):
        turned = np.array([0, 0, np.pi])
        turned = _in_body(cycles, turned if cycles.dimension == 2 else arrays.to_3d(turned))
        clear = _cost(cycles, turned) > _cost(cycles, inverted) + BETTER
        return (
            "The closures are inverted: they give the first pose as seen from the second, so swap "
            "their two ids or invert their measurements"
            + (
                "."
                if clear
                else ", unless their sensor faces backwards, which looks the same here."
            )
        )
    mounting = _fit_mounting(cycles)
    if not _mends(cycles, _in_body(cycles, mounting)):
        return None
    return (
        f"The closures are in the frame of a sensor that is mounted at {_place(mounting)}: send "
        "mounting * closure * inverse(mounting), which is in the odometry's frame."
    )


def _scaled_errors(cycles: Cycles, closures: np.ndarray) -> np.ndarray:
    """In radians and shares of a cycle's side, and over the root of its number of edges."""
    errors, lengths = cycles.errors(closures), cycles.lengths
    errors[:, : cycles.dimension] /= (lengths + np.median(lengths) + 1e-300)[:, None]
    return errors / np.sqrt(cycles.steps + 2)[:, None]


def _sizes(cycles: Cycles, closures: np.ndarray) -> np.ndarray:
    return np.linalg.norm(_scaled_errors(cycles, closures), axis=1) + ROUNDING


def _cost(cycles: Cycles, closures: np.ndarray) -> float:
    return float(np.log(_sizes(cycles, closures)).mean())


def _mends(cycles: Cycles, closures: np.ndarray) -> bool:
    ratios = _sizes(cycles, cycles.closures) / _sizes(cycles, closures)
    mended, spoiled = (ratios > CLEARLY).sum(), (ratios < 1 / CLEARLY).sum()
    return bool(mended >= max(FEWEST, MENDED * len(cycles), OUTNUMBER * spoiled))


def _in_body(cycles: Cycles, mounting: np.ndarray) -> np.ndarray:
    return arrays.compose(arrays.compose(mounting, cycles.closures), arrays.inverse(mounting))


def _fit_mounting(cycles: Cycles) -> np.ndarray:
    """Hand-eye calibration, reweighted against false closures, from the best of some turns."""
    from scipy.spatial.transform import Rotation

    if cycles.dimension == 2:
        starts = np.outer(np.arange(8) * np.pi / 4, [0, 0, 1])
    else:
        starts = np.c_[np.zeros((24, 3)), Rotation.create_group("O").as_quat()]
    mounting = min(starts, key=lambda each: _cost(cycles, _in_body(cycles, each)))
    side = cycles.dimension
    units = np.where(np.arange(3 * side - 3) < side, np.median(cycles.lengths), 1.0)
    for _ in range(ITERATIONS):
        nudged = arrays.compose(arrays.exp(1e-6 * np.diag(units)), mounting)
        errors, *others = (
            _scaled_errors(cycles, _in_body(cycles, each)) for each in (mounting, *nudged)
        )
        squares = (errors**2).sum(1, keepdims=True)
        weights = (squares + np.median(squares) + ROUNDING**2) ** -0.5
        jacobian = ((np.array(others) - errors) * weights / 1e-6).reshape(len(units), -1).T
        # The cut-off leaves alone what the route does not show, such as the height on level ground.
        step = np.linalg.lstsq(jacobian, -(errors * weights).ravel(), rcond=0.02)[0]
        mounting = arrays.compose(arrays.exp(units * step), mounting)
        if np.abs(step).max() < 1e-3:
            break
    turned = np.r_[np.zeros(side), mounting[side:]]
    costs = [_cost(cycles, _in_body(cycles, each)) for each in (mounting, turned)]
    return mounting if costs[0] < costs[1] - BETTER else turned


def _place(mounting: np.ndarray) -> str:
    if len(mounting) == 3:
        x, y, yaw = np.r_[mounting[:2].round(2), np.degrees(mounting[2]).round(1)] + 0.0
        return f"x {x:.2f}, y {y:.2f} m with yaw {yaw:.1f} degrees"
    x, y, z = np.round(mounting[:3], 2) + 0.0
    turn = arrays.rotation_matrices(mounting)
    sines = turn[2, 1], -turn[2, 0], turn[1, 0]
    cosines = turn[2, 2], np.hypot(turn[2, 1], turn[2, 2]), turn[0, 0]
    roll, pitch, yaw = np.round(np.degrees(np.arctan2(sines, cosines)), 1) + 0.0
    return f"x {x:.2f}, y {y:.2f}, z {z:.2f} m with roll {roll}, pitch {pitch}, yaw {yaw} degrees"


def swapped_blocks(cycles: Cycles) -> str | None:
    """Do the errors fit the stated sigmas only once translation and rotation change places?"""
    stated = np.isfinite(cycles.closure_variances + cycles.step_variances).all(1)
    stated &= cycles.steps <= 2 * NEARBY
    if len(np.unique(cycles.rows[:, stated])) < 2 * FEWEST:
        return None
    squares, side = cycles.errors(cycles.closures) ** 2, cycles.dimension
    squares = np.c_[squares[:, :side].sum(1), squares[:, side:].sum(1)] + ROUNDING**2
    squares /= chdtri([side, 2 * side - 3], 0.5)

    def log_factors(order: tuple[int, ...]) -> np.ndarray:
        """Real sigmas over stated, with the odometry's and the closures' blocks in this order."""
        variances = cycles.steps[:, None] * cycles.step_variances[:: order[0]]
        variances = variances + cycles.closure_variances[:, :: order[1]]
        variances[:, 0] += variances[:, 1] * cycles.lengths**2 / side
        return 0.5 * np.log(np.median((squares / variances)[stated], axis=0))

    factors = {order: log_factors(order) for order in product((1, -1), repeat=2)}
    best = min(factors, key=lambda order: np.abs(factors[order]).sum())
    if np.abs(factors[best]).max() > np.log(RIGHT) or np.abs(factors[1, 1]).max() < np.log(CLEARLY):
        return None
    names = [name for name, way in zip(("odometry", "closures"), best) if way < 0]
    return (
        f"The covariances of the {' and the '.join(names)} have their blocks swapped: put "
        "translation first and rotation second."
    )


def copied(graph: Graph, result: Result) -> str | None:
    """Are most closures the product of a few steps of odometry?"""
    rows, ends = usable(graph, result, Kind.CLOSURE)
    short = (np.ptp(ends, axis=1) <= NEARBY) & (np.ptp(result.segments[ends], axis=1) == 0)
    stated, side = measurements(graph, rows[short]), graph.dimension
    reckoned = arrays.between(*result.dead_reckoning[ends[short].T])
    errors = np.abs(arrays.log(arrays.between(stated, reckoned)))
    lengths = np.linalg.norm(stated[:, :side], axis=1, keepdims=True)
    exact = (errors[:, :side] <= ROUNDING * lengths).all(1) & (errors[:, side:] <= ROUNDING).all(1)
    if exact.sum() < max(FEWEST, len(rows) / 2):
        return None
    return (
        f"{exact.sum():,} of the {len(rows):,} closures are copies of the odometry, which add "
        "nothing: match the scans or images of their two keyframes, or do not send them."
    )
