"""The back-end on a robot: ros2 launch robust_backend backend.launch.py odom:=/wheel/odom"""

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from robust_backend.ros import launching


def generate_launch_description():
    return LaunchDescription([*launching.common_arguments(), OpaqueFunction(function=start)])


def start(context):
    return [launching.backend_node(context), launching.rviz(context)]
