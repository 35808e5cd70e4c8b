"""Lifecycle, parameters, services, overrides, signals and bad input."""

import dataclasses
import math
import signal

import numpy as np
import pytest

pytest.importorskip("rclpy")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rig import PATIENCE, chain, constraint, odometry, pose, straight

from robust_backend import BackendError, Config, Kind, Status
from robust_backend.formats.database.journals import solve_database
from robust_backend.ros.settings import ALL_SETTINGS


def set_parameter(rig, name, value):
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    return rig.client.request(SetParameters, "set_parameters", request).results[0]


def change_state(rig, name):
    transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
    request = ChangeState.Request(transition=transition)
    return rig.client.request(ChangeState, "change_state", request).success


def state(rig):
    return rig.client.request(GetState, "get_state", GetState.Request()).current_state.label


def closure_from(rig, start):
    rig.settle()
    edges = rig.table("edges")
    (row,) = edges[(edges["kind"] == Kind.CLOSURE) & (edges["from_id"] == start)]
    return row


@pytest.fixture(scope="module")
def idle(module_rig):
    """A node that gets no input, started with a file as people write them."""
    rig = module_rig(namespace="rover")
    files = {
        "ours.yaml": "/**:\n  ros__parameters:\n    kernel_scale: 3\n    kernal: huber\n",
        "astray.yaml": "robust_backend:\n  ros__parameters:\n    map_frame: world\n",
    }
    for name, text in files.items():
        (rig.folder / name).write_text(text)
    rig.start(ros=[word for name in files for word in ("--params-file", str(rig.folder / name))])
    return rig


def test_it_activates_itself_and_publishes_no_map_before_there_is_data(idle):
    assert state(idle) == "active"
    for service in ("optimize", "save"):
        with pytest.raises(BackendError, match="no poses yet"):
            idle.client.trigger(service)
    assert not (idle.folder / "robust_backend").exists()


def test_a_misspelt_key_and_a_section_for_another_namespace_are_reported(idle):
    message = idle.status("node", "unknown setting 'kernal'; did you mean 'kernel'?").message
    assert "astray.yaml has no section for /rover/robust_backend" in message
    assert "ours.yaml" not in message
    assert idle.process.output().count("kernal") == 1


def test_every_setting_is_a_parameter_with_its_description_and_range(idle):
    fields = [field for cls in ALL_SETTINGS for field in dataclasses.fields(cls)]
    request = DescribeParameters.Request(names=[field.name for field in fields])
    found = idle.client.request(DescribeParameters, "describe_parameters", request).descriptors
    assert [each.description for each in found] == [each.metadata["description"] for each in fields]
    for field, descriptor in zip(fields, found):
        if field.metadata["maximum"] is not None:
            (limits,) = descriptor.floating_point_range or descriptor.integer_range
            assert limits.to_value == field.metadata["maximum"]


@pytest.mark.parametrize(
    "name, value, reason",
    [
        ("kernel", "gauss", "must be one of auto, none, huber"),
        ("confidence", 1.5, "out of range"),
        ("confidence", 2, "must be at most"),
        ("kernel_scale", "wide", "must be a number"),
        ("kernel_scale", math.nan, "kernel_scale"),
        ("kernel", None, "needs a value"),
        ("dimension", 2, "fixed while the node is configured"),
        ("planar", True, "fixed while the node is configured"),
        ("kernal", "huber", "kernal"),
    ],
)
def test_a_bad_value_is_refused_with_the_reason(idle, name, value, reason):
    result = set_parameter(idle, name, value)
    assert not result.successful and reason in result.reason


def test_a_manager_can_take_it_through_its_whole_lifecycle(rig):
    rig.process = rig.spawn("autostart=false")
    assert state(rig) == "unconfigured"
    database = rig.folder / "map.db"
    database.write_text("not a database, and it must survive" * 100)
    assert set_parameter(rig, "database", str(database)).successful
    assert not change_state(rig, "configure") and state(rig) == "unconfigured"
    assert database.read_text().startswith("not a database")

    database.unlink()
    assert change_state(rig, "configure")
    with pytest.raises(BackendError, match="not active"):
        rig.client.trigger("optimize")
    assert change_state(rig, "activate")
    rig.connect()
    rig.send("odom", *straight(range(51)))
    rig.settle()

    assert change_state(rig, "deactivate")
    rig.wait(lambda: not rig.node.count_subscribers("/odom"))
    assert all(change_state(rig, step) for step in ("cleanup", "configure", "activate"))
    rig.connect()
    rig.send("odom", *straight(range(51, 101)))
    rig.wait(lambda: rig.client.values("input").get("received on odom") == "50")
    rig.client.trigger("optimize")
    keyframes = rig.table("keyframes")
    assert keyframes["x"][0] == 0 and keyframes["x"][-1] > 9 and not keyframes["segment"].any()
    assert change_state(rig, "active_shutdown") and state(rig) == "finalized"
    assert rig.process.stop() == 0


def test_an_operator_can_trust_veto_retune_and_reset(rig):
    rig.start("gate=chi_square", "learn_noise=false")
    wild = constraint(0, 20, pose(3.0, 9.0, 2.0))
    rig.send("odometry_edge", *chain(20))
    rig.send("loop_closure", wild)
    assert closure_from(rig, 0)["status"] == Status.REJECTED
    rig.send("trusted_closure", wild)
    assert closure_from(rig, 0)["weight"] == 1
    assert rig.path()[1][-1, 0] < 15
    rig.send("vetoed_closure", wild)
    assert closure_from(rig, 0)["status"] == Status.REJECTED
    assert rig.path()[1][-1, :2] == pytest.approx([20, 0], abs=1e-3)

    assert all(set_parameter(rig, name, "none").successful for name in ("gate", "kernel"))
    rig.send("loop_closure", constraint(1, 19, pose(3.0, 9.0, 2.0)))
    assert closure_from(rig, 1)["weight"] == 1

    old = rig.wait(lambda: rig.client.values("database")["path"])
    assert old in rig.client.trigger("reset")
    rig.wait(lambda: len(rig.table("keyframes")) == 0)
    rig.send("odometry_edge", *chain(3))
    rig.settle()
    assert len(rig.table("keyframes")) == 4
    rig.wait(lambda: rig.client.values("database")["path"] not in ("", old))
    assert len(solve_database(old, Config()).result.ids) == 21


def test_bad_and_early_messages_are_counted_and_the_node_carries_on(rig):
    rig.start("persist=false")
    rig.send("loop_closure", constraint(0, 10, pose(10.0)))  # before its poses
    rig.received()
    rig.send(
        "loop_closure",
        constraint("", "door", pose(1.0)),
        constraint(0, 5, (math.nan,) * 7),
        constraint(0, 6, pose(6.0), covariance=np.full(36, math.nan)),
        constraint("??", 7, pose(7.0)).replace(b"??", b"\xff\xfe"),  # not UTF-8
    )
    rig.send("odometry_edge", *chain(10))
    rig.send("odom", odometry(1.0, (math.inf,) * 7), odometry(2.0, (0.0,) * 7))
    rig.settle()
    edges = rig.table("edges")
    closures = edges[edges["kind"] == Kind.CLOSURE]
    verdicts = dict(zip(closures["to_id"].tolist(), closures["status"].tolist()))
    assert verdicts[10] == Status.ACCEPTED and verdicts[5] == Status.INVALID and 7 not in verdicts
    assert rig.path()[1][:, 0] == pytest.approx(np.arange(11), abs=1e-6)
    assert [key for key in rig.client.values("input") if key.startswith("loop_closure refused")]
    assert rig.client.values("node")["internal errors"] == "0"


def test_repeated_ctrl_c_exits_with_0_and_keeps_the_last_input(rig):
    process = rig.start(f"database={rig.folder / 'map.db'}")
    second = rig.spawn(f"database={rig.folder / 'map.db'}", ros=["-r", "__node:=second"])
    assert second.child.wait(PATIENCE) == 2 and "in use by another node" in second.output()

    rig.send("odometry_edge", *chain(300))
    assert rig.player.flush()
    rig.process = None
    rig.wait(lambda: process.child.send_signal(signal.SIGINT) or process.child.poll() is not None)
    assert process.child.returncode == 0 and "Traceback" not in process.output()
    assert len(solve_database(rig.folder / "map.db", Config()).result.ids) == 301


@pytest.mark.parametrize(
    "arguments, reason",
    [
        (["-p", "gate:=strict"], "gate must be one of"),
        (["-p", "qos_overrides./odom.subscription.reliability:=sure"], "Unexpected QoS override"),
        (["--params-file", "missing.yaml"], "missing.yaml"),
    ],
)
def test_a_bad_start_ends_with_status_2_and_the_reason(rig, arguments, reason):
    process = rig.spawn(ros=arguments)
    assert process.child.wait(PATIENCE) == 2
    assert reason in process.output() and "Traceback" not in process.output()
