"""A front-end's questions and better measurements, over DDS."""

import math

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rig import constraint, pose, pose_of, rows_of
from sensor_msgs.msg import PointCloud2


def around(start, end):
    """A square of 40 steps."""
    steps = ((k, pose(1.0, 0.0, math.pi / 2 * (k % 10 == 9))) for k in range(start, end))
    return [constraint(k, k + 1, motion, k + 1) for k, motion in steps]


def names(message):
    return message.header.frame_id, message.child_frame_id


def test_a_front_end_asks_replaces_and_follows_the_map(rig):
    rig.start("candidate_reach=0.5", "dimension=2")
    rig.send("odometry_edge", *around(0, 42))
    rig.settle()
    candidates = rig.listen(Odometry, "robust_backend/candidates")
    answers = rig.listen(Odometry, "robust_backend/pose_answer")
    events = rig.listen(DiagnosticArray, "robust_backend/edge_events")
    moved = rig.listen(PointCloud2, "robust_backend/moved_keyframes")
    rig.wait(lambda: moved, "the keyframes so far")
    assert np.array_equal(rows_of(moved[0]), rig.table("keyframes"))

    rig.send("odometry_edge", *around(42, 43))
    rig.wait(lambda: candidates and len(moved) == 2, "a candidate")
    assert names(candidates[0]) == ("3", "43") and candidates[0].pose.covariance[0] > 1e-3
    assert rows_of(moved[1])["id"].tolist() == [43]

    rig.send("odometry_edge", constraint(41, 42, pose(1.5), 42))
    rig.wait(lambda: len(moved) == 3, "the moved keyframes")
    assert rows_of(moved[2])["id"].tolist() == [42, 43]
    rig.send("pose_query", constraint("map", 43, pose(0)), constraint(2, 1000, pose(0)))
    refusal = rig.wait(lambda: [each for event in events for each in event.status], "a reason")[0]
    assert refusal.name == "pose_query 2 -> 1000" and "has not come" in refusal.message
    (answer,) = answers
    assert names(answer) == ("map", "43")
    assert pose_of(answer.pose.pose.position, answer.pose.pose.orientation) == pytest.approx(
        pose(3.5), abs=1e-6
    )

    rig.client.trigger("reset")
    rig.wait(lambda: len(moved) == 4, "the end of the graph")
    assert moved[3].width == 0 and {each.child_frame_id for each in candidates} == {"43"}
