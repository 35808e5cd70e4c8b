"""Seeded worlds with known truth, for the demo, the tests and the benchmarks."""

from robust_backend.simulation.aliasing import (
    look_alike,
    parked_mismatch,
    repeated_look_alike,
    wrong_join,
)
from robust_backend.simulation.closure_faults import (
    copied_links,
    in_sensor_frame,
    inverted,
    near_misses,
    position_only,
    same_place,
)
from robust_backend.simulation.covariances import (
    constant_variances,
    misstated,
    swapped_blocks,
    unstated,
)
from robust_backend.simulation.faults import aliased, cut, nearby, scattered, slipped
from robust_backend.simulation.frontend import Scenario, simulate
from robust_backend.simulation.mixture import random_world
from robust_backend.simulation.odometry_faults import (
    exact_odometry,
    height_drift,
    jumped,
    kidnapped,
    steering_bias,
    tunnel,
)
from robust_backend.simulation.oracle_judge import OracleJudge, oracle, situation_solved
from robust_backend.simulation.reference_faults import (
    flipped_priors,
    gnss_creep,
    gnss_frozen,
    gnss_late,
    rtk_float,
)
from robust_backend.simulation.scoring import Judge, optimum
from robust_backend.simulation.sensors import with_gnss, with_gravity, with_pose_priors
from robust_backend.simulation.situations import SITUATIONS
from robust_backend.simulation.world import World

__all__ = [
    "Judge",
    "OracleJudge",
    "SITUATIONS",
    "Scenario",
    "World",
    "aliased",
    "constant_variances",
    "copied_links",
    "cut",
    "exact_odometry",
    "flipped_priors",
    "gnss_creep",
    "gnss_frozen",
    "gnss_late",
    "height_drift",
    "in_sensor_frame",
    "inverted",
    "jumped",
    "kidnapped",
    "look_alike",
    "misstated",
    "near_misses",
    "nearby",
    "optimum",
    "oracle",
    "parked_mismatch",
    "position_only",
    "random_world",
    "repeated_look_alike",
    "rtk_float",
    "same_place",
    "scattered",
    "simulate",
    "situation_solved",
    "slipped",
    "steering_bias",
    "swapped_blocks",
    "tunnel",
    "unstated",
    "with_gnss",
    "with_gravity",
    "with_pose_priors",
    "wrong_join",
]
