"""`backend_node`: the process around the node."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from robust_backend.errors import BackendError, InputError
from robust_backend.ros import KILTED, is_at_least, require_ros
from robust_backend.ros.garbage import keep_collections_short

FAILED = 1
BAD_INPUT = 2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SWITCH_SECONDS = 0.0005  # how long the executor may wait for the solving thread to let it run
_WAKE_SECONDS = 0.2  # Python handles a signal only when the executor returns


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the node until it is interrupted.

    Returns 0; 1 if memory ran out or the database could not be finished; 2 if it could not start.
    """
    # Our own handler, before the slow imports: `ros2 launch` may send two signals at any time.
    signals: list[int] = []  # not an Event, whose lock a nested handler would wait for
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    sys.setswitchinterval(_SWITCH_SECONDS)
    keep_collections_short()
    try:
        return _run(*_parse(list(sys.argv[1:] if arguments is None else arguments)), signals)
    except BackendError as error:
        print(f"backend_node: error: {error}", file=sys.stderr)
        return BAD_INPUT
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _parse(arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings from `--config` and `--set`, and the arguments for ROS."""
    from robust_backend.ros.settings import ALL_SETTINGS
    from robust_backend.settings import KEYS_OF_ROS, add_settings_options, read_settings

    parser = argparse.ArgumentParser(
        prog="backend_node",
        description="The robust_backend ROS 2 node.",
        epilog="Everything from --ros-args on goes to ROS.",
    )
    add_settings_options(parser)
    split = arguments.index("--ros-args") if "--ros-args" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    settings = read_settings(ALL_SETTINGS, options.config, options.set)
    for_ros = ["--ros-args"]  # `use_sim_time` and the like, which are not our settings
    if options.config and b"ros__parameters" in Path(options.config).read_bytes():
        for_ros += ["--params-file", str(options.config)]
    for assignment in options.set:
        key, _, value = assignment.replace(":=", "=", 1).partition("=")
        if key.partition(".")[0] in KEYS_OF_ROS:
            for_ros += ["-p", f"{key}:={value}"]
    return settings, for_ros + arguments[split:]


def _run(settings: dict[str, Any], ros_arguments: list[str], signals: list[int]) -> int:
    require_ros()
    _lift_queue_limit()
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from robust_backend.ros.node import BackendNode
    from robust_backend.ros.worker import solver_is_busy

    try:
        rclpy.init(args=["", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS refused its arguments: {error}") from None
    node = BackendNode(settings)
    files = [name for flag, name in pairwise(ros_arguments) if flag == "--params-file"]
    node.parameters.expect_from(files)
    try:
        status = 0 if node.autostart() else BAD_INPUT
        if status == 0:
            _spin(node, signals)
    finally:
        node.close()
    if node.log.out_of_memory:
        node.log("error", "Out of memory, so the node stops. Its database can be resumed")
    if node.log.out_of_memory or node.database_failed:
        status = status or FAILED
    busy = solver_is_busy(patience=1.0)
    node.destroy_node()
    rclpy.shutdown()
    if busy:
        os._exit(status)  # unloading Python under a thread that is compiling can crash
    return status


def _lift_queue_limit() -> None:
    """Fast DDS takes this from a profile alone. One that the user has chosen stands."""
    variables = ["FASTRTPS_DEFAULT_PROFILES_FILE"]
    if is_at_least(KILTED):  # which still reads the former name, but warns of it
        variables.append("FASTDDS_DEFAULT_PROFILES_FILE")
    if not (any(map(os.environ.get, variables)) or any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))):
        os.environ[variables[-1]] = str(Path(__file__).with_name("fastdds.xml"))


def _spin(node: Any, signals: list[int]) -> None:
    from rclpy.executors import SingleThreadedExecutor

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not (signals or node.log.out_of_memory):
        try:
            executor.spin_once(_WAKE_SECONDS)
        except Exception as error:  # one bad message or request must not cost the robot its map
            node.log.fault(error)


if __name__ == "__main__":
    raise SystemExit(main())
