"""The laser front-end and the back-end, on a robot or a bag.

ros2 launch examples/laser.launch.py scan:=/base_scan odom:=/wheels/odometry laser_x:=0.2
ros2 launch examples/laser.launch.py bag:=my_run
"""

from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node

HERE = Path(__file__).resolve().parent
ARGUMENTS = {
    "scan": ("scan", "The LaserScan topic, on the robot or in the bag."),
    "odom": ("odom", "The Odometry topic, on the robot or in the bag."),
    "laser_x": ("0.0", "How far the laser is ahead of the body's origin, in metres."),
    "laser_y": ("0.0", "How far it is to the left."),
    "laser_yaw": ("0.0", "How far it is turned to the left, in radians."),
    "laser_upside_down": ("false", "Whether it hangs upside down."),
    "params_file": ("", "More parameters for either node, as YAML."),
    "use_sim_time": ("false", "Take the time from /clock."),
    "bag": ("", "A recording to play. The nodes stay up afterwards."),
    "rate": ("100", "Play the bag at most this many times faster than real time."),
    "out": ("example_result", "The folder for the picture and the path of the bag."),
    "python": ("python3", "The Python that has small_gicp."),
}


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def start(context: LaunchContext) -> list[Any]:
    given = context.launch_configurations
    files = [given["params_file"]] if given["params_file"] else []
    if files and not Path(files[0]).is_file():  # launch_ros would carry on without it
        raise FileNotFoundError(f"params_file: {files[0]} is not a file")
    clock = {"use_sim_time": given["use_sim_time"].lower() == "true"}
    laser = {name: float(given[name]) for name in ("laser_x", "laser_y", "laser_yaw")}
    laser["laser_upside_down"] = given["laser_upside_down"].lower() == "true"
    topics = [] if given["bag"] else [(name, given[name]) for name in ("scan", "odom")]
    actions = [
        Node(
            package="robust_backend",
            executable="backend_node",
            parameters=[clock, *files, {"dimension": 2, "keyframe_source": "odometry_edge"}],
            remappings=topics,
            output="screen",
        ),
        Node(
            executable=given["python"],
            exec_name="laser_front_end",
            arguments=[str(HERE / "laser_front_end.py")],
            parameters=[clock, laser, *files],
            remappings=topics,
            output="screen",
        ),
    ]
    if given["bag"]:
        options = [f"--{name}={given[name]}" for name in ("bag", "scan", "odom", "rate", "out")]
        command = [given["python"], "-u", str(HERE / "laser_demo.py"), "--attach", *options]
        actions.append(ExecuteProcess(cmd=command, name="laser_demo", output="screen"))
    return actions
