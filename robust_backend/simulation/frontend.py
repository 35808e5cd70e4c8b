"""An honest front-end: noisy odometry along a route, and true closures where it revisits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_banded
from scipy.spatial import KDTree

from robust_backend.config import Settings, setting
from robust_backend.geometry import arrays
from robust_backend.graph import MAX_POSES, Kind
from robust_backend.simulation.accuracy import positions
from robust_backend.simulation.routes import ROUTES, Route, drive
from robust_backend.simulation.world import Edges, World, by_axis

_NEIGHBOURS = 24  # nearby poses that place recognition compares each pose with
_CHUNK = 50_000  # poses whose neighbours are held in memory at once
_TAIL = 4  # degrees of freedom of the heavy-tailed noise


@dataclass(frozen=True)
class Scenario(Settings):
    """A robot, its route and its sensors. Poses are about a metre and a second apart."""

    route: str = setting("roads", "The kind of place.", choices=tuple(ROUTES))
    dimension: int = setting(2, "Planar or spatial poses.", choices=(2, 3))
    poses: int = setting(1000, "The length of the run.", minimum=20, maximum=MAX_POSES)
    translation_sigma: float = setting(0.02, "Odometry noise a step, in metres.", minimum=1e-9)
    rotation_sigma: float = setting(0.003, "Odometry noise a step, in radians.", minimum=1e-9)
    bias: float = setting(0.0, "Unstated error of each step's length and turn, in sigmas.")
    correlation: float = setting(
        0.0, "Unstated correlation of one step's noise with the next.", minimum=0, maximum=0.999
    )
    heavy_tails: bool = setting(False, "Student's t noise of the same variance, not Gaussian.")
    closure_rate: float = setting(
        0.5, "Closures for each pose on known ground.", minimum=0, maximum=_NEIGHBOURS
    )
    closure_noise: float = setting(1.0, "A closure's sigmas over a step's.", minimum=1e-6)
    tilt_drift: float = setting(0.0, "Unstated error in pitch, in radians a step (3D).")

    def describe(self) -> str:
        """The route, and what else differs from the defaults."""
        words = [f"{self.route} {self.dimension}D {self.poses} poses"]
        for name, value in list(vars(self).items())[3:]:
            if value != getattr(Scenario, name):
                words.append(name if value is True else f"{name}={value:.2g}")
        return " ".join(words)


def simulate(scenario: Scenario | None = None, seed: int = 0) -> World:
    """A run without faults. The same scenario and seed give the same run."""
    scenario = scenario or Scenario()
    rng, route = np.random.default_rng(seed), ROUTES[scenario.route]
    truth = drive(route, scenario.poses, scenario.dimension, rng)
    truth = arrays.between(truth[0], truth)
    odometry = _odometry(scenario, truth, rng)
    ends = _revisits(route, truth, scenario.closure_rate, rng)
    sigmas = scenario.closure_noise * _step_sigmas(scenario)
    noise = _unit_noise(scenario, len(ends), rng)
    closures = _measure(Kind.CLOSURE, truth, ends, noise, sigmas)
    ids = np.arange(scenario.poses, dtype=np.uint64)
    world = World(ids, truth, ids.astype(float), odometry, scenario.describe())
    return world.changed(f"{len(closures)} true closures", edges=odometry + closures)


def _step_sigmas(scenario: Scenario) -> np.ndarray:
    return by_axis(scenario.dimension, scenario.translation_sigma, scenario.rotation_sigma)


def _unit_noise(scenario: Scenario, count: int, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal((count, len(_step_sigmas(scenario))))
    if scenario.heavy_tails:
        noise *= np.sqrt((_TAIL - 2) / rng.chisquare(_TAIL, (count, 1)))
    return noise


def _odometry(scenario: Scenario, truth: np.ndarray, rng: np.random.Generator) -> Edges:
    count, memory = len(truth) - 1, scenario.correlation
    fresh = _unit_noise(scenario, count, rng)
    fresh[1:] *= np.sqrt(1 - memory**2)
    bands = np.array([np.ones(count), np.full(count, -memory)])
    noise = solve_banded((1, 0), bands, fresh)  # noise[k] = memory * noise[k - 1] + fresh[k]
    noise[:, [0, -1]] += scenario.bias * rng.choice([-1, 1], 2)
    if scenario.dimension == 3:
        noise[:, 4] += scenario.tilt_drift / scenario.rotation_sigma
    ends = np.arange(count)[:, None] + [0, 1]
    return _measure(Kind.ODOMETRY, truth, ends, noise, _step_sigmas(scenario))


def _measure(
    kind: Kind, truth: np.ndarray, ends: np.ndarray, noise: np.ndarray, sigmas: np.ndarray
) -> Edges:
    """Edges whose residual at the truth is `noise * sigmas`."""
    exact = arrays.between(truth[ends[:, 0]], truth[ends[:, 1]])
    measurements = arrays.compose(exact, arrays.inverse(arrays.exp(noise * sigmas)))
    return Edges.of(kind, ends, measurements, np.diag(sigmas**-2.0))


def _revisits(route: Route, truth: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """(older, newer) pairs: each pose is matched with `rate` of the nearest older ones."""
    points, yaw = positions(truth), arrays.to_2d(truth)[:, 2]
    tree, pairs = KDTree(points), []
    wanted = np.floor(rate + rng.random(len(truth)))
    last = np.zeros((0, 2), int)
    for start in range(0, len(truth), _CHUNK):
        newer = np.arange(start, min(start + _CHUNK, len(truth)))
        _, older = tree.query(points[newer], _NEIGHBOURS, distance_upper_bound=route.reach)
        known = older <= newer[:, None] - route.gap  # a missing neighbour is len(truth)
        turn = yaw[np.where(known, older, 0)] - yaw[newer, None]
        known &= np.cos(turn) >= np.cos(route.view)
        rows, columns = np.nonzero(known)
        candidates = np.c_[older[rows, columns], newer[rows]]
        pairs.append(candidates[known.cumsum(axis=1)[rows, columns] <= wanted[newer[rows]]])
        last = candidates[-1:] if len(candidates) else last
    found = np.concatenate(pairs)
    return found if len(found) or rate == 0 else last  # even a sparse front-end closes one loop
