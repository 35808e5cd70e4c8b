"""The graph messages of Kimera, RTAB-Map and slam_toolbox."""

import math

import numpy as np
import pytest
from stream_kit import (
    Rig,
    assert_same_pose,
    flat,
    header,
    information,
    line,
    make,
    ns,
    pose_message,
    time,
)

from robust_backend.stream.log import records

STEP = (1.0, 0.0, math.pi / 2)
SQUARE = [(1, 2), (2, 3), (3, 4), (4, 1)]
VARIANCES = np.array([1.0, 4.0, 9.0, 0.1, 0.2, 0.3]) / 100


def kimera(count, covariance=None, robot=0):
    covariance = np.diag(np.roll(VARIANCES, 3)) if covariance is None else covariance
    nodes = [
        make(
            "pose_graph_tools_msgs/PoseGraphNode", header(key), robot, key, pose_message((0, 0, 0))
        )
        for key in range(1, min(count, 3) + 2)
    ]
    edges = [
        make(
            "pose_graph_tools_msgs/PoseGraphEdge",
            *(header(0), parent, child, robot, robot, int(child < parent)),
            *(pose_message(STEP), flat(covariance)),
        )
        for parent, child in reversed(SQUARE[:count])
    ]
    return make("pose_graph_tools_msgs/PoseGraph", header(count + 1), nodes, edges)


def rtabmap(count, extra=()):
    kinds = [(parent, child, int(child < parent)) for parent, child in SQUARE[:count]]
    transform, weights = pose_message(STEP, "Transform"), flat(np.diag(1 / VARIANCES))
    links = [make("rtabmap_msgs/Link", *kind, transform, weights) for kind in [*kinds, *extra]]
    ids, poses = np.array([1], np.int32), [pose_message((0, 0, 0))]
    return make("rtabmap_msgs/MapGraph", header(count + 1), transform, ids, poses, links)


def karto_edge(parent, child):
    on_source_axes = flat(np.diag(VARIANCES[[1, 0, 5]]))
    return make("slam_toolbox/GraphEdge", parent, child, pose_message(STEP), on_source_axes)


def karto_event(node):
    edge = karto_edge(node - 1, node) if node > 1 else karto_edge(0, 0)
    return make("slam_toolbox/NewNodeEvent", node, time(node), pose_message((5, 0, 0)), edge)


def slam_toolbox(count):
    edges = [karto_edge(*ends) for ends in SQUARE[:count]]
    return make("slam_toolbox/PoseGraph", header(count + 1), [], edges)


MAKERS = {"pose_graph_tools": kimera, "rtabmap": rtabmap, "slam_toolbox": slam_toolbox}


@pytest.mark.parametrize("graph_type", MAKERS)
def test_direction_axes_and_covariance_and_nothing_twice(graph_type):
    rig = Rig(graph_type=graph_type)
    for count in (1, 2, 2, 3, 4, 4):
        rig.receive("graph", MAKERS[graph_type](count))
    edges = rig.written(records.Odometry) + rig.written(records.Closure)
    assert [(edge.from_id, edge.to_id) for edge in edges] == SQUARE
    assert [keyframe.stamp for keyframe in rig.keyframes[1:]] == [ns(2), ns(3), ns(4)]
    axes = [0, 1, 5] if graph_type == "slam_toolbox" else slice(None)
    for edge in edges:
        assert_same_pose(edge.measurement, STEP)
        assert np.diag(information(edge))[axes] == pytest.approx(1 / VARIANCES[axes])


def test_kimera_with_no_covariance_or_the_other_axis_order():
    rig = Rig(graph_type="pose_graph_tools")
    rig.receive("graph", kimera(4, np.zeros((6, 6))))
    assert rig.written(records.Closure)[0].information is None
    rig = Rig(graph_type="pose_graph_tools", graph_axis_order="translation_first")
    rig.receive("graph", kimera(4, np.diag(VARIANCES)))
    assert np.diag(information(*rig.written(records.Closure))) == pytest.approx(1 / VARIANCES)


def test_kimera_numbers_the_robots():
    rig = Rig(graph_type="pose_graph_tools", robots=("a", "b"))
    for robot in (1, 2):
        rig.receive("graph", kimera(1, robot=robot))
    assert [(each.robot, each.id - 2**56) for each in rig.keyframes] == [(1, 1), (1, 2)]
    assert rig.counted("unknown robots") == 1


def test_rtabmap_links_that_add_no_motion_are_left_out():
    rig = Rig(graph_type="rtabmap")
    rig.receive("graph", rtabmap(3))
    rig.receive("graph", rtabmap(3, [(1, 3, 6), (2, -5, 8), (2, 2, 9), (1, 4, 5)]))
    assert len(rig.written(records.Odometry) + rig.written(records.Closure)) == 3
    assert rig.counted("landmarks") == 1


def test_slam_toolbox_events_date_the_nodes_and_the_graph_adds_the_closures():
    rig = Rig(graph_type="slam_toolbox")
    for node in range(1, 5):
        rig.receive("graph_event", karto_event(node))
    rig.receive("graph", slam_toolbox(4))
    assert [keyframe.stamp for keyframe in rig.keyframes] == [ns(k) for k in range(1, 5)]
    assert_same_pose(rig.keyframes[0].pose, (5, 0, 0))
    assert (len(rig.written(records.Odometry)), len(rig.written(records.Closure))) == (3, 1)


def rtabmap_message(seconds, poses, links):
    weights = flat(1e4 * np.eye(6))
    links = [
        make("rtabmap_msgs/Link", parent, child, 0, pose_message(motion, "Transform"), weights)
        for parent, child, motion in links
    ]
    ids, poses = np.array(list(poses), np.int32), list(map(pose_message, poses.values()))
    unused = pose_message(line(0), "Transform")
    return make("rtabmap_msgs/MapGraph", header(seconds), unused, ids, poses, links)


STORED = {k: line(k - 1) for k in range(1, 52)}
CORRIDOR = [(k, k + 1, line(1)) for k in range(1, 51)]


def test_rtabmap_in_localisation_mode_says_where_the_robot_is():
    rig = Rig(graph_type="rtabmap")
    for cycle in range(3):
        rig.drive(line, cycle + 0.05, cycle + 1)
        present = {60 + cycle: (3.3 + cycle, 0.2, 0)}
        rig.receive("graph", rtabmap_message(cycle + 1, STORED | present, CORRIDOR))
        while rig.solver.work(0):  # no pose on the way there may pass for the robot's
            corrected = rig.corrected()
            assert not corrected.placed or corrected.pose[0] < 6
        assert_same_pose(rig.corrected().pose, (3.3 + cycle, 0.2, 0), 1e-6)
    corrected = rig.drive(line, 3.05, 4).corrected()
    assert_same_pose(corrected.pose, (6.3, 0.2, 0), 1e-6)
    assert corrected.placed and 1 < corrected.covariance[0, 0] < 1.5
    assert len(rig.keyframes) == len(STORED)


@pytest.mark.parametrize("joins", [0, 15])
def test_a_parked_rtabmap_adds_no_keyframes(joins):
    """It announces each node with its link, and then deletes the node but not the link."""
    places = [0, 1, 2, *20 * [2.01], 2.15, 2.3, 3.3]
    rig, kept, links = Rig(graph_type="rtabmap"), {}, []
    for node, x in enumerate(places, 1):
        links += [(last, node, line(x - kept[last][0])) for last in list(kept)[-1:]]
        if node > joins:
            rig.receive("graph", rtabmap_message(node, kept | {node: line(x)}, links))
        if x != 2.01:
            kept[node] = line(x)
    assert [each.id for each in rig.keyframes] == list(kept)
    assert [each.stamp for each in rig.keyframes[3:]] == [ns(24), ns(25), ns(26)]
    assert rig.solved().result.poses[:, 0] == pytest.approx([0, 1, 2, 2.15, 2.3, 3.3])
    assert rig.corrected().pose[0] == pytest.approx(3.3)


def test_the_nodes_of_an_earlier_session_are_not_taken_for_the_present():
    rig = Rig(graph_type="slam_toolbox")
    for node in (10, 11, 12):
        rig.receive("graph_event", karto_event(node))
    rig.solver.work()
    before = rig.corrected()
    edges = [karto_edge(k, k + 1) for k in range(1, 5)]
    rig.receive("graph", make("slam_toolbox/PoseGraph", header(13), [], edges))
    rig.solver.work()
    assert (len(rig.keyframes), rig.corrected().stamp) == (9, ns(12))
    assert_same_pose(rig.corrected().pose, before.pose)


def test_odometry_that_breaks_leaves_the_robot_unplaced_until_the_next_keyframe():
    rig = Rig(graph_type="rtabmap").drive(line, 0, 5)
    rig.receive("graph", rtabmap_message(5, {1: line(0), 2: line(5)}, [(1, 2, line(5))]))
    rig.solver.work()
    assert rig.corrected().placed
    assert not rig.drive(lambda t: (t, 30, 0), 5.05, 6).corrected().placed
