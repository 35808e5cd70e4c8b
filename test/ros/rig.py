"""A ROS domain of its own, with a test's node in it and the means to start the back-end there."""

import itertools
import math
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
from rclpy.qos import QoSProfile
from sensor_msgs.msg import PointCloud2

from robust_backend.drivers.playback import START
from robust_backend.ros.clients.client import BackendClient, client_node
from robust_backend.ros.clients.player import Player
from robust_backend.ros.clients.process import NodeProcess
from robust_backend.ros.settings import ALL_SETTINGS
from robust_backend.settings import build, read_settings
from robust_backend.stream.fields import SECOND
from robust_backend.stream.outputs.encode import odometry_message
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.topics import QUERY, inputs

PATIENCE = 180.0  # seconds; only a failing test waits this long
TIGHT = np.diag([1e-4] * 3 + [1e-5] * 3)
POINT_FIELD_TYPES = {2: "u1", 6: "<u4", 7: "<f4", 8: "<f8"}
DDS_PROFILE = {"FASTDDS_DEFAULT_PROFILES_FILE": str(Path(__file__).with_name("fastdds.xml"))}
# Most waits end with the next diagnostics, which would come only once a second.
FREQUENT_DIAGNOSTICS = """
from robust_backend.ros import session
session._DIAGNOSTICS_PERIOD = 0.1
"""
_turns = itertools.count(os.getpid() * 17)


def new_domain():
    """Each pytest-xdist worker goes round its own share of 1 to 100, so none hears another."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    own = range(1 + worker % workers, 101, workers)
    return own[next(_turns) % len(own)]


class Rig(ExitStack):
    def __init__(self, folder, environment=os.environ, namespace="", remap=(), domain=None):
        super().__init__()
        domain = domain or new_domain()
        self.folder = folder
        self.environment = {**environment, "ROS_DOMAIN_ID": str(domain), "ROS_HOME": str(folder)}
        self.process = self.player = None
        with mock.patch.dict(os.environ, DDS_PROFILE):  # a back-end keeps its own profile
            self.node = self.enter_context(client_node("test", namespace, remap, domain))
        self.client = BackendClient(self.node, self._check, PATIENCE)
        self._rules = [f"__ns:=/{namespace}", *remap]
        self._starts = itertools.count()
        self.site = folder / "site"  # first on the path of each back-end that is spawned
        self.site.mkdir()
        self.prepare_nodes(FREQUENT_DIAGNOSTICS)

    def spawn(self, *settings, ros=()):
        """Start a back-end with these KEY=VALUE settings and ROS arguments, and do not wait."""
        rules = [word for rule in self._rules for word in ("-r", rule)]
        arguments = [*(f"--set={each}" for each in settings), "--ros-args", *rules, *ros]
        log = self.folder / f"node_{next(self._starts)}.log"
        path = f"{self.site}{os.pathsep}{self.environment['PYTHONPATH']}"
        environment = {**self.environment, "PYTHONPATH": path}
        process = self.enter_context(NodeProcess(arguments, log, environment))
        self.callback(lambda: print(process.output()))  # pytest shows it if the test fails
        return process

    def prepare_nodes(self, source):
        """Have each back-end that starts from now on run some Python first."""
        with (self.site / "sitecustomize.py").open("a") as script:
            script.write(textwrap.dedent(source))

    def start(self, *settings, ros=()):
        """Start a back-end, and wait until a new player is connected to all its inputs."""
        self.process = self.spawn(*settings, ros=ros)
        self.connect(*settings)
        return self.process

    def connect(self, *settings):
        stream = build(StreamConfig, read_settings(ALL_SETTINGS, None, settings))
        if self.player is not None:
            self.player.close()
        self.player = Player(self.node, [*inputs(stream), QUERY])
        self.client.statuses.clear()
        self.player.connect(PATIENCE, self._check)

    def command(self, *words):
        """Run `robust-backend` in this domain, and return what it printed."""
        command = [sys.executable, "-m", "robust_backend.cli", *map(str, words)]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=3 * PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def listen(self, message_class, topic):
        """A list that fills with the topic's messages while the test waits."""
        heard = []
        self.node.create_subscription(
            message_class, topic, lambda message: heard.append(message), QoSProfile(depth=10_000)
        )
        self.wait(lambda: self.node.count_publishers(self.node.resolve_topic_name(topic)), topic)
        return heard

    def wait(self, condition, what="a condition"):
        return self.client.wait(condition, what)

    def status(self, name, text=""):
        """Wait for a diagnostic whose message holds the text."""

        def found():
            status = self.client.statuses.get(name)
            return status if status and text in status.message else None

        return self.wait(found, f"{text!r} in the {name} diagnostic")

    def send(self, topic, *messages):
        for message in messages:
            self.player.publish(topic, message)

    def received(self):
        self.client.wait_until_received(self.player.sent)

    def settle(self):
        """Wait until everything sent has been taken in, solved and published."""
        self.received()
        return self.client.trigger("optimize")

    def path(self, name="path"):
        return self.client.path(name)

    def table(self, name):
        """`edges` or `keyframes` as a structured array, laid out as the message says."""
        return rows_of(self.client.latest(PointCloud2, name))

    def _check(self):
        if self.process is not None:
            self.process.check()


def rows_of(cloud):
    row = {
        "names": [field.name for field in cloud.fields],
        "formats": [POINT_FIELD_TYPES[field.datatype] for field in cloud.fields],
        "offsets": [field.offset for field in cloud.fields],
        "itemsize": cloud.point_step,
    }
    return np.frombuffer(cloud.data, np.dtype(row))


def pose(x, y=0.0, yaw=0.0):
    return (x, y, 0.0, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))


def odometry(seconds, place, start=START, frame="odom"):
    stamp = start + round(seconds * SECOND)
    return odometry_message(stamp, (frame, "base_link"), place, np.zeros(36))


def straight(steps, start=START):
    """Odometry along x at 1 m/s, ten messages a second."""
    return [odometry(step / 10, pose(step / 10), start) for step in steps]


def constraint(parent, child, motion, seconds=0.0, covariance=TIGHT):
    stamp = START + round(seconds * SECOND)
    return odometry_message(stamp, (str(parent), str(child)), motion, covariance)


def chain(count):
    """Edges between keyframes 0 to `count`, a metre apart along x."""
    return [constraint(index, index + 1, pose(1.0), index + 1) for index in range(count)]


def stamp_of(message):
    return message.header.stamp.sec * SECOND + message.header.stamp.nanosec


def pose_of(place, turn):
    return np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])


def level_of(status):
    return ord(status.level)
