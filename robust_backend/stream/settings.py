"""The settings of the stream. All are fixed while a graph is open."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from numbers import Real

from robust_backend.config import Settings, setting
from robust_backend.errors import InputError

# For each `graph_type`, the message type of each of its inputs.
GRAPH_TYPES = {
    "pose_graph_tools": {"graph": "pose_graph_tools_msgs/msg/PoseGraph"},
    "rtabmap": {"graph": "rtabmap_msgs/msg/MapGraph"},
    "slam_toolbox": {
        "graph": "slam_toolbox/msg/PoseGraph",
        "graph_event": "slam_toolbox/msg/NewNodeEvent",
    },
}
MAX_ROBOTS = 256
_ROBOT_NAME = re.compile(r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


@dataclass(frozen=True)
class StreamConfig(Settings):
    """How messages become keyframes and edges, and where they are kept."""

    dimension: int = setting(3, "2 for x, y and yaw, or 3 for full poses.", choices=(2, 3))
    map_frame: str = setting("map", "The frame of the corrected outputs.")
    robots: tuple[str, ...] = setting(
        (),
        "The names of the robots, if there are several. Each name is a prefix of that robot's "
        "topics and pose names. Leave it empty for one robot.",
    )
    keyframe_source: str = setting(
        "auto",
        "Who picks the keyframes. With `odom`, the back-end picks them from that topic. With "
        "`odometry_edge`, the front-end sends an edge for each. With `auto`, each robot uses the "
        "topic on which its first message arrives.",
        choices=("auto", "odom", "odometry_edge"),
    )
    keyframe_distance: float = setting(
        0.5,
        "A new keyframe is made when the robot is this many metres from the last one.",
        minimum=0.001,
        maximum=1e6,
    )
    keyframe_angle: float = setting(
        0.35,
        "A new keyframe is made when the robot has turned this many radians since the last one.",
        minimum=0.001,
        maximum=4.0,
    )
    odometry_noise: str = setting(
        "motion_model",
        "Where the noise of `odom` comes from. `motion_model` ignores the messages' covariances, "
        "and uses the next three settings. `per_message` takes each covariance as that of the "
        "motion since the message before. `cumulative` takes it as that of the whole pose, and "
        "uses its growth.",
        choices=("motion_model", "per_message", "cumulative"),
    )
    translation_noise: float = setting(
        0.05,
        "For `motion_model`: the sigma of position after driving one metre, in metres.",
        minimum=1e-6,
        maximum=100,
    )
    rotation_noise: float = setting(
        0.01,
        "For `motion_model`: the sigma of rotation after driving one metre, in radians.",
        minimum=1e-6,
        maximum=10,
    )
    turn_noise: float = setting(
        0.03,
        "For `motion_model`: the sigma of rotation after turning one radian, in radians.",
        minimum=0.0,
        maximum=10,
    )
    jump_distance: float = setting(
        1.0,
        "If `odom` moves this many metres further between two messages than the robot's recent "
        "speed explains, a new segment starts. A smaller jump, of at least a quarter of this, "
        "keeps the segment but gets a large covariance.",
        minimum=0.001,
        maximum=1e9,
    )
    max_gap: float = setting(
        30.0,
        "If `odom` is silent for this many seconds and the robot has moved meanwhile, a new "
        "segment starts.",
        minimum=0.001,
        maximum=1e9,
    )
    clock_jump: float = setting(
        1.0,
        "If three stamps in a row go back by this many seconds, the clock is taken to have been "
        "set back, or the bag or simulator to have restarted.",
        minimum=0.001,
        maximum=1e9,
    )
    max_waiting: int = setting(
        10_000,
        "How many closures may wait for poses that have not arrived yet. The same limit applies "
        "separately to references.",
        minimum=1,
        maximum=1_000_000,
    )
    graph_type: str = setting(
        "none",
        "The front-end whose graph messages arrive on `graph`. That front-end then picks the "
        "keyframes.",
        choices=("none", *GRAPH_TYPES),
    )
    graph_axis_order: str = setting(
        "rotation_first",
        "The order of the axes in a `pose_graph_tools` covariance. Kimera follows GTSAM, and puts "
        "rotation first.",
        choices=("rotation_first", "translation_first"),
    )
    use_fix: bool = setting(
        False, "Use GNSS fixes from `fix`. The map's axes then point east, north and up."
    )
    use_imu: bool = setting(False, "Take roll and pitch from the orientation on `imu`.")
    use_pose_prior: bool = setting(False, "Use poses in the map frame from `pose_prior`.")
    datum: tuple[float, ...] = setting(
        (),
        "The latitude, longitude and altitude of the map's origin. If it is empty, the first fix "
        "is the origin.",
    )
    gnss_offset: tuple[float, ...] = setting(
        (0.0, 0.0, 0.0),
        "The antenna's x, y and z in the body frame, in metres. If all are zero, they are read "
        "from `/tf_static`.",
    )
    gnss_sigma: float = setting(
        3.0,
        "The horizontal sigma, in metres, for a fix that has no covariance.",
        minimum=1e-4,
        maximum=49.0,
    )
    imu_rotation: tuple[float, ...] = setting(
        (0.0, 0.0, 0.0),
        "The IMU's roll, pitch and yaw in the body frame, in radians. If all are zero, they are "
        "read from `/tf_static`.",
    )
    imu_sigma: float = setting(
        0.02,
        "The sigma, in radians, for an IMU orientation that has no covariance.",
        minimum=1e-6,
        maximum=1.0,
    )
    persist: bool = setting(True, "Keep every accepted input in a database.")
    database: str = setting(
        "",
        "The database file. If it exists, the map in it is resumed. If no file is named, a new "
        "one is made under the ROS home.",
    )
    localize: bool = setting(
        False, "Keep the map of `database` as it is, and only track the robot in it."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # ROS cannot type an empty list, so people write [""].
        object.__setattr__(self, "robots", tuple(name for name in self.robots if name != ""))
        self._check_robots()
        for name in ("gnss_offset", "imu_rotation", *(["datum"] if self.datum else [])):
            values = getattr(self, name)
            if len(values) != 3 or not all(_is_number(value) for value in values):
                raise InputError(f"{name} must be three finite numbers, not {list(values)}")
            object.__setattr__(self, name, tuple(map(float, values)))
        if self.datum and not (abs(self.datum[0]) <= 90 and abs(self.datum[1]) <= 360):
            raise InputError(f"datum must be latitude, longitude, altitude, not {list(self.datum)}")
        if not self.map_frame or self.map_frame.startswith("/"):
            raise InputError(
                f"map_frame must be a name with no leading '/', not {self.map_frame!r}"
            )
        if self.localize and not self.database:
            raise InputError("localize needs the map's file as database")
        if self.localize and self.graph_type != "none":
            raise InputError("localize cannot read graph messages; set graph_type to none")
        if self.graph_type != "none" and self.keyframe_source == "odom":
            raise InputError(f"with graph_type {self.graph_type}, keyframe_source cannot be odom")

    @property
    def robot_count(self) -> int:
        """One, unless `robots` names several."""
        return max(1, len(self.robots))

    def _check_robots(self) -> None:
        for name in self.robots:
            if not (isinstance(name, str) and _ROBOT_NAME.fullmatch(name)):
                raise InputError(f"robots: {name!r} cannot be part of a topic name")
        if len(set(self.robots)) != len(self.robots) or len(self.robots) > MAX_ROBOTS:
            raise InputError(f"robots must be at most {MAX_ROBOTS} different names")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
