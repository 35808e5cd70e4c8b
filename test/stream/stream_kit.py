"""Messages and a pipeline that remembers its records, for the stream's tests."""

import math
from concurrent.futures import Future

import numpy as np

from robust_backend.config import Config
from robust_backend.formats.bags.message_types import known_types
from robust_backend.geometry import between
from robust_backend.geometry.conventions import from_upper_triangle
from robust_backend.geometry.poses import to_space
from robust_backend.stream.fields import SECOND, format_stamp
from robust_backend.stream.log import records
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import OK, Diagnostic

T0 = 1_712_345_678 * SECOND
TIGHT = np.diag(3 * [1e-4] + 3 * [1e-5])
ZERO = np.zeros((6, 6))


def make(name, *fields):
    package, kind = name.split("/")
    return known_types().types[f"{package}/msg/{kind}"](*fields)


def decode(data, name):
    return known_types().deserialize_cdr(data, name.replace("/", "/msg/"))


def ns(seconds):
    return T0 + round(seconds * SECOND)


def at(seconds):
    return f"@{format_stamp(ns(seconds))}"


def time(seconds):
    return make("builtin_interfaces/Time", *divmod(ns(seconds), SECOND))


def header(seconds, frame=""):
    return make("std_msgs/Header", time(seconds), frame)


def pose_message(pose, kind="Pose"):
    pose = to_space(pose)
    point = make(f"geometry_msgs/{'Point' if kind == 'Pose' else 'Vector3'}", *pose[:3])
    return make(f"geometry_msgs/{kind}", point, make("geometry_msgs/Quaternion", *pose[3:]))


def flat(matrix):
    return np.array(matrix, dtype=float).ravel()


STILL = make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
TWIST = make(
    "geometry_msgs/TwistWithCovariance", make("geometry_msgs/Twist", STILL, STILL), flat(ZERO)
)


def odom(seconds, pose, covariance=ZERO, frame="odom", child="base_link"):
    uncertain = make("geometry_msgs/PoseWithCovariance", pose_message(pose), flat(covariance))
    return make("nav_msgs/Odometry", header(seconds, frame), child, uncertain, TWIST)


def constraint(parent, child, pose, covariance=TIGHT, seconds=0):
    return odom(seconds, pose, covariance, str(parent), str(child))


def prior(seconds, pose, covariance=TIGHT, frame="map"):
    uncertain = odom(seconds, pose, covariance).pose
    return make("geometry_msgs/PoseWithCovarianceStamped", header(seconds, frame), uncertain)


def fix(seconds, place, variance=1.0, status=0, frame="base_link"):
    state = make("sensor_msgs/NavSatStatus", status, 1)
    covariance = flat(np.diag(3 * [variance]))
    return make("sensor_msgs/NavSatFix", header(seconds, frame), state, *place, covariance, 2)


def imu(seconds, quaternion, variance=1e-4, frame="base_link"):
    turn, none = make("geometry_msgs/Quaternion", *quaternion), np.zeros(9)
    fields = (turn, flat(np.diag(3 * [variance])), STILL, none, STILL, none)
    return make("sensor_msgs/Imu", header(seconds, frame), *fields)


def mounting(parent, child, pose):
    transform = pose_message(pose, "Transform")
    link = make("geometry_msgs/TransformStamped", header(0, parent), child, transform)
    return make("tf2_msgs/TFMessage", [link])


def line(seconds):
    return (seconds, 0.0, 0.0)


def circle(seconds, radius=5.0):
    """One metre a second, round and round."""
    turn = seconds / radius
    return (radius * math.sin(turn), radius * (1 - math.cos(turn)), turn)


def closure_on(route, start, end, **options):
    pose = between(to_space(route(start)), to_space(route(end)))
    return constraint(at(start), at(end), pose, seconds=end, **options)


def information(record):
    return from_upper_triangle(record.information)


def sigmas(record):
    return np.sqrt(np.diag(np.linalg.inv(information(record))))


def assert_same_pose(first, second, tolerance=1e-9):
    difference = between(to_space(first), to_space(second))
    assert np.abs(difference[:6]).max() < tolerance, (first, second)


class Memory:
    """A journal in memory."""

    path = None

    def __init__(self):
        self.graphs = [[]]

    def resumption(self):
        return None

    def stored(self):
        return []

    def keeper(self):
        return None

    def write(self, batch):
        self.graphs[-1] += batch

    def rotate(self):
        self.graphs.append([])
        return Future()

    def status(self):
        return Diagnostic(OK, "database", "in memory", {})

    def close(self):
        pass


class Rig(Pipeline):
    def __init__(self, journal=None, config=None, simulated=False, **settings):
        self.journal = journal or Memory()
        self.lines, self.ended, self.simulated_time = [], [], None
        super().__init__(
            StreamConfig(**settings),
            config or Config(),
            self.journal,
            lambda level, text: self.lines.append(text),
            self.ended.append,
            lambda: simulated,
            lambda: self.simulated_time,
        )

    def drive(self, route, start, end, rate=20, robot=0, **options):
        for tick in range(round(start * rate), round(end * rate) + 1):
            self.receive("odom", odom(tick / rate, route(tick / rate), **options), robot)
        return self

    def written(self, kind):
        return [record for record in self.journal.graphs[-1] if isinstance(record, kind)]

    @property
    def keyframes(self):
        return list(self.intake.ledger.keyframes.values())

    @property
    def segments(self):
        return sum(keyframe.starts for keyframe in self.keyframes)

    def weak_edges(self):
        return [edge for edge in self.written(records.Odometry) if sigmas(edge)[0] >= 1]

    def counted(self, words):
        return sum(count for cause, count in self.tally.counts.items() if words in cause)

    def solved(self):
        solution = self.optimize()
        self.solver.work()
        assert not self.solver.faults, self.lines
        return solution.result()

    def verdicts(self, kind):
        result = self.solved().result
        return [result.status[row] for row in np.flatnonzero(result.kinds == kind)]

    def status(self, name):
        return next(status for status in self.diagnostics() if status.name == name)
