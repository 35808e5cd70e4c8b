"""Reaching publishers whatever they offer, and saying so when that cannot be done."""

import signal

import pytest

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry, Path
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rig import chain, constraint, level_of, pose, straight

BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)


def test_nothing_is_lost_in_a_reliable_burst(rig):
    rig.start("persist=false")
    rig.send("odom", *straight(range(5001)))
    rig.settle()
    assert rig.client.values("connections")["/odom"] == "5001"
    stamps, poses = rig.path()
    assert stamps[-1] - stamps[0] == pytest.approx(500, abs=0.7)
    assert poses[:, 0] == pytest.approx(stamps - stamps[0], abs=1e-4)
    assert not [key for key in rig.client.values("input") if "dropped" in key]


def test_the_queue_holds_ten_thousand_messages_while_the_node_is_busy(rig):
    rig.prepare_nodes(
        """
        import os, signal, time

        def stall(*_):
            print("stalled", flush=True)
            while not os.path.exists(os.path.join(os.environ["ROS_HOME"], "go")):
                time.sleep(0.05)

        signal.signal(signal.SIGUSR1, stall)
        """
    )
    process = rig.start("persist=false")
    rig.callback((rig.folder / "go").touch)
    process.child.send_signal(signal.SIGUSR1)
    rig.wait(lambda: "stalled" in process.output())
    for start in range(0, 10_000, 2500):
        rig.send("odom", *straight(range(start, start + 2500)))
        assert rig.player.flush()
    (rig.folder / "go").touch()
    rig.settle()
    assert rig.client.values("connections")["/odom"] == "10000"


def test_best_effort_and_reliable_publishers_share_a_topic_without_repeats(rig):
    rig.start("persist=false")
    careless = rig.node.create_publisher(Odometry, "loop_closure", BEST_EFFORT)
    rig.wait(careless.get_subscription_count)
    rig.send("odometry_edge", *chain(40))
    rig.send("loop_closure", *(constraint(index, 40, pose(40 - index)) for index in range(30)))
    rig.settle()
    assert (rig.table("edges")["kind"] == 1).sum() == 30

    def heard():
        careless.publish(constraint(35, 40, pose(5)))  # again and again: it may get lost
        return 35 in (edges := rig.table("edges"))["from_id"][edges["kind"] == 1]

    rig.wait(heard)
    assert level_of(rig.status("connections")) == 0


def test_silence_and_mismatches_are_diagnosed_with_their_remedy(rig):
    forced = "qos_overrides./loop_closure.subscription.reliability:=reliable"
    astray = "qos_overrides./closures.subscription.depth:=5"
    rig.process = rig.spawn("silence_timeout=0.1", ros=["-p", forced, "-p", astray])
    rig.node.create_publisher(Odometry, "wheels/odometry", 10)
    silence = rig.status("connections", "remap `odom`, perhaps to /wheels/odometry")
    assert "Nothing has arrived on /odom" in silence.message and level_of(silence) == 1
    rig.status("node", "'qos_overrides./closures.subscription.depth' has no effect")

    rig.node.create_publisher(Odometry, "loop_closure", BEST_EFFORT)
    rig.node.create_publisher(Path, "odometry_edge", 10)
    rig.status("connections", "publishes nav_msgs/msg/Path, not nav_msgs/msg/Odometry")
    mismatch = rig.status("connections", "/loop_closure: test has an incompatible QoS")
    assert "qos_overrides./loop_closure.subscription" in mismatch.message
    assert level_of(mismatch) == 2

    wheels = rig.node.create_publisher(Odometry, "odom", 10)
    rig.wait(wheels.get_subscription_count)
    wheels.publish(*straight([0]))
    rig.status("connections", "/odom has gone silent. Check the node that publishes it (test")
