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
        "Whether to publish the transform from the map frame to the odometry frame. `auto` "
        "publishes it unless `graph_type` is set, because those front-ends publish their own.",
        choices=("auto", "true", "false"),
    )
    tf_rate: float = setting(
        50.0,
        "How often that transform is published for each robot, in Hz.",
        minimum=0.1,
        maximum=1000.0,
    )
    transform_tolerance: float = setting(
        0.2,
        "How many seconds into the future the transform is stamped, so that a lookup at the "
        "present time succeeds.",
        minimum=0.0,
        maximum=60.0,
    )
    publish_rate: float = setting(
        5.0,
        "The highest rate at which the path, the tables and the markers are published, in Hz. "
        "Large maps are published less often.",
        minimum=0.001,
        maximum=1000.0,
    )
    candidate_reach: float = setting(
        2.0,
        "The distance, in metres, over which the front-end can match two keyframes. It decides "
        "which keyframes `~/candidates` suggests.",
        minimum=0.001,
        maximum=1e6,
    )
    silence_timeout: float = setting(
        5.0,
        "The diagnostics warn after this many seconds without odometry.",
        minimum=0.1,
        maximum=1e6,
    )
    save_folder: str = setting(
        "",
        "Each save makes a new result folder in this one. If it is empty, that is "
        "`robust_backend` under the ROS home.",
    )


ALL_SETTINGS = (Config, StreamConfig, NodeConfig)
