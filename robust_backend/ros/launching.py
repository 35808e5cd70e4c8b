"""What the three launch files share. Only they import this module."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.conditions import IfCondition
from launch.launch_context import LaunchContext
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from robust_backend.errors import InputError
from robust_backend.stream.topics import CLOSURE_ROLES, GRAPH_ROLES, REFERENCE_TYPES

PACKAGE = "robust_backend"
TOPICS = (
    "odom",
    "odometry_edge",
    *CLOSURE_ROLES,
    *REFERENCE_TYPES,
    *GRAPH_ROLES,
    "initialpose",
    "pose_query",
    "/tf",
    "/tf_static",
)
BOOLEANS = ["true", "false", "True", "False"]


def common_arguments(use_sim_time: str = "") -> list[DeclareLaunchArgument]:
    return [
        DeclareLaunchArgument(
            "params_file",
            default_value=_config_file("backend.yaml"),
            description="The node's parameters, as YAML.",
        ),
        DeclareLaunchArgument(
            "use_sim_time",
            default_value=use_sim_time,
            choices=["", *BOOLEANS],
            description="Take the time from /clock. Empty leaves this to params_file.",
        ),
        DeclareLaunchArgument("namespace", default_value="", description="The node's namespace."),
        DeclareLaunchArgument(
            "rviz", default_value="false", choices=BOOLEANS, description="Show the map in RViz."
        ),
        *(
            DeclareLaunchArgument(
                topic.lstrip("/"), default_value=topic, description=f"The topic for {topic}."
            )
            for topic in TOPICS
        ),
    ]


def argument(context: LaunchContext, name: str) -> str:
    return str(context.launch_configurations[name])


def is_true(context: LaunchContext, name: str) -> bool:
    return argument(context, name).lower() == "true"


def backend_node(context: LaunchContext, **parameters: Any) -> Node:
    """The node, as the launch arguments describe it. `parameters` outrank the file's."""
    if argument(context, "use_sim_time"):
        parameters["use_sim_time"] = is_true(context, "use_sim_time")
    return Node(
        package=PACKAGE,
        executable="backend_node",
        namespace=argument(context, "namespace"),
        parameters=[params_file(context), *([parameters] if parameters else [])],
        remappings=_remappings(context),
        output="screen",
    )


def rviz(context: LaunchContext) -> Node:
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=argument(context, "namespace"),
        arguments=["-d", _config_file("backend.rviz")],
        parameters=[{"use_sim_time": is_true(context, "use_sim_time")}],
        remappings=_remappings(context),
        condition=IfCondition(argument(context, "rviz")),
    )


def front_end(context: LaunchContext, command: str, *words: str) -> ExecuteProcess:
    """`robust-backend play` or `demo`, publishing on the topics that the node listens to."""
    return ExecuteProcess(
        cmd=[
            ExecutableInPackage("robust-backend", PACKAGE),
            command,
            f"--namespace={argument(context, 'namespace')}",
            *(f"--remap={name}:={topic}" for name, topic in _remappings(context)),
            *words,
        ],
        name=command,
        output="screen",
        additional_env={"PYTHONUNBUFFERED": "1"},
    )


def params_file(context: LaunchContext) -> str:
    """Checked here, because launch_ros would carry on with the defaults."""
    path = Path(argument(context, "params_file")).expanduser()
    if not path.is_file():
        raise InputError(f"params_file: {path} is not a file")
    return str(path)


def _remappings(context: LaunchContext) -> list[tuple[str, str]]:
    chosen = [(topic, argument(context, topic.lstrip("/"))) for topic in TOPICS]
    return [(topic, choice) for topic, choice in chosen if choice != topic]


def _config_file(name: str) -> str:
    return str(Path(get_package_share_directory(PACKAGE), "config", name))
