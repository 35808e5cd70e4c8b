"""The settings that only the node has. This module needs no ROS."""

from __future__ import annotations

from dataclasses import dataclass

from robust_backend.config import Config, Settings, setting
from robust_backend.stream.settings import StreamConfig

READY = "Active and listening"  # logged on activation; replay.launch.py waits for it


@dataclass(frozen=True)
class NodeConfig(Settings):
    """When and where the node publishes and saves."""

    autostart: bool = setting(
        True, "Configure and activate at the start. Turn it off under a lifecycle manager."
    )
    publish_tf: str = setting(
        "auto",
        "Publish the transform from the map to the odometry frame. `auto` does, except with a "
        "`graph_type`: such a front-end publishes its own, which its grid follows.",
        choices=("auto", "true", "false"),
    )
    tf_rate: float = setting(
        50.0, "Transforms per second, for each robot.", minimum=0.1, maximum=1000.0
    )
    transform_tolerance: float = setting(
        0.2,
        "Seconds by which a transform is dated ahead, so that a lookup at the present succeeds.",
        minimum=0.0,
        maximum=60.0,
    )
    publish_rate: float = setting(
        5.0,
        "The most times per second that the path, the tables and the markers are published. "
        "Large maps are published less often.",
        minimum=0.001,
        maximum=1000.0,
    )
    candidate_reach: float = setting(
        2.0,
        "Metres within which the front-end can match two keyframes, for `~/candidates`.",
        minimum=0.001,
        maximum=1e6,
    )
    silence_timeout: float = setting(
        5.0, "Seconds without odometry before the diagnostics warn.", minimum=0.1, maximum=1e6
    )
    save_folder: str = setting(
        "",
        "Where each save makes its own result folder. Empty means `robust_backend` under the ROS "
        "home.",
    )


ALL_SETTINGS = (Config, StreamConfig, NodeConfig)
