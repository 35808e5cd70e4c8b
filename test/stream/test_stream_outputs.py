"""The serialised outputs, read back, and the two halves together."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore
from stream_kit import (
    Rig,
    assert_same_pose,
    at,
    circle,
    closure_on,
    constraint,
    decode,
    line,
    ns,
    odom,
)

from robust_backend.backend import Backend
from robust_backend.config import Config
from robust_backend.drivers.playback import world_messages
from robust_backend.errors import BackendError
from robust_backend.geometry import compose
from robust_backend.geometry.poses import to_space
from robust_backend.graph import Kind
from robust_backend.simulation import Scenario, scattered, simulate
from robust_backend.stream.fields import read_pose, read_stamp, read_transform
from robust_backend.stream.outputs import encode
from robust_backend.stream.solving.mapper import Mapper
from robust_backend.stream.status import ERROR


def rows_of(data):
    cloud = decode(data, "sensor_msgs/PointCloud2")
    codes = {2: "u1", 6: "<u4", 7: "<f4", 8: "<f8"}
    layout = {field.name: (codes[field.datatype], field.offset) for field in cloud.fields}
    names, (formats, offsets) = list(layout), zip(*layout.values())
    row = {"names": names, "formats": formats, "offsets": offsets, "itemsize": cloud.point_step}
    return np.frombuffer(cloud.data, np.dtype(row), cloud.width * cloud.height)


@pytest.fixture(scope="module", params=[2, 3])
def lapped(request):
    rig = Rig(dimension=request.param).drive(circle, 0, 45)
    for start in range(1, 13):
        rig.receive("loop_closure", closure_on(circle, start, start + 31))
    rig.receive("loop_closure", constraint(at(5), at(20), line(0)))
    rig.receive("loop_closure", constraint(0, 8, 7 * [0]))
    return rig, rig.solved()


@pytest.mark.parametrize("frame", ["m", "map", "world", "a_long_frame"])
@pytest.mark.parametrize("seconds", [-1, 0, 2])
def test_the_path(frame, seconds):
    rig = Rig(map_frame=frame).drive(line, 0, seconds)
    rig.solver.work()
    path = decode(encode.path(rig.solver.solution(), ns(9)), "nav_msgs/Path")
    assert (read_stamp(path.header.stamp), path.header.frame_id) == (ns(9), frame)
    assert len(path.poses) == len(rig.keyframes)
    for entry, keyframe in zip(path.poses, rig.keyframes):
        assert (read_stamp(entry.header.stamp), entry.header.frame_id) == (keyframe.stamp, frame)
        assert_same_pose(read_pose(entry.pose), keyframe.pose)


def test_each_robot_has_its_own_path_and_rows():
    solution = Rig(robots=("a", "b")).drive(line, 0, 1).drive(line, 0, 2, robot=1).solved()
    paths = [decode(encode.path(solution, 0, robot), "nav_msgs/Path") for robot in (0, 1)]
    assert [len(path.poses) for path in paths] == [3, 5]
    table = rows_of(encode.keyframes(solution, 0))
    assert table["id"].tolist() == [0, 1, 2, 0, 1, 2, 3, 4]
    assert table["robot"].tolist() == (1 - table["placed"]).tolist() == 3 * [0] + 5 * [1]


def test_the_tables(lapped):
    rig, solution = lapped
    keyframes, edges = rows_of(encode.keyframes(solution, 0)), rows_of(encode.edges(solution, 0))
    for row in keyframes:
        pose = [row[name] for name in ("x", "y", "z", "qx", "qy", "qz", "qw")]
        assert_same_pose(pose, circle(row["stamp"] - ns(0) / 1e9), 1e-5)
    assert len(edges) == len(keyframes) - 1 + 14
    assert edges["status"][edges["kind"] == Kind.CLOSURE].tolist() == 12 * [0] + [2, 3]
    ends = [keyframes[edges[side].astype(int)] for side in ("from_id", "to_id")]
    assert edges["y"] == pytest.approx((ends[0]["y"] + ends[1]["y"]) / 2, abs=1e-5)
    assert (edges["to_stamp"] == ends[1]["stamp"]).all()
    assert np.isfinite(edges["chi2"]).all()


@pytest.mark.parametrize("store", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY, Stores.LATEST])
def test_markers_in_each_distributions_layout(lapped, store):
    rig, solution = lapped
    types = get_typestore(store)
    data, name = encode.markers(solution, 0), "visualization_msgs/msg/MarkerArray"
    message = types.deserialize_cdr(data, name)
    assert types.serialize_cdr(message, name) == data
    markers = message.markers
    lines = {marker.ns: len(marker.points) // 2 for marker in markers if marker.action == 0}
    assert lines == {"odometry": len(rig.keyframes) - 1, "accepted": 12, "rejected": 1}
    assert [colour.g > colour.r for colour in markers[2].colors] == 24 * [True]


def test_events_and_diagnostics(lapped):
    rig, _ = lapped
    data = encode.statuses(rig.solver.events() + rig.diagnostics(), 0, "id", "node: ")
    statuses = {each.name: each for each in decode(data, "diagnostic_msgs/DiagnosticArray").status}
    assert statuses["node: solver"].message == "12 accepted, 0 pending, 1 rejected"
    rejected = [name for name, each in statuses.items() if each.message.startswith("rejected")]
    assert len(rejected) == 1 and rejected[0].startswith("node: closure ")


def test_the_corrected_pose_needs_data_but_not_the_solver():
    rig = Rig()
    assert rig.corrected() is None
    rig.drive(circle, 0, 3.2)
    assert_same_pose(rig.corrected().pose, circle(3.2))
    unsolved = rig.corrected().covariance[0, 0]
    rig.solver.work()
    assert rig.corrected().covariance[0, 0] == pytest.approx(unsolved, rel=0.1)


def test_the_transform_and_the_pose_agree_and_follow_a_closure():
    rig = Rig().drive(lambda t: line(1.01 * t), 0, 20, rate=100)
    rig.solver.work()
    before = rig.corrected()
    rig.receive("trusted_closure", closure_on(line, 0, 20))
    rig.solver.work()
    after, message = rig.corrected(), odom(0, line(0))
    pose = decode(encode.odometry(after, "map", message.twist), "nav_msgs/Odometry")
    (link,) = decode(encode.transform(after, "map", 5), "tf2_msgs/TFMessage").transforms
    assert (link.header.frame_id, link.child_frame_id) == ("map", "odom")
    assert (pose.header.frame_id, pose.child_frame_id) == ("map", "base_link")
    through_transform = compose(read_transform(link.transform), to_space(line(20.2)))
    assert_same_pose(read_pose(pose.pose.pose), through_transform)
    assert_same_pose(after.pose, line(20), 0.01)
    assert 0 < pose.pose.covariance[0] < before.covariance[0, 0] / 5


def test_a_graph_that_the_clock_ends_is_handed_over_and_its_correction_dropped():
    rig = Rig().drive(lambda t: line(1.01 * t), 0, 20)
    rig.receive("trusted_closure", closure_on(line, 0, 20))
    rig.solver.work()
    assert_same_pose(rig.drive(line, 0, 1).corrected().map_from_odom, line(0))
    assert len(rig.solved().stamps) == 3
    assert [len(solution.stamps) for solution in rig.ended] == [41]


def test_an_empty_graph_cannot_be_saved():
    with pytest.raises(BackendError, match="no poses"):
        Rig().solved()


def test_settings_change_in_order():
    rig = Rig().drive(line, 0, 10)
    rig.configure(Config(gate="none", kernel="none"))
    rig.receive("loop_closure", constraint(0, 20, (0, 50, 3)))
    assert rig.verdicts(Kind.CLOSURE) == ["accepted"]


def test_a_step_that_fails_is_a_diagnostic_and_the_rest_goes_on(monkeypatch):
    rig = Rig().drive(line, 0, 5)
    monkeypatch.setattr(Mapper, "_add_closure", lambda *_: 1 / 0)
    rig.receive("loop_closure", closure_on(line, 0, 5))
    rig.drive(line, 5.05, 6).solver.work()
    assert rig.status("solver").level == ERROR
    assert len(rig.solver.solution().stamps) == 13


def test_a_solve_that_the_core_rolled_back_is_a_diagnostic(monkeypatch):
    rig, health = Rig().drive(line, 0, 5), Backend.health
    rig.solver.work()
    assert rig.status("solver").level != ERROR
    monkeypatch.setattr(Backend, "health", lambda self: replace(health(self), failures=1))
    for start in (5, 6):
        rig.drive(line, start + 0.05, start + 1).solver.work()
    status = rig.status("solver")
    assert (status.level, status.values["failures"], rig.counted("rolled back")) == (ERROR, "1", 1)
    assert_same_pose(rig.corrected().pose, line(7))


def test_the_solution_does_not_depend_on_when_the_solver_runs():
    world = scattered(simulate(Scenario(poses=300), 3), 0.4)
    messages = [
        (each.topic, decode(each.data, "nav_msgs/Odometry")) for each in world_messages(world, 4)
    ]
    lazy, eager, threaded = Rig(), Rig(), Rig()
    finished = threading.Event()

    def keep_solving():
        while threaded.solver.wait(0.01) or not finished.is_set():
            threaded.solver.work(0.001)
            threaded.solver.solution()

    worker = threading.Thread(target=keep_solving)
    worker.start()
    for role, message in messages:
        for rig in (lazy, eager, threaded):
            rig.receive(role, message)
        eager.solver.work()
    finished.set()
    worker.join()
    expected = lazy.solved().result
    assert set(expected.status) >= {"accepted", "rejected"}
    for rig in (eager, threaded):
        assert rig.solved().result.status == expected.status
        assert rig.solved().result.poses == pytest.approx(expected.poses, abs=1e-4)
