"""30,000 malformed and disordered messages: no exception, no non-finite output, bounded queues."""

import math
import random

import numpy as np
import pytest
from stream_kit import TIGHT, Rig, at, circle, constraint, fix, imu, mounting, odom, prior
from test_stream_front_ends import rtabmap

from robust_backend.geometry import between
from robust_backend.geometry.poses import to_space
from robust_backend.stream.outputs import encode, tables
from robust_backend.stream.tally import EVENT_LIMIT

ODD = (0.0, -1.0, 1e-320, 1e-15, 9998.0, 9999.0, 1e8, 1e308, -1e308, math.inf, math.nan)
NAMES = (
    "",
    "map",
    "-3",
    "@",
    "@1e9",
    "@0",
    "c/1",
    "a/",
    "9" * 30,
    "\0",
    "\ud800",
    "a/@99999999999",
)
ROLES = ("loop_closure", "trusted_closure", "vetoed_closure", "odometry_edge")


class Gremlin(random.Random):
    now = 100.0

    def spoil(self, values, chance):
        values = np.array(values, dtype=float)
        if self.random() < chance:
            for _ in range(self.choice((1, 2, 20))):
                values.flat[self.randrange(values.size)] = self.choice(ODD)
        return values

    def pose(self, pose, chance=0.3):
        return self.spoil(to_space(pose), chance).tolist()

    def seconds(self, chance=0.05):
        offsets = (0, -0.05, -0.5, -5, -500, 3, 1e5, -1.7e9)
        return self.now + (self.choice(offsets) if self.random() < chance else 0)

    def name(self):
        robot = self.choice(("a/", "b/"))
        return self.choice(
            (self.choice(NAMES), f"{robot}{self.randrange(150)}", robot + at(self.seconds(0.8)))
        )

    def message(self):
        kind, covariance = self.random(), self.spoil(TIGHT, 0.3)
        if self.random() < 0.0003:
            self.now += self.choice((-50, 50))
        if kind < 0.6:
            self.now += 0.005
            frame = "odom" if self.random() < 0.99 else self.choice(NAMES)
            return "odom", odom(
                self.seconds(), self.pose(circle(self.now), 0.05), covariance, frame
            )
        if kind < 0.8:
            pose = self.pose(between(circle(self.now - self.random()), circle(self.now)))
            role = self.choices(ROLES, (20, 1, 1, 5))[0]
            return role, constraint(self.name(), self.name(), pose, covariance, self.seconds())
        pose, variance = self.pose(circle(self.now)), self.spoil([1.0], 0.3)[0]
        if kind < 0.87:
            place = self.spoil((48 + pose[1] * 1e-5, 11 + pose[0] * 1e-5, 0), 0.3).tolist()
            return "fix", fix(self.seconds(), place, variance, self.choice((-1, 0, 2)))
        if kind < 0.94:
            return "imu", imu(self.seconds(), pose[3:], variance, self.choice(NAMES))
        if kind < 0.96:
            return "pose_prior", prior(self.seconds(), pose, covariance)
        if kind < 0.99:
            return "tf_static", mounting(self.choice(NAMES), self.choice(NAMES), pose)
        graph = rtabmap(4, [(self.randrange(-5, 99), self.randrange(99), self.randrange(11))])
        graph.links[-1].information = self.spoil(np.eye(6), 0.5).ravel()
        return "graph", graph


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings",
    [
        {"dimension": 3},
        {"dimension": 2, "odometry_noise": "cumulative"},
        {"dimension": 2, "odometry_noise": "per_message", "keyframe_source": "odom"},
        {"dimension": 3, "graph_type": "rtabmap"},
    ],
)
def test_nothing_breaks(settings):
    gremlin, rig = Gremlin(str(settings)), Rig(robots=("a", "b"), max_waiting=200, **settings)
    for count in range(1, 7_501):
        role, message = gremlin.message()
        if role == "graph" and "graph_type" not in settings:
            role, message = "odom", odom(0, 7 * [0])
        robot = gremlin.randrange(2)
        rig.receive(role, message, robot)
        if count % 20 == 0 and (corrected := rig.corrected(robot)):
            numbers = (corrected.pose, corrected.covariance, corrected.map_from_odom or 0)
            assert all(np.isfinite(part).all() for part in numbers)
        if count % 500 == 0:
            rig.solver.work()
            check(rig)
    assert rig.counted("malformed") == rig.solver.faults == 0, rig.lines
    assert len(rig.tally.counts) < 100
    assert len(rig.ended) + len(rig.keyframes) > 5


def check(rig):
    assert len(rig.intake.closures.room.items) <= 200
    assert len(rig.intake.references.room.items) <= 200
    assert len(rig.tally.events) <= EVENT_LIMIT
    assert encode.statuses(rig.diagnostics() + rig.solver.events(), 0)
    solution = rig.solver.solution()
    for table in (tables.keyframe_table(solution), tables.edge_table(solution)):
        assert all(np.isfinite(table[name]).all() for name in table.dtype.names)


@pytest.mark.parametrize("role", ["odom", "odometry_edge", "loop_closure", "tf_static", "fix"])
def test_an_object_that_is_no_message_is_counted(role):
    rig = Rig()
    assert not rig.receive(role, object())
    assert rig.counted("malformed") == 1
