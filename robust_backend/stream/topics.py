"""The names and types of the inputs and outputs."""

from __future__ import annotations

from typing import NamedTuple

from robust_backend.stream.settings import GRAPH_TYPES, StreamConfig

ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
TRANSFORMS_TYPE = "tf2_msgs/msg/TFMessage"
CLOSURE_ROLES = ("loop_closure", "trusted_closure", "vetoed_closure")
REFERENCE_TYPES = {
    "fix": "sensor_msgs/msg/NavSatFix",
    "imu": "sensor_msgs/msg/Imu",
    "pose_prior": "geometry_msgs/msg/PoseWithCovarianceStamped",
}
GRAPH_ROLES = ("graph", "graph_event")


class Input(NamedTuple):
    """One subscription. `role` and `robot` are what `Pipeline.receive` takes."""

    topic: str
    role: str
    type: str
    robot: int


QUERY = Input("pose_query", "pose_query", ODOMETRY_TYPE, 0)
"""Only the node listens to it. It changes nothing, so it is neither stored nor replayed."""


class Timed(NamedTuple):
    """A serialised (CDR) message and when to send it, in nanoseconds."""

    stamp: int
    topic: str
    type: str
    data: bytes


def inputs(settings: StreamConfig) -> list[Input]:
    """Everything that feeds the map under these settings."""
    references = {
        role: name for role, name in REFERENCE_TYPES.items() if getattr(settings, f"use_{role}")
    }
    own = {"odom": ODOMETRY_TYPE, "odometry_edge": ODOMETRY_TYPE}
    own |= references | GRAPH_TYPES.get(settings.graph_type, {})
    if settings.localize:
        own["initialpose"] = REFERENCE_TYPES["pose_prior"]
    shared = dict.fromkeys(CLOSURE_ROLES, ODOMETRY_TYPE)
    if settings.use_fix or settings.use_imu:
        shared["tf_static"] = TRANSFORMS_TYPE
    return [
        Input(input_topic(settings, robot, role), role, name, robot)
        for robot in range(settings.robot_count)
        for role, name in own.items()
    ] + [Input(input_topic(settings, 0, role), role, name, 0) for role, name in shared.items()]


def input_topic(settings: StreamConfig, robot: int, role: str) -> str:
    """Such as `odom`, `rover2/odom` or `loop_closure`."""
    if role == "tf_static":
        return "/tf_static"
    if role in (*CLOSURE_ROLES, QUERY.role) or not settings.robots:
        return role
    return f"{settings.robots[robot]}/{role}"


def output_topic(settings: StreamConfig, robot: int, name: str) -> str:
    """Such as `~/path` or `~/rover2/path`."""
    return f"~/{input_topic(settings, robot, name)}"
