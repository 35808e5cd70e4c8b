"""Transforms, simulated time and clocks that jump."""

import subprocess
import sys
import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry
from rclpy.time import Time
from rig import constraint, odometry, pose, pose_of, stamp_of, straight
from rosgraph_msgs.msg import Clock

from robust_backend.formats.trajectories import read_tum
from robust_backend.geometry import compose
from robust_backend.stream.fields import SECOND, format_stamp

TOLERANCE = SECOND // 5


def listen_to_tf(rig):
    from tf2_msgs.msg import TFMessage

    return rig.listen(TFMessage, "/tf")


def motion_of(message):
    (found,) = message.transforms
    return pose_of(found.transform.translation, found.transform.rotation)


def test_tf_starts_with_the_data_stays_ahead_and_carries_the_correction(new_rig, with_tf):
    rig = new_rig(environment=with_tf)
    rig.start("persist=false")
    transforms, corrected = listen_to_tf(rig), rig.listen(Odometry, "robust_backend/odom")
    rig.status("tf", "Waiting for odometry")
    assert not transforms

    start = time.time_ns() - 10 * SECOND
    rig.send("odom", *straight(range(101), start))
    ends = (f"@{format_stamp(start + seconds * SECOND)}" for seconds in (0, 9))
    rig.send("trusted_closure", constraint(*ends, pose(8.8, 0.1)))
    rig.settle()
    rig.send("odom", *(odometry(step / 10, pose(10.1), time.time_ns()) for step in (-1, 0)))
    rig.wait(lambda: corrected and stamp_of(corrected[-1]) > start + 10 * SECOND)
    now = time.time_ns()
    rig.wait(lambda: stamp_of(transforms[-1].transforms[0]) > now + TOLERANCE)

    last, answer = transforms[-1].transforms[0], corrected[-1].pose.pose
    assert (last.header.frame_id, last.child_frame_id) == ("map", "odom")
    in_map = compose(motion_of(transforms[-1]), pose(10.1))
    assert in_map == pytest.approx(pose_of(answer.position, answer.orientation), abs=1e-6)
    assert in_map[0] == pytest.approx(9.9, abs=0.03)
    assert (np.diff([stamp_of(each.transforms[0]) for each in transforms]) > 0).all()


def test_simulated_time_works_before_the_clock_and_after_it_jumps_back(new_rig, with_tf):
    rig = new_rig(environment=with_tf)
    rig.start("use_sim_time=true")
    transforms = listen_to_tf(rig)
    clock = rig.node.create_publisher(Clock, "/clock", 10)

    def wait_for_tf(stamp, now=None):
        def arrived():
            if now is not None:
                clock.publish(Clock(clock=Time(nanoseconds=now).to_msg()))
            return transforms and stamp_of(transforms[-1].transforms[0]) == stamp + TOLERANCE

        rig.wait(arrived, f"a transform for {stamp}")

    rig.send("odom", *straight(range(101), 100 * SECOND))
    wait_for_tf(110 * SECOND)
    wait_for_tf(111 * SECOND, now=111 * SECOND)

    wait_for_tf(2 * SECOND, now=2 * SECOND)
    rig.send("odom", *straight(range(21), 0))
    rig.settle()
    assert rig.path()[0].max() <= 2
    rig.wait(lambda: "Saved the map" in rig.process.output())
    (saved,) = (rig.folder / "robust_backend").glob("result_*/trajectory.tum")
    assert read_tum(saved)[0][0] == 100
    assert len(list((rig.folder / "robust_backend").glob("*.db"))) == 2


def test_a_clock_that_steps_back_keeps_the_map_and_the_outputs_follow_it(rig):
    rig.start("persist=false")
    corrected, start = rig.listen(Odometry, "robust_backend/odom"), time.time_ns()
    rig.send("odom", *straight(range(101), start), *straight(range(101, 201), start - 100 * SECOND))
    rig.settle()
    assert rig.path()[1][:, 0] == pytest.approx(np.arange(41) / 2, abs=1e-6)
    rig.wait(lambda: corrected and stamp_of(corrected[-1]) == start - 80 * SECOND)
    assert corrected[-1].pose.pose.position.x == pytest.approx(20)


def test_a_publisher_of_the_clock_shows_a_simulator_even_without_use_sim_time(rig):
    rig.node.create_publisher(Clock, "/clock", 10)
    rig.start("persist=false")
    rig.send("odom", *straight(range(101), 100 * SECOND), *straight(range(21), 0))
    rig.settle()
    assert rig.path()[0].tolist() == [0, 0.5, 1, 1.5, 2]


def test_odometry_in_the_map_frame_or_on_another_clock_is_diagnosed(new_rig, with_tf):
    rig = new_rig(environment=with_tf)
    rig.start("persist=false")
    rig.send("odom", odometry(0, pose(0), frame="map"))
    status = rig.status("tf", "The odometry is already in 'map'")
    assert "use_sim_time" in status.message
    assert rig.client.values("tf")["transforms published"] == "0"


def test_without_tf2_msgs_it_says_so_once_and_does_the_rest(rig):
    probe = [sys.executable, "-c", "import tf2_msgs"]
    if subprocess.run(probe, env=rig.environment, capture_output=True).returncode == 0:
        pytest.skip("tf2_msgs is installed")
    rig.start("persist=false")
    rig.send("odom", *straight(range(11), time.time_ns()))
    rig.settle()
    assert len(rig.path()[0]) >= 2
    assert rig.process.output().count("tf2_msgs is not installed") == 1
