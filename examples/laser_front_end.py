"""A 2D laser front-end for robust_backend, to copy and change.

It matches `scan` to its last keyframes, starting from `odom`, and sends the motion on
`odometry_edge`. It matches the back-end's candidates too, and sends those that fit on
`loop_closure`. It draws `map` at the poses that the back-end gives.

A pose is (x, y, yaw), and its covariance is on the parent's axes, as in ROS.
"""

from __future__ import annotations

import signal
import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import rclpy
import small_gicp
from geometry_msgs.msg import Pose
from nav_msgs.msg import OccupancyGrid, Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import LaserScan, PointCloud2

BACKEND = "robust_backend"  # the name of its node
PARAMETERS = {
    "laser_x": 0.0,  # the laser's pose on the body, in metres and radians
    "laser_y": 0.0,
    "laser_yaw": 0.0,
    "laser_upside_down": False,
    "max_range": 20.0,  # metres; longer beams are left out
    "keyframe_distance": 0.5,  # metres
    "keyframe_angle": 0.35,  # radians
    "closure_overlap": 0.6,  # the share of a closure's points that must fit
    "resolution": 0.05,  # metres across a cell of the map
}
SPACING = 0.08  # metres between the points that are matched
SEARCH_DISTANCES = (1.0, 0.3, 0.12)  # metres to a point's partner, in each round of ICP
FEWEST_POINTS = 20
NEIGHBOURS = 8  # keyframes before and after a keyframe that fill in its surroundings
MATCH_SIGMA = 0.015  # metres: the error of a whole match, across a wall
NORMAL_VARIANCE = 0.015  # square radians by which noise may turn the normal of a wall
WHEEL_VARIANCES = np.array([0.05, 0.05, 0.06]) ** 2  # for each metre or radian of motion
LARGEST_LEAD = 10  # keyframes that may be sent before the back-end has reported them
PLANAR = np.ix_([0, 1, 5], [0, 1, 5])


def transform(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return points @ np.array([[cos, sin], [-sin, cos]]) + pose[:2]


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.append(transform(first, second[:2]), first[2] + second[2])


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    change = second - first
    return np.append(change[:2], (change[2] + np.pi) % (2 * np.pi) - np.pi)


def between(parent: np.ndarray, child: np.ndarray) -> np.ndarray:
    change = difference(parent, child)
    return np.append(transform(parent * [0, 0, -1], change[:2]), change[2])


def planar(pose: Pose) -> np.ndarray:
    q = pose.orientation
    return np.array([pose.position.x, pose.position.y, yaw_of(q.x, q.y, q.z, q.w)])


def yaw_of(x: float, y: float, z: float, w: float) -> float:
    return float(np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z))


def seconds(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def constraint(parent: int, child: int, pose: np.ndarray, information: np.ndarray) -> Odometry:
    message = Odometry(child_frame_id=str(child))
    message.header.frame_id = str(parent)
    place, turn = message.pose.pose.position, message.pose.pose.orientation
    place.x, place.y = pose[:2].tolist()
    turn.z, turn.w = float(np.sin(pose[2] / 2)), float(np.cos(pose[2] / 2))
    message.pose.covariance.reshape(6, 6)[PLANAR] = np.linalg.inv(information)
    return message


def laser_pose(settings: dict[str, Any]) -> np.ndarray:
    return np.array([settings["laser_x"], settings["laser_y"], settings["laser_yaw"]], float)


def scan_points(scan: LaserScan, settings: dict[str, Any]) -> np.ndarray:
    """The ends of the beams that hit something, in the body's frame."""
    ranges = np.array(scan.ranges, float)
    angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    if settings["laser_upside_down"]:
        angles = -angles
    hit = (ranges > scan.range_min) & (ranges < min(scan.range_max, settings["max_range"]))
    points = ranges[hit, None] * np.column_stack([np.cos(angles), np.sin(angles)])[hit]
    return transform(laser_pose(settings), points)


def far_enough(motion: np.ndarray, settings: dict[str, Any]) -> bool:
    distance, angle = np.hypot(*motion[:2]), abs(motion[2])
    return distance >= settings["keyframe_distance"] or angle >= settings["keyframe_angle"]


class Match(NamedTuple):
    pose: np.ndarray
    information: np.ndarray
    overlap: float  # the share of the source's points that lie on the target


def walls(points: np.ndarray) -> tuple[small_gicp.PointCloud, small_gicp.KdTree]:
    """small_gicp works in 3D, so stack the points into upright walls."""
    flat = small_gicp.voxelgrid_sampling(np.pad(points, ((0, 0), (0, 1))), SPACING).points()[:, :3]
    cloud = small_gicp.PointCloud(np.vstack([flat + [0, 0, z] for z in (-0.1, 0, 0.1)]))
    tree = small_gicp.KdTree(cloud)
    small_gicp.estimate_normals_covariances(cloud, tree, num_neighbors=12)
    return cloud, tree


def match(target_points: np.ndarray, source_points: np.ndarray, guess: np.ndarray) -> Match:
    """The pose of the source in the target's frame."""
    if min(len(target_points), len(source_points)) < FEWEST_POINTS:
        return Match(guess, np.zeros((3, 3)), 0.0)
    (target, tree), (source, _) = walls(target_points), walls(source_points)
    matrix = np.eye(4)
    matrix[:2, :2] = transform(guess * [0, 0, 1], np.eye(2)).T
    matrix[:2, 3] = guess[:2]
    for distance in SEARCH_DISTANCES:
        matrix = small_gicp.align(target, source, tree, matrix, "GICP", distance).T_target_source
    pose = np.append(matrix[:2, 3], np.arctan2(matrix[1, 0], matrix[0, 0]))

    points = transform(pose, source.points()[: source.size() // 3, :2])
    nearest, squares = tree.batch_nearest_neighbor_search(np.pad(points, ((0, 0), (0, 1))))
    fits = np.array(squares) < SEARCH_DISTANCES[-1] ** 2
    if fits.sum() < FEWEST_POINTS:
        return Match(guess, np.zeros((3, 3)), 0.0)
    normals, arms = target.normals()[nearest][fits, :2], points[fits] - pose[:2]
    return Match(pose, information_of(normals, arms), float(fits.mean()))


def information_of(normals: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """What walls with these normals, at these offsets from the robot, say about its pose."""

    def mean_square(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        jacobian = np.column_stack([x, y, arms[:, 0] * y - arms[:, 1] * x])
        return jacobian.T @ jacobian / len(jacobian)

    # Noisy normals seem to measure the motion along a corridor too. Take that part away.
    x, y = normals.T
    values, axes = np.linalg.eigh(mean_square(x, y) - NORMAL_VARIANCE * mean_square(-y, x))
    return axes * values.clip(0) @ axes.T / MATCH_SIGMA**2


class Grid:
    """Counts the scans that saw each cell and that hit it, so a scan can be taken out again."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.resolution, self.laser = float(settings["resolution"]), laser_pose(settings)[:2]
        self.corner = np.zeros(2, int)  # of the first cell, in cells
        self.counts = np.zeros((2, 1, 1), np.int32)  # seen and hit, by y and x
        self.drawn: dict[int, np.ndarray] = {}

    def draw(self, keyframe: int, pose: np.ndarray, points: np.ndarray) -> None:
        if keyframe in self.drawn:
            self._count(self.drawn[keyframe], points, -1)
        self._count(pose, points, 1)
        self.drawn[keyframe] = pose

    def message(self) -> OccupancyGrid:
        seen, hit = self.counts
        cells = np.where(seen == 0, -1, 100 * (4 * hit >= seen)).astype(np.int8)
        grid = OccupancyGrid()
        grid.data.frombytes(cells.tobytes())
        grid.info.resolution, (grid.info.height, grid.info.width) = self.resolution, cells.shape
        origin = grid.info.origin.position
        origin.x, origin.y = (self.corner * self.resolution).tolist()
        return grid

    def _count(self, pose: np.ndarray, points: np.ndarray, change: int) -> None:
        start = transform(pose, self.laser) / self.resolution
        ends = transform(pose, points) / self.resolution
        self._include(np.vstack([start, ends]))
        steps = np.linalg.norm(ends - start, axis=1).astype(int) + 1
        along = np.arange(steps.sum()) - np.repeat(steps.cumsum() - steps, steps)
        beams = np.repeat(ends, steps, axis=0)
        beams -= np.repeat((ends - start) / steps[:, None], steps, axis=0) * along[:, None]
        for counts, places in zip(self.counts, (beams, ends)):
            x, y = (np.floor(places).astype(int) - self.corner).T
            counts[y, x] += change  # once for a cell, however many beams it holds

    def _include(self, places: np.ndarray) -> None:
        cells, size = np.floor(places).astype(int) - self.corner, self.counts.shape[:0:-1]
        missing = np.array([-cells.min(axis=0), cells.max(axis=0) + 1 - size])
        if (missing > 0).any():
            more = np.where(missing > 0, missing + 64, 0)
            self.counts = np.pad(self.counts, np.array([[0, 0], more[:, 1], more[:, 0]]))
            self.corner -= more[0]


class Keyframe(NamedTuple):
    pose: np.ndarray  # by scan matching alone, so the back-end never moves it
    wheels: np.ndarray
    points: np.ndarray


class LaserFrontEnd(Node):
    def __init__(self) -> None:
        super().__init__("laser_front_end")
        any_type = ParameterDescriptor(dynamic_typing=True, read_only=True)
        self.settings: dict[str, Any] = {
            name: self.declare_parameter(name, default, any_type).value
            for name, default in PARAMETERS.items()
        }
        if not self.settings["resolution"] > 0:
            raise ValueError("resolution must be above 0")
        self.odometry: deque[tuple[float, np.ndarray]] = deque(maxlen=2000)
        self.scans: deque[LaserScan] = deque(maxlen=1000)  # waiting for odometry
        self.picked: deque[tuple[LaserScan, np.ndarray]] = deque(maxlen=1000)  # to be keyframes
        self.last_picked: np.ndarray | None = None
        self.keyframes: list[Keyframe] = []  # by id
        self.candidates: deque[Odometry] = deque(maxlen=1000)
        self.reported, self.last_sent = 0, 0.0
        self.moved: dict[int, np.ndarray] = {}
        self.grid, self.map_header = Grid(self.settings), None

        # A best-effort subscription hears both kinds of publisher.
        sensor = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.edges = self.create_publisher(Odometry, "odometry_edge", 1000)
        self.closures = self.create_publisher(Odometry, "loop_closure", 1000)
        self.maps = self.create_publisher(OccupancyGrid, "map", latched)
        self.create_subscription(Odometry, "odom", self.on_odometry, sensor)
        self.create_subscription(LaserScan, "scan", self.on_scan, sensor)
        self.create_subscription(Odometry, f"{BACKEND}/candidates", self.on_candidate, 1000)
        self.create_subscription(PointCloud2, f"{BACKEND}/moved_keyframes", self.on_moved, 1000)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # it runs on after a bag has ended
        self.work_timer = self.create_timer(0.005, self.work, clock=steady)
        self.map_timer = self.create_timer(1.0, self.publish_map, clock=steady)

    def warn(self, text: str) -> None:
        self.get_logger().warning(text, throttle_duration_sec=10.0)

    def on_odometry(self, message: Odometry) -> None:
        stamp, pose = seconds(message), planar(message.pose.pose)
        if not np.isfinite(pose).all():
            return self.warn("Dropping odometry that is not finite")
        if self.odometry and stamp < self.odometry[-1][0]:  # the clock has stepped back
            self.odometry.clear()
        self.odometry.append((stamp, pose))
        self.pick_keyframes()

    def on_scan(self, scan: LaserScan) -> None:
        if self.scans and seconds(scan) < seconds(self.scans[-1]):
            self.scans.clear()
        self.scans.append(scan)
        self.pick_keyframes()
        if self.scans and seconds(scan) - seconds(self.scans[0]) > 5:
            self.warn("Scans are waiting for odometry with their stamps")

    def on_candidate(self, candidate: Odometry) -> None:
        self.candidates.append(candidate)
        self.work_timer.reset()

    def pick_keyframes(self) -> None:
        while self.scans and self.odometry and seconds(self.scans[0]) <= self.odometry[-1][0]:
            scan = self.scans.popleft()
            stamp = seconds(scan)
            while len(self.odometry) > 1 and self.odometry[1][0] <= stamp:
                self.odometry.popleft()
            before, wheels = self.odometry[0]
            if stamp < before:
                self.warn("Dropping a scan that is older than the odometry")
                continue
            if stamp > before:
                after, later = self.odometry[1]
                wheels = wheels + difference(wheels, later) * (stamp - before) / (after - before)
            last = self.last_picked
            if last is None or far_enough(between(last, wheels), self.settings):
                self.picked.append((scan, wheels))
                self.last_picked = wheels
                self.work_timer.reset()

    def work(self) -> None:
        """Do one match. Closures go first, as each improves the candidates that follow."""
        ahead = len(self.keyframes) - self.reported > LARGEST_LEAD
        if self.candidates:
            self.try_candidate(self.candidates.popleft())
        elif self.picked and not self.backend_listens():
            self.warn("Waiting for the back-end")
        elif self.picked and (not ahead or time.monotonic() > self.last_sent + 1):
            self.add_keyframe(*self.picked.popleft())
            self.last_sent = time.monotonic()
        self.work_timer.reset()  # leaves time to take messages in
        if not (self.candidates or self.picked):
            self.work_timer.cancel()  # until the next reset

    def backend_listens(self) -> bool:
        """An edge that is sent before then is lost. A recorder may be listening too."""
        listeners = self.get_subscriptions_info_by_topic(self.edges.topic_name)
        return any(each.node_name == BACKEND for each in listeners)

    def surroundings(self, centre: int, before: int, after: int) -> np.ndarray:
        """The points of a stretch of keyframes, seen from one of them."""
        origin = self.keyframes[centre].pose
        stretch = self.keyframes[max(centre - before, 0) : centre + after + 1]
        return np.vstack([transform(between(origin, each.pose), each.points) for each in stretch])

    def add_keyframe(self, scan: LaserScan, wheels: np.ndarray) -> None:
        points, last, pose = scan_points(scan, self.settings), len(self.keyframes) - 1, wheels
        if self.keyframes:
            motion = between(self.keyframes[last].wheels, wheels)
            travel = np.hypot(*motion[:2]) + abs(motion[2])
            information = np.diag(1 / (WHEEL_VARIANCES * max(travel, 0.01)))
            found = match(self.surroundings(last, NEIGHBOURS, 0), points, motion)
            if found.overlap > 0.3:  # the wheels still decide what the walls leave open
                information += found.information
                correction = found.information @ difference(motion, found.pose)
                motion += np.linalg.solve(information, correction)
            edge = constraint(last, last + 1, motion, information)
            edge.header.stamp = scan.header.stamp
            self.edges.publish(edge)
            pose = compose(self.keyframes[last].pose, motion)
        self.keyframes.append(Keyframe(pose, wheels, points))

    def try_candidate(self, candidate: Odometry) -> None:
        old, new = int(candidate.header.frame_id), int(candidate.child_frame_id)
        if max(old, new) >= len(self.keyframes):
            return
        target = self.surroundings(old, NEIGHBOURS, NEIGHBOURS)
        guess = planar(candidate.pose.pose)
        found = match(target, self.surroundings(new, 3, 0), guess)
        # Where scans overlap only in part, ICP can slide metres along a corridor to overlap more.
        drift = np.sqrt(candidate.pose.covariance[[0, 7]].sum())
        slid = np.hypot(*(found.pose - guess)[:2]) > 0.3 + 3 * drift
        if found.overlap >= self.settings["closure_overlap"] and not slid:
            # What the walls leave open gets a sigma of 3 m, or of 1 rad.
            closure = constraint(old, new, found.pose, found.information + np.diag([0.1, 0.1, 1]))
            closure.header.stamp = candidate.header.stamp
            self.closures.publish(closure)

    def on_moved(self, cloud: PointCloud2) -> None:
        fields = {field.name: field for field in cloud.fields}
        layout: Any = {
            "names": list(fields),
            "formats": [{2: "u1", 6: "u4", 7: "f4", 8: "f8"}[f.datatype] for f in fields.values()],
            "offsets": [field.offset for field in fields.values()],
            "itemsize": cloud.point_step,
        }
        rows = np.frombuffer(cloud.data, np.dtype(layout))
        if len(rows) == 0:  # the graph was reset
            self.grid, self.moved = Grid(self.settings), {}
        for row in rows[rows["id"] < len(self.keyframes)]:
            self.reported = max(self.reported, int(row["id"]))
            if row["placed"]:
                yaw = yaw_of(row["qx"], row["qy"], row["qz"], row["qw"])
                self.moved[int(row["id"])] = np.array([row["x"], row["y"], yaw], float)
        self.map_header = cloud.header

    def publish_map(self) -> None:
        if self.map_header is None:
            return
        while self.moved:
            keyframe, pose = self.moved.popitem()
            self.grid.draw(keyframe, pose, self.keyframes[keyframe].points)
        message = self.grid.message()
        message.header, self.map_header = self.map_header, None
        self.maps.publish(message)
        self.map_timer.reset()


def main() -> None:
    stopped: list[int] = []  # rclpy's own handler would shut ROS down in the middle of a callback
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: stopped.append(received))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    executor = SingleThreadedExecutor()
    executor.add_node(LaserFrontEnd())
    while not stopped:
        executor.spin_once()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # `ros2 launch` may send a second one
    rclpy.shutdown()


if __name__ == "__main__":
    main()
