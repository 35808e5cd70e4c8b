"""One simulated bag, played to the node over DDS under a namespace and a remapping."""

import csv
import json
import pathlib
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rig import level_of, pose_of, stamp_of
from visualization_msgs.msg import MarkerArray

from robust_backend import Kind, Status, simulation
from robust_backend.drivers.world_playback import world_messages, world_stamps
from robust_backend.formats.bags.writer import writing_bag
from robust_backend.formats.trajectories import read_tum
from robust_backend.result import STATUS_NAMES

REMAP = "odom:=/wheels/odometry"
ODOMETRY_DEPTH = "qos_overrides./rover/robust_backend/odom.publisher.depth"


@pytest.fixture(scope="module")
def run(module_rig):
    scenario = simulation.Scenario(route="corridors", poses=200)
    world = simulation.scattered(simulation.simulate(scenario, seed=1), 0.3)
    messages = list(world_messages(world, rate=4.0))
    rig = module_rig(namespace="rover", remap=[REMAP])
    bag = rig.folder / "bag"
    with writing_bag(bag) as write:
        for message in messages:
            write(message)
    rig.start(ros=["-p", "use_sim_time:=true", "-p", f"{ODOMETRY_DEPTH}:=10000"])
    corrected = rig.listen(Odometry, "robust_backend/odom")
    events = rig.listen(DiagnosticArray, "robust_backend/edge_events")
    rig.command("play", bag, "--rate=100", "--namespace=rover", f"--remap={REMAP}")
    stamps = [message.stamp for message in messages if message.topic == "odom"]
    closures = len(messages) - len(stamps)
    rig.client.wait_until_received(
        {"/wheels/odometry": len(stamps), "/rover/loop_closure": closures}
    )
    summary = rig.client.trigger("optimize")
    return SimpleNamespace(**locals())


def closure_rows(rig):
    edges = rig.table("edges")
    return edges[edges["kind"] == Kind.CLOSURE]


def test_the_edge_table_rejects_exactly_the_false_closures(run):
    seconds = world_stamps(run.world)[run.world.edges.ends[run.world.false]] / 1e9
    rows = closure_rows(run.rig)
    refused = rows[rows["status"] != Status.ACCEPTED]
    assert len(rows) == run.closures and len(seconds) > 10
    assert len(refused) == len(seconds)
    for column, expected in zip(("from_stamp", "to_stamp"), seconds.T):
        # A closure attaches to the keyframes nearest in time.
        assert np.sort(refused[column]) == pytest.approx(np.sort(expected), abs=1.0)
    assert (refused["weight"] == 0).all()
    assert f"{len(rows) - len(refused)} accepted" in run.summary


def test_the_live_node_and_replay_give_the_same_verdicts_and_path(run):
    out = run.rig.folder / "replayed"
    run.rig.command("replay", run.bag, "--out", out)
    with (out / "edges.csv").open() as stream:
        replayed = [row for row in csv.DictReader(stream) if row["kind"] == "closure"]
    live = [
        (int(row["from_id"]), int(row["to_id"]), STATUS_NAMES[row["status"]])
        for row in closure_rows(run.rig)
    ]
    assert live == [(int(row["from_id"]), int(row["to_id"]), row["status"]) for row in replayed]
    stamps, poses = read_tum(out / "trajectory.tum")
    live_stamps, live_poses = run.rig.path()
    assert live_stamps == pytest.approx(stamps, abs=1e-5)
    assert live_poses[:, :3] == pytest.approx(poses[:, :3], abs=1e-4)


def test_the_keyframe_table_holds_the_path(run):
    stamps, poses = run.rig.path()
    table = run.rig.table("keyframes")
    assert table["stamp"] == pytest.approx(stamps, abs=1e-5)
    columns = np.column_stack([table[name] for name in ("x", "y", "z", "qx", "qy", "qz", "qw")])
    assert columns == pytest.approx(poses, abs=1e-4)


def test_every_odometry_message_comes_back_corrected(run):
    run.rig.wait(lambda: len(run.corrected) >= len(run.stamps))
    assert [stamp_of(message) for message in run.corrected] == run.stamps
    last = run.corrected[-1]
    assert (last.header.frame_id, last.child_frame_id) == ("map", "base_link")
    assert np.linalg.eigvalsh(last.pose.covariance.reshape(6, 6)).min() > 0
    first = run.corrected[0].pose.pose
    assert pose_of(first.position, first.orientation) == pytest.approx([0, 0, 0, 0, 0, 0, 1])


def test_every_closure_has_an_event_with_a_reason(run):
    def verdicts():
        return {status.name: status for array in run.events for status in array.status}

    pairs = {(row["from_id"], row["to_id"]) for row in closure_rows(run.rig)}
    run.rig.wait(lambda: len(verdicts()) >= len(pairs))
    assert all(status.message.partition(": ")[2] for status in verdicts().values())
    assert {level_of(status) for status in verdicts().values()} == {0, 1}


def test_a_late_viewer_gets_the_markers(run):
    markers = run.rig.client.latest(MarkerArray, "markers").markers
    assert sum(len(marker.points) for marker in markers) >= 2 * run.closures
    assert {marker.header.frame_id for marker in markers if marker.points} == {"map"}


def test_save_writes_a_new_result_folder_each_time(run):
    first, second = (pathlib.Path(run.rig.client.trigger("save")) for _ in range(2))
    assert first != second and first.parent == run.rig.folder / "robust_backend"
    assert first.stat().st_mode == first.parent.stat().st_mode  # as readable as any new folder
    assert read_tum(first / "trajectory.tum")[1] == pytest.approx(run.rig.path()[1], abs=1e-5)
    assert json.loads((first / "summary.json").read_text())
    assert {"edges.csv", "graph.g2o", "report.html"} <= {path.name for path in first.iterdir()}


def test_the_diagnostics_name_the_database_and_no_fault(run):
    statuses = run.rig.client.statuses
    assert {"input", "solver", "noise", "map", "connections", "tf", "node"} <= set(statuses)
    assert statuses["solver"].name == "rover/robust_backend: solver"
    (database,) = (run.rig.folder / "robust_backend").glob("*.db")
    assert run.rig.client.values("database")["path"] == str(database)
    assert str(database) in run.rig.process.output()
    assert run.rig.client.values("node")["internal errors"] == "0"
    assert run.rig.client.values("solver")["failures"] == "0"
