"""Play simulated scans, or a bag's, to the laser front-end and the back-end, and draw the map."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import laser_front_end as front_end
import laser_simulator as simulator
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from nav_msgs.msg import OccupancyGrid, Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import LaserScan, PointCloud2

from robust_backend.cli.progress import compile_solver, progress_bar
from robust_backend.errors import BackendError, InputError
from robust_backend.formats.bags.reader import Bag, as_cdr
from robust_backend.formats.trajectories import write_tum
from robust_backend.ros.clients.client import BackendClient, client_node
from robust_backend.ros.clients.process import NodeProcess, keep_ros_local
from robust_backend.simulation.accuracy import absolute_error

BACKEND_SETTINGS = ["dimension=2", "keyframe_source=odometry_edge", "persist=false"]
SIMULATED_LASER = [
    *(f"laser_{name}={value}" for name, value in zip(("x", "y", "yaw"), simulator.LASER_POSE)),
    "laser_upside_down=true",
]
START = 1000.0  # seconds on the simulated clock
LARGEST_LEAD = 30  # keyframes that are played before the front-end has sent their edges


@dataclass
class Outcome:
    settings: dict[str, Any]  # the front-end's
    verdict: str
    stamps: np.ndarray  # of the keyframes
    paths: dict[str, np.ndarray]
    scans: list[LaserScan]  # of the keyframes
    grid: OccupancyGrid


def simulated_messages(drive: simulator.Drive) -> list[Any]:
    messages: list[Any] = []
    for when, pose in zip(drive.odometry_times, drive.odometry):
        odometry = front_end.constraint(0, 0, pose, np.eye(3))
        odometry.header.frame_id, odometry.child_frame_id = "odom", "base_link"
        odometry.header.stamp = Time(seconds=START + when).to_msg()
        messages.append(odometry)
    for when, ranges in zip(drive.scan_times, drive.ranges):
        scan = LaserScan(range_min=simulator.RANGE_MIN, range_max=simulator.RANGE_MAX)
        scan.header.frame_id, scan.header.stamp = "laser", Time(seconds=START + when).to_msg()
        scan.angle_min, scan.angle_max = simulator.ANGLES[[0, -1]].tolist()
        scan.angle_increment = float(simulator.ANGLES[1] - simulator.ANGLES[0])
        scan.ranges.extend(ranges)
        messages.append(scan)
    return sorted(messages, key=front_end.seconds)


def recorded_messages(path: Path, scan: str, odom: str) -> list[Any]:
    wanted = {f"/{scan.lstrip('/')}": LaserScan, f"/{odom.lstrip('/')}": Odometry}
    with Bag([path]) as bag:
        classes = {}
        for name, kind in wanted.items():
            topics = [each for each, topic in bag.topics.items() if kind.__name__ in topic.type]
            if not (found := {name, name[1:]} & set(topics)):
                others = ", ".join(topics) or "none"
                raise InputError(f"{path} has no {kind.__name__} on {name}. It has: {others}")
            classes[found.pop()] = kind
        messages = [
            deserialize_message(as_cdr(connection, data), classes[connection.topic])
            for connection, _, data in bag.raw(classes)
        ]
        for note in bag.notes:
            print(note, file=sys.stderr)
    return sorted(messages, key=front_end.seconds)


class FrontEndProcess(NodeProcess):
    def __init__(self, arguments: Sequence[str], log: Path, environment: Mapping[str, str]) -> None:
        self.log, command = log, [sys.executable, front_end.__file__, *arguments]
        with log.open("wb") as output:
            self.child = subprocess.Popen(command, stdout=output, stderr=output, env=environment)


@contextmanager
def nodes(
    settings: Sequence[str], folder: Path, namespace: str, environment: Mapping[str, str]
) -> Iterator[Callable[[], None]]:
    """Start both nodes, the front-end with these settings. Yields a check that they still run."""
    ros = ["--ros-args", "-r", f"__ns:=/{namespace}", "-r", "/tf:=tf"]
    ours = [word for each in settings for word in ("-p", each.replace("=", ":=", 1))]
    theirs = [f"--set={each}" for each in BACKEND_SETTINGS]
    with (
        NodeProcess([*theirs, *ros], folder / "backend.log", environment) as backend,
        FrontEndProcess([*ros, *ours], folder / "front_end.log", environment) as laser,
    ):

        def check() -> None:
            backend.check()
            laser.check()

        yield check


def settings_of_front_end(client: BackendClient) -> dict[str, Any]:
    service: Any = client.node.create_client(GetParameters, "laser_front_end/get_parameters")
    client.wait(service.service_is_ready, "the front-end")
    answer = service.call_async(GetParameters.Request(names=list(front_end.PARAMETERS)))
    client.wait(answer.done, "the front-end's parameters")
    return dict(zip(front_end.PARAMETERS, map(parameter_value_to_python, answer.result().values)))


def wheel_poses(messages: Sequence[Any]) -> dict[float, np.ndarray]:
    """The odometry at the time of each scan that it covers."""
    odometry = [each for each in messages if isinstance(each, Odometry)]
    table = np.array([[front_end.seconds(m), *front_end.planar(m.pose.pose)] for m in odometry])
    times, x, y, yaw = table[np.isfinite(table).all(axis=1)].T
    stamps = np.array([front_end.seconds(each) for each in messages if isinstance(each, LaserScan)])
    stamps = stamps[(stamps >= times[0]) & (stamps <= times[-1])]
    columns = [np.interp(stamps, times, column) for column in (x, y, np.unwrap(yaw))]
    return dict(zip(stamps.tolist(), np.column_stack(columns)))


def expected_keyframes(wheels: dict[float, np.ndarray], settings: dict[str, Any]) -> list[float]:
    stamps = list(wheels)[:1]
    for stamp, pose in wheels.items():
        if front_end.far_enough(front_end.between(wheels[stamps[-1]], pose), settings):
            stamps.append(stamp)
    if len(stamps) < 3:
        raise InputError("the robot hardly moves while there are both scans and odometry")
    return stamps


def play(client: BackendClient, messages: Sequence[Any], rate: float) -> Outcome:
    """Publish as a robot's drivers do, at most `rate` times as fast, and collect the map."""
    node, edges, grids, moves = client.node, [], [], []
    publishers = {
        LaserScan: node.create_publisher(LaserScan, "scan", qos_profile_sensor_data),
        Odometry: node.create_publisher(Odometry, "odom", 1000),
    }
    node.create_subscription(Odometry, "odometry_edge", lambda edge: edges.append(edge), 10_000)
    settings, wheels = settings_of_front_end(client), wheel_poses(messages)
    expected = expected_keyframes(wheels, settings)
    client.wait(lambda: client.statuses, "the back-end")

    def wait_for_keyframe(stamp: float) -> None:
        client.wait(lambda: edges and front_end.seconds(edges[-1]) >= stamp, "the front-end")

    previous = front_end.seconds(messages[0])
    with progress_bar("driving", "message") as progress:
        for done, message in enumerate(messages, 1):
            stamp = front_end.seconds(message)
            if (behind := int(np.searchsorted(expected, previous)) - LARGEST_LEAD) > 0:
                wait_for_keyframe(expected[behind])
            time.sleep(min((stamp - previous) / rate, 10))
            publishers[type(message)].publish(message)
            previous = stamp
            progress(done, len(messages))
    wait_for_keyframe(expected[-2])  # a lost scan shifts the keyframes that follow it

    client.wait_until_received({node.resolve_topic_name("odometry_edge"): len(edges)})
    verdict = client.trigger("optimize")
    stamps, poses = client.path()
    # A new subscriber has every row sent again, and the map takes the stamp of the last rows.
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(OccupancyGrid, "map", lambda grid: grids.append(grid), latched)
    node.create_subscription(
        PointCloud2, "robust_backend/moved_keyframes", lambda rows: moves.append(rows), 10
    )
    client.wait(lambda: moves and grids and grids[-1].header == moves[-1].header, "the last map")

    edges = edges[: len(stamps) - 1]
    stamps = np.array([expected[0], *map(front_end.seconds, edges)])
    motions = [front_end.planar(edge.pose.pose) for edge in edges]
    yaws = [front_end.yaw_of(*pose[3:]) for pose in poses]
    corrected = np.column_stack([poses[:, :2], yaws])[: len(stamps)]
    counted = [front_end.between(wheels[stamps[0]], wheels[stamp]) for stamp in stamps]
    paths = {
        "wheels alone": np.array([front_end.compose(corrected[0], pose) for pose in counted]),
        "scan matching alone": np.array([*accumulate([corrected[0], *motions], front_end.compose)]),
        "with robust_backend": corrected,
    }
    scans = {front_end.seconds(each): each for each in messages if isinstance(each, LaserScan)}
    return Outcome(settings, verdict, stamps, paths, [scans[each] for each in stamps], grids[-1])


def true_path(drive: simulator.Drive, stamps: np.ndarray) -> np.ndarray:
    return drive.truth[np.searchsorted(START + drive.scan_times, stamps - 1e-3)]


def grid_along(path: np.ndarray, outcome: Outcome) -> OccupancyGrid:
    grid = front_end.Grid(outcome.settings)
    for keyframe, (pose, scan) in enumerate(zip(path, outcome.scans)):
        grid.draw(keyframe, pose, front_end.scan_points(scan, outcome.settings))
    return grid.message()


def save_picture(outcome: Outcome, errors: dict[str, float], file: Path) -> None:
    """The last panel is the front-end's own `map`. The others have its scans at other poses."""
    *uncorrected, _ = outcome.paths.values()
    grids = [*(grid_along(path, outcome) for path in uncorrected), outcome.grid]
    figure = Figure(figsize=(15, 4.6), layout="constrained")
    colours = ListedColormap(["#d5d9de", "white", "black"])
    for axes, (name, path), grid in zip(figure.subplots(1, 3), outcome.paths.items(), grids):
        cells = np.sign(grid.data).reshape(grid.info.height, grid.info.width)
        corner, size = grid.info.origin.position, grid.info.resolution
        y, x = np.nonzero(cells >= 0)
        if len(x):
            cells = cells[y.min() : y.max() + 1, x.min() : x.max() + 1]
            left, right = corner.x + size * np.array([x.min(), x.max() + 1])
            low, high = corner.y + size * np.array([y.min(), y.max() + 1])
            extent = (left, right, low, high)
            axes.imshow(cells, colours, vmin=-1, vmax=1, origin="lower", extent=extent)
        axes.plot(*path[:, :2].T, color="#1f77b4", linewidth=0.6)
        axes.set_title(f"{name}: {errors[name]:.2f} m off" if errors else name, fontsize=15)
        axes.set(xticks=[], yticks=[], facecolor=colours(0))
        axes.set_aspect("equal", "datalim")
    figure.savefig(file, dpi=110)


def run(options: argparse.Namespace) -> None:
    if not options.rate > 0 or options.seed < 0:
        raise InputError("--rate must be above 0, and --seed at least 0")
    if options.attach and options.set:
        raise InputError("with --attach, give the settings to the front-end itself")
    for each in options.set:
        if each.partition("=")[0] not in front_end.PARAMETERS:
            raise InputError(f"--set {each}: the names are {', '.join(front_end.PARAMETERS)}")
    drive, settings = None, options.set
    if options.bag:
        messages = recorded_messages(options.bag, options.scan, options.odom)
    else:
        drive, settings = simulator.simulate(options.seed), [*SIMULATED_LASER, *settings]
        messages = simulated_messages(drive)
    options.out.mkdir(parents=True, exist_ok=True)
    namespace = ""
    started: Any = nullcontext(lambda: None)
    if not options.attach:
        compile_solver(2)
        keep_ros_local()
        namespace = f"laser_demo_{os.getpid()}"
        started = nodes(settings, options.out, namespace, os.environ)
    with started as check, client_node("laser_demo", namespace) as node:
        outcome = play(BackendClient(node, check), messages, options.rate)

    print(f"The back-end: {outcome.verdict}")
    errors = {}
    if drive is not None:
        print("Distance from the true path (RMS, after rigid alignment):")
        for name, path in outcome.paths.items():
            errors[name] = absolute_error(path, true_path(drive, outcome.stamps))
            print(f"  {name:<22}{errors[name]:6.2f} m")
    write_tum(options.out / "path.tum", outcome.stamps, outcome.paths["with robust_backend"])
    save_picture(outcome, errors, options.out / "laser_map.png")
    print(f"Picture: {options.out / 'laser_map.png'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("example_result"), metavar="DIR", help="for the results")
    add("--seed", type=int, default=0, help="the same seed gives the same simulated drive")
    add("--bag", type=Path, help="play this MCAP, sqlite3 or ROS 1 bag instead")
    add("--scan", default="scan", metavar="TOPIC", help="the bag's LaserScan topic")
    add("--odom", default="odom", metavar="TOPIC", help="the bag's Odometry topic")
    add("--rate", type=float, default=100.0, help="at most this many times faster than real time")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for the front-end")
    add("--attach", action="store_true", help="use nodes that have just been started elsewhere")
    try:
        run(parser.parse_args())
    except (BackendError, OSError) as error:
        sys.exit(f"laser_demo: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
