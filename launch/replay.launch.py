"""The node against a recording: ros2 launch robust_backend replay.launch.py bag:=my_run

The node stays up afterwards, so that its map can be looked at and saved.
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.event_handlers import OnProcessIO

from robust_backend.errors import InputError
from robust_backend.ros import launching
from robust_backend.ros.settings import READY

DISCOVERY_SECONDS = "3"  # `ros2 bag play` does not wait for subscribers


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The recording to play."),
            DeclareLaunchArgument(
                "rate", default_value="1.0", description="Times faster than real time."
            ),
            DeclareLaunchArgument(
                "player",
                default_value="rosbag2",
                choices=["rosbag2", "robust-backend"],
                description="`ros2 bag play` plays every topic. `robust-backend play` plays only "
                "the node's inputs, finds them itself, and also reads ROS 1 bags.",
            ),
            *launching.common_arguments(use_sim_time="true"),
            OpaqueFunction(function=start),
        ]
    )


def start(context):
    node = launching.backend_node(context)
    waiting = [player(context)]

    def play_once_ready(event):
        return waiting.pop() if waiting and READY.encode() in event.text else None

    ready = OnProcessIO(target_action=node, on_stdout=play_once_ready, on_stderr=play_once_ready)
    return [RegisterEventHandler(ready), node, launching.rviz(context)]


def player(context):
    bag, rate = Path(launching.argument(context, "bag")), launching.argument(context, "rate")
    bag = bag.expanduser().absolute()
    if not bag.exists():
        raise InputError(f"bag: {bag} does not exist")
    if launching.argument(context, "player") == "robust-backend":
        config = f"--config={launching.params_file(context)}"
        return launching.front_end(context, "play", str(bag), f"--rate={rate}", config)
    options = ["--rate", rate, "--delay", DISCOVERY_SECONDS, "--disable-keyboard-controls"]
    return ExecuteProcess(
        cmd=["ros2", "bag", "play", str(bag), *options, "--clock"], name="play", output="screen"
    )
