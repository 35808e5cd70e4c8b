"""The node and a simulated front-end: ros2 launch robust_backend demo.launch.py rviz:=true

Without RViz the launch ends when the front-end has printed its errors.
"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit

from robust_backend.ros import launching


def generate_launch_description():
    return LaunchDescription(
        [
            *launching.common_arguments(use_sim_time="true"),
            DeclareLaunchArgument(
                "out", default_value="demo_result", description="The folder for the picture."
            ),
            DeclareLaunchArgument("poses", default_value="1000", description="The run's length."),
            DeclareLaunchArgument(
                "rate", default_value="50", description="Times faster than real time."
            ),
            OpaqueFunction(function=start),
        ]
    )


def start(context):
    options = [f"--{name}={launching.argument(context, name)}" for name in ("out", "poses", "rate")]
    if not launching.is_true(context, "use_sim_time"):
        options.append("--no-clock")
    front_end = launching.front_end(context, "demo", "--attach", *options)
    node = launching.backend_node(context, dimension=2, persist=False)
    actions = [node, launching.rviz(context), front_end]
    if not launching.is_true(context, "rviz"):
        finish = OnProcessExit(target_action=front_end, on_exit=Shutdown(reason="the demo is over"))
        actions.append(RegisterEventHandler(finish))
    return actions
