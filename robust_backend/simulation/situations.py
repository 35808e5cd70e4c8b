"""Small ready-made worlds, one for each kind of fault. `OracleJudge` says what solves them.

Each holds the evidence against its fault: true closures or references on both sides of it, or
odometry that is too good to bend that far.
"""

from __future__ import annotations

from collections.abc import Callable

from robust_backend.graph import Kind
from robust_backend.simulation import (
    aliasing,
    closure_faults,
    covariances,
    faults,
    odometry_faults,
    reference_faults,
    sensors,
)
from robust_backend.simulation.frontend import Scenario, simulate
from robust_backend.simulation.routes import AISLES_LAP
from robust_backend.simulation.world import World

_THIRD_AISLE = 62  # poses into a lap. From here the route repeats the shape of the first aisle.


def _building(seed: int, dimension: int = 2) -> World:
    return simulate(Scenario("corridors", dimension, 600, 0.02, 0.006), seed)


def _warehouse(seed: int, laps: int, dimension: int = 2) -> World:
    scenario = Scenario("aisles", dimension, laps * AISLES_LAP, 0.02, 0.004, closure_rate=0.8)
    return simulate(scenario, seed)


def _open_road(seed: int, dimension: int, sigma: float) -> World:
    """Good odometry and a fix at every pose, with no closures."""
    world = simulate(Scenario("loop", dimension, 500, 0.015, 0.0008, closure_rate=0), seed)
    return sensors.with_gnss(world, sigma, seed, heading=0.7)


def _overconfident_odometry(seed: int) -> World:
    return covariances.misstated(_building(seed), 0.04, kind=Kind.ODOMETRY)


def _overconfident_rotation(seed: int) -> World:
    return covariances.misstated(faults.scattered(_building(seed, 3), 0.2, seed), 3, rotation=0.05)


def _constant_variances(seed: int) -> World:
    world = covariances.constant_variances(_building(seed, 3), 1e-5, 1e-7, Kind.ODOMETRY)
    return covariances.constant_variances(world, 0.4, 0.4, Kind.CLOSURE)


def _swapped_blocks(seed: int) -> World:
    world = simulate(Scenario("aisles", 3, 4 * AISLES_LAP, 0.06, 0.002), seed)
    return covariances.swapped_blocks(faults.scattered(world, 0.15, seed))


def _exact_odometry(seed: int) -> World:
    return odometry_faults.exact_odometry(faults.scattered(_building(seed), 0.2, seed))


def _copied_links(seed: int) -> World:
    return closure_faults.copied_links(_building(seed))


def _position_only(seed: int) -> World:
    return closure_faults.position_only(_warehouse(seed, 4, 3))


def _same_place(seed: int) -> World:
    world = simulate(Scenario("aisles", 2, 6 * AISLES_LAP, 0.03, 0.015), seed)
    return closure_faults.same_place(world)


def _near_misses(seed: int) -> World:
    world = closure_faults.near_misses(_warehouse(seed, 4), 0.35, seed=seed)
    return covariances.constant_variances(world, 0.2, 0.2)


def _inverted_closures(seed: int) -> World:
    return closure_faults.inverted(_building(seed), 0.4, seed)


def _steering_bias(seed: int) -> World:
    world = faults.scattered(_warehouse(seed, 4), 0.15, seed)
    return odometry_faults.steering_bias(world, 0.006)


def _height_drift(seed: int) -> World:
    scenario = Scenario("loop", 3, 800, 0.01, 0.0002, closure_rate=1, closure_noise=4)
    return odometry_faults.height_drift(simulate(scenario, seed), 0.03)


def _tunnel(seed: int) -> World:
    return odometry_faults.tunnel(_warehouse(seed, 4, 3), 2 * AISLES_LAP + 4, 18)


def _kidnapped(seed: int) -> World:
    world = simulate(Scenario("aisles", 2, 4 * AISLES_LAP, closure_rate=1), seed)
    return odometry_faults.kidnapped(world, 2 * AISLES_LAP + 15, 35)


def _odometry_jump(seed: int) -> World:
    return odometry_faults.jumped(_open_road(seed, 3, 0.4), 270, 7, 12, seed)


def _late_look_alike(seed: int) -> World:
    return aliasing.look_alike(_warehouse(seed, 5), 3 * AISLES_LAP + _THIRD_AISLE, 45, seed)


def _repeated_look_alike(seed: int) -> World:
    return aliasing.repeated_look_alike(_warehouse(seed, 4), _THIRD_AISLE + 6, 8, seed)


def _parked_mismatch(seed: int) -> World:
    at = 2 * AISLES_LAP + _THIRD_AISLE + 10
    return aliasing.parked_mismatch(_warehouse(seed, 3), at, 150, seed)


def _wrong_join(seed: int) -> World:
    return aliasing.wrong_join(_warehouse(seed, 4, 3), 2 * AISLES_LAP + _THIRD_AISLE + 5, 7, seed)


def _gnss_creep(seed: int) -> World:
    return reference_faults.gnss_creep(_open_road(seed, 3, 0.1), 200, 60, 7, seed)


def _gnss_frozen(seed: int) -> World:
    return reference_faults.gnss_frozen(_open_road(seed, 2, 0.8), 180, 100)


def _rtk_float(seed: int) -> World:
    return reference_faults.rtk_float(_open_road(seed, 3, 0.03), seed=seed)


def _flipped_priors(seed: int) -> World:
    world = simulate(Scenario("corridors", 3, 400, 0.02, 0.006, closure_rate=0), seed)
    priors = sensors.with_pose_priors(world, seed=seed, every=5)
    return reference_faults.flipped_priors(priors, 0.3, seed=seed)


SITUATIONS: dict[str, Callable[[int], World]] = {
    "overconfident_odometry": _overconfident_odometry,
    "overconfident_rotation": _overconfident_rotation,
    "constant_variances": _constant_variances,
    "swapped_blocks": _swapped_blocks,
    "exact_odometry": _exact_odometry,
    "copied_links": _copied_links,
    "position_only": _position_only,
    "same_place": _same_place,
    "near_misses": _near_misses,
    "inverted_closures": _inverted_closures,
    "steering_bias": _steering_bias,
    "height_drift": _height_drift,
    "tunnel": _tunnel,
    "kidnapped": _kidnapped,
    "odometry_jump": _odometry_jump,
    "late_look_alike": _late_look_alike,
    "repeated_look_alike": _repeated_look_alike,
    "parked_mismatch": _parked_mismatch,
    "wrong_join": _wrong_join,
    "gnss_creep": _gnss_creep,
    "gnss_frozen": _gnss_frozen,
    "rtk_float": _rtk_float,
    "flipped_priors": _flipped_priors,
}
