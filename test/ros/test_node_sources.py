"""Absolute references, a front-end's own graph messages, and several robots."""

from importlib.util import find_spec

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.time import Time
from rig import START, TIGHT, chain, level_of, pose_of, straight

from robust_backend import Kind, Status, simulation
from robust_backend.drivers.world_playback import DATUM, robot_names, world_messages
from robust_backend.formats.bags.message_types import FRONT_END_FIELDS
from robust_backend.geometry import arrays
from robust_backend.stream.fields import SECOND


def test_fixes_and_gravity_put_the_path_in_the_earths_frame(new_rig, with_tf):
    world = simulation.simulate(simulation.Scenario(dimension=3, poses=200, closure_rate=0), seed=4)
    world = simulation.with_gravity(simulation.with_gnss(world, 0.5, heading=1.0))
    rig = new_rig(environment=with_tf)
    rig.start("persist=false", "use_fix=true", "use_imu=true", f"datum={list(DATUM)}")
    rig.player.play(world_messages(world, rate=4.0), rate=200)
    rig.settle()
    edges = rig.table("edges")
    for kind in (Kind.GNSS, Kind.GRAVITY):
        assert np.mean(edges["status"][edges["kind"] == kind] == Status.ACCEPTED) > 0.9
    stamps, poses = rig.path()
    fixes = world.edges[world.edges.kinds == Kind.GNSS]
    rows = np.searchsorted(stamps, START / SECOND + world.stamps[fixes.ends[:, 0]] - 0.3)
    errors = poses[np.minimum(rows, len(poses) - 1), :2] - fixes.measurements[:, :2]
    assert np.sqrt(np.mean(errors**2)) < 1.0
    assert float(rig.client.values("map")["datum latitude"]) == DATUM[0]


def test_pose_priors_move_the_path_into_their_frame(rig):
    rig.start("persist=false", "use_pose_prior=true")
    rig.send("odom", *straight(range(101)))
    for seconds in range(1, 9):
        prior = PoseWithCovarianceStamped()
        prior.header.stamp = Time(nanoseconds=START + seconds * SECOND).to_msg()
        prior.header.frame_id = "map"
        prior.pose.pose.position.x, prior.pose.pose.position.y = 50.0 + seconds, -20.0
        prior.pose.covariance = TIGHT.ravel()
        rig.send("pose_prior", prior)
    rig.settle()
    assert rig.path()[1][0, :2] == pytest.approx([50, -20], abs=0.01)


def test_a_front_ends_whole_graph_adds_nothing_twice(new_rig, with_package):
    definitions = {
        f"{name.partition('/')[2]}.msg": fields.replace("; ", "\n")
        for name, fields in FRONT_END_FIELDS.items()
        if name.startswith("rtabmap_msgs/")
    }
    rig = new_rig(environment=with_package("rtabmap_msgs", definitions))
    from rtabmap_msgs.msg import Link, MapGraph

    def link(start, end, kind):
        found = Link(from_id=start, to_id=end, type=kind, information=np.linalg.inv(TIGHT).ravel())
        found.transform.translation.x = float(end - start)
        return found

    rig.start("persist=false", "graph_type=rtabmap")
    steps = [link(index, index + 1, 0) for index in range(1, 10)]
    whole = MapGraph(links=[*steps, link(10, 1, 1)])
    rig.send("graph", MapGraph(links=steps[:5]), whole, whole)
    rig.settle()
    assert rig.path()[1][:, 0] == pytest.approx(np.arange(10), abs=1e-6)
    assert rig.table("edges")["kind"].tolist() == [Kind.ODOMETRY] * 9 + [Kind.CLOSURE]


def test_a_missing_message_package_is_named(rig):
    if find_spec("slam_toolbox"):
        pytest.skip("slam_toolbox is installed")
    rig.process = rig.spawn("graph_type=slam_toolbox")
    assert level_of(rig.status("connections", "graph is not read: install slam_toolbox")) == 1


def test_a_release_without_the_messages_is_not_said_to_be_missing(rig):
    (rig.site / "slam_toolbox.py").touch()
    rig.process = rig.spawn("graph_type=slam_toolbox")
    status = rig.status("connections", "this release of slam_toolbox has no PoseGraph message")
    assert "install" not in status.message


def test_by_default_a_graph_front_end_keeps_its_transform(new_rig, with_tf):
    from geometry_msgs.msg import TransformStamped
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from tf2_msgs.msg import TFMessage

    rig = new_rig(environment=with_tf)
    rig.process = rig.spawn("persist=false", "graph_type=rtabmap")
    rig.connect()
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    static, above = rig.node.create_publisher(TFMessage, "/tf_static", latched), TransformStamped()
    above.header.frame_id, above.child_frame_id = "earth", "map"
    rig.wait(static.get_subscription_count)
    static.publish(TFMessage(transforms=[above]))
    rig.send("odom", *straight(range(31)))
    rig.send("odometry_edge", *chain(3))
    assert level_of(rig.status("tf", "Nobody publishes a transform from 'map'")) == 1
    assert not rig.node.count_publishers("/tf")

    theirs, link = rig.node.create_publisher(TFMessage, "/tf", 10), TransformStamped()
    link.header.frame_id, link.child_frame_id = "map", "odom"
    rig.wait(
        lambda: (
            theirs.publish(TFMessage(transforms=[link]))
            or "Nobody" not in rig.client.statuses["tf"].message
        )
    )
    rig.wait(lambda: not theirs.get_subscription_count())


def test_taking_the_transform_over_without_odometry_is_diagnosed(new_rig, with_tf):
    rig = new_rig(environment=with_tf)
    rig.process = rig.spawn("persist=false", "graph_type=rtabmap", ros=["-p", "publish_tf:=true"])
    rig.connect()
    rig.send("odometry_edge", *chain(3))
    assert level_of(rig.status("tf", "No transform without odometry. Remap `odom`")) == 1
    rig.send("odom", *straight(range(31)))
    rig.wait(lambda: rig.client.values("tf")["transforms published"] != "0")
    assert "No transform" not in rig.client.statuses["tf"].message


def test_three_robots_meet_among_false_closures_and_get_correct_transforms(new_rig, with_tf):
    from tf2_msgs.msg import TFMessage

    world = simulation.simulate(simulation.Scenario(route="corridors", poses=450), seed=5)
    world = simulation.cut(simulation.scattered(world, 0.3), 3, robots=True)
    names, messages = robot_names(world), list(world_messages(world, rate=2.0))
    owners = (world.ids >> np.uint64(56)).astype(int)
    between_robots = np.ptp(owners[world.edges.ends], axis=1) > 0
    assert (between_robots & world.false).sum() > 10
    rig = new_rig(environment=with_tf)
    rig.start("persist=false", "dimension=2", f"robots=[{','.join(names)}]")
    heard = rig.listen(TFMessage, "/tf")

    def transforms():
        return {each.child_frame_id: each.transform for one in heard for each in one.transforms}

    for name in names:  # they have not met yet
        first = next(each for each in messages if each.topic == f"{name}/odom")
        messages.remove(first)
        rig.send(first.topic, first.data)
    rig.status("tf", "No transform to 'robot2/odom' until closures place it")
    rig.wait(transforms)
    assert list(transforms()) == ["robot0/odom"]

    rig.player.play(messages, rate=200)
    rig.settle()
    rig.status("map", "every segment is placed")
    now = rig.client.values("tf")["transforms published"]
    rig.wait(lambda: rig.client.values("tf")["transforms published"] != now)
    heard.clear()
    rig.wait(lambda: len(transforms()) == 3)

    best, reckoned = arrays.to_3d(simulation.optimum(world)), arrays.to_3d(world.dead_reckoning())
    for robot, name in enumerate(names):
        first, last = np.flatnonzero(owners == robot)[[0, -1]]
        found = transforms()[f"{name}/odom"]
        in_odom = arrays.between(reckoned[first], reckoned[last])
        in_map = arrays.compose(pose_of(found.translation, found.rotation), in_odom)
        error = arrays.log(arrays.between(best[last], in_map))
        assert np.linalg.norm(error[:3]) < 0.5 and np.linalg.norm(error[3:]) < 0.03
        assert rig.path(f"{name}/path")[1][0, :2] == pytest.approx(best[first, :2], abs=0.5)
