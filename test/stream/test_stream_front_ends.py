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
    make,
    ns,
    pose_message,
    time,
)

from robust_backend.stream import records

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
    for node, ends in enumerate([(0, 0), *SQUARE[:3]], 1):
        fields = (node, time(node), pose_message((5, 0, 0)), karto_edge(*ends))
        rig.receive("graph_event", make("slam_toolbox/NewNodeEvent", *fields))
    rig.receive("graph", slam_toolbox(4))
    assert [keyframe.stamp for keyframe in rig.keyframes] == [ns(k) for k in range(1, 5)]
    assert_same_pose(rig.keyframes[0].pose, (5, 0, 0))
    assert (len(rig.written(records.Odometry)), len(rig.written(records.Closure))) == (3, 1)
