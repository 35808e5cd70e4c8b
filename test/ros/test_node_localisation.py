"""Mapping a building, and then localising in it, over DDS."""

import math

import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.serialization import serialize_message
from rig import constraint, level_of, odometry, pose, stamp_of

from robust_backend.drivers.playback import START
from robust_backend.geometry import between
from robust_backend.stream.fields import SECOND, format_stamp

LAP = 60  # steps of a metre, and of a second


def place(step):
    """On a round corridor."""
    turn, radius = 2 * math.pi * step / LAP, LAP / (2 * math.pi)
    return pose(radius * math.sin(turn), radius * (1 - math.cos(turn)), turn)


def at(seconds):
    return f"@{format_stamp(START + seconds * SECOND)}"


def test_a_kidnapped_robot_recovers_and_the_map_file_is_unchanged(new_rig, tmp_path):
    rig, database = new_rig(), tmp_path / "maps" / "building.db"
    rig.start(f"database={database}")
    rig.send("odom", *(odometry(step, place(step)) for step in range(LAP + 6)))
    rig.send("loop_closure", *(constraint(at(k), at(LAP + k), pose(0)) for k in range(5)))
    rig.settle()
    mapped = rig.table("keyframes")
    rig.process.stop()
    before = database.read_bytes()

    rig.start(f"database={database}", "localize=true")
    heard, clock = rig.listen(Odometry, "robust_backend/odom"), iter(range(1000, 2000))

    def drive(steps, matched=True):
        """The wheels count from zero. Returns how far the last output is from the truth."""
        for step in steps:
            second = next(clock)
            rig.send("odom", odometry(second, between(place(0), place(second - 1000))))
            if matched and step != steps[-1]:
                rig.send("loop_closure", constraint(at(step), at(second), pose(0), second))
            rig.settle()
        rig.wait(lambda: heard and stamp_of(heard[-1]) == START + second * SECOND, "~/odom")
        found = heard[-1].pose.pose.position
        return math.dist((found.x, found.y), place(steps[-1])[:2])

    drive(range(8, 10), matched=False)
    assert level_of(rig.status("map", "lost")) == 1
    assert drive(range(10, 16)) < 0.05
    assert drive(range(40, 45)) > 10
    rig.status("map", "may be lost")
    assert drive(range(45, 50)) < 0.05
    rig.wait(lambda: level_of(rig.status("map")) == 0, "a healthy map")

    given = PoseWithCovarianceStamped()
    given.header.frame_id, given.pose.covariance[[0, 7, 35]] = "map", 0.1
    rig.send("initialpose", serialize_message(given))
    rig.settle()
    assert drive(range(1, 3), matched=False) < 0.05

    for axis in "xy":
        assert rig.table("keyframes")[axis] == pytest.approx(mapped[axis], abs=1e-4)
    rig.process.stop()
    assert database.read_bytes() == before and list(database.parent.iterdir()) == [database]
