"""Replaying bags and graphs, and what `replay` tells its user."""

import csv
import json

import numpy as np
import pytest
from bag_kit import replayed, ros1, run, timed, write
from rosbags.highlevel import AnyReader
from stream_kit import Rig, circle, decode, fix, line, ns, odom

from robust_backend.cli.main import main
from robust_backend.config import Config
from robust_backend.drivers.playback import graph_messages, world_messages
from robust_backend.drivers.replay import replay
from robust_backend.formats.bags.reader import Bag
from robust_backend.formats.bags.wiring import wire
from robust_backend.graph import Kind
from robust_backend.simulation import Scenario, simulate, with_gnss, with_gravity
from robust_backend.simulation.accuracy import absolute_error
from robust_backend.stream.settings import StreamConfig


def test_a_recording_of_a_restarted_simulator_keeps_each_graph(tmp_path):
    start = -ns(0) // 10**9
    runs = [(k / 10, circle(k / 10)) for k in range(3, 50)] + [
        (k / 9, line(k / 9)) for k in range(19)
    ]
    messages = [timed("odom", odom(start + t, pose), ns(k)) for k, (t, pose) in enumerate(runs)]
    with Bag([write(tmp_path / "a", messages)]) as bag:
        solutions = replay(bag, wire(bag, StreamConfig(), {}), Config())
    assert [len(each.stamps) for each in solutions] == [8, 4]


def test_with_no_closures_the_path_is_the_odometry_and_bad_bytes_are_counted(tmp_path):
    messages = run(seconds=20)
    messages[7] = messages[7]._replace(data=messages[7].data[:30])
    solution, _ = replayed(write(tmp_path / "a", messages))
    truth = np.array([circle((stamp - ns(0)) / 1e9) for stamp in solution.stamps])
    assert solution.result.poses[:, :2] == pytest.approx(truth[:, :2], abs=1e-9)
    assert solution.notes == ["/wheel/odom dropped: cannot be decoded: 1"]


def test_replay_says_which_inputs_had_no_effect(tmp_path, capsys):
    messages = [each for each in run(seconds=5) if each.topic == "/wheel/odom"]
    messages.append(timed("/gps", fix(1, (42.0, -71.0, 7.0), status=-1)))
    bag = write(tmp_path / "a.mcap", sorted(messages))

    def printed(*options):
        assert main(["replay", str(bag), "--out", str(tmp_path / "out"), *options]) == 0
        return capsys.readouterr().out

    plain = printed()
    assert "The map is the odometry alone" in plain
    assert "found no topic of closures" in plain
    assert "not used without --fix: /gps" in plain
    assert "nothing on /gps reached the graph" in printed("--fix", "/gps")
    chosen = printed("--fix", "none", "--loop-closure", "none")
    assert "/gps" not in chosen
    assert "found no topic" not in chosen


def test_the_wrong_command_names_the_right_one(tmp_path, capsys):
    (tmp_path / "a.g2o").write_text("EDGE_SE2 0 1  1 0 0  100 0 0 100 0 400\n")
    messages = run(seconds=1)
    for command, path, words in [
        ("solve", write(tmp_path / "folder", messages), "robust-backend replay"),
        ("solve", write(tmp_path / "a.mcap", messages), "robust-backend replay"),
        ("solve", ros1(tmp_path / "a.bag", messages), "robust-backend replay"),
        ("replay", tmp_path / "a.g2o", "robust-backend solve"),
    ]:
        assert main([command, str(path), "--out", str(tmp_path / "out")]) == 2
        assert words in capsys.readouterr().err


def test_a_simulated_imu_needs_no_other_option(tmp_path):
    assert main(["simulate", "--out", str(tmp_path / "a"), "--rate", "1", "--imu"]) == 0
    with Bag([tmp_path / "a"]) as bag:
        assert "/imu" in bag.topics


def test_a_run_too_short_for_closures_says_which_option_to_change(tmp_path, capsys):
    command = ["simulate", "--out", str(tmp_path / "a"), "--poses", "20"]
    assert main(command) == 2
    assert "raise --poses, or give --false-share 0" in capsys.readouterr().err
    assert main([*command, "--false-share", "0"]) == 0


def test_several_robots_are_named_in_a_form_that_any_shell_passes_on(tmp_path, capsys):
    bag = str(tmp_path / "a")
    assert main(["simulate", "--out", bag, "--poses", "40", "--robots", "2"]) == 0
    assert capsys.readouterr().out.endswith(" --set robots=robot0,robot1\n")
    assert main(["replay", bag, "--out", str(tmp_path / "out")]) == 2
    assert "--set robots=" in capsys.readouterr().err


def test_a_looping_bag_keeps_each_graph(tmp_path):
    messages = [timed("odom", odom(k % 50 / 10, line(k % 50 / 10)), ns(k)) for k in range(80)]
    assert main(["replay", str(write(tmp_path / "a", messages)), "--out", str(tmp_path)]) == 0
    lengths = [len(np.loadtxt(tmp_path / name / "trajectory.tum")) for name in ("graph_1", ".")]
    assert lengths == [10, 6]


def test_simulate_then_replay_finds_the_false_closures_and_records_the_outputs(tmp_path):
    bag, out, recorded = (str(tmp_path / name) for name in ("bag", "out", "recorded"))
    assert main(["simulate", "--out", bag, "--rate", "4"]) == 0
    assert main(["simulate", "--out", bag]) == 2
    arguments = ["--out", out, "--truth", f"{bag}/truth.tum", "--out-bag", recorded]
    assert main(["replay", bag, *arguments]) == 0
    with open(f"{out}/edges.csv") as edges, open(f"{bag}/false_edges.csv") as false:
        rows, false_count = list(csv.DictReader(edges)), len(false.readlines()) - 1
    statuses = [row["status"] for row in rows if row["kind"] == "closure"]
    assert len(statuses) - statuses.count("accepted") == pytest.approx(false_count, abs=2)
    assert "accuracy" in json.loads((tmp_path / "out/summary.json").read_text())
    assert replayed(bag)[0].result.status == [row["status"] for row in rows]

    with AnyReader([tmp_path / "recorded"]) as reader:
        last = {
            connection.topic: (data, connection.msgtype)
            for connection, _, data in reader.messages()
        }
        last = {topic: reader.deserialize(*message) for topic, message in last.items()}
    names = ("path", "odom", "keyframes", "edges", "markers", "edge_events")
    assert set(last) == {"/tf", "/diagnostics", *(f"/robust_backend/{name}" for name in names)}
    path = [each.pose.position.x for each in last["/robust_backend/path"].poses]
    assert path == pytest.approx(np.loadtxt(f"{out}/trajectory.tum")[:, 1], abs=1e-6)


def test_fixes_and_gravity_of_a_simulated_world_survive_a_bag(tmp_path):
    scenario = Scenario(dimension=3, poses=200, closure_rate=0, tilt_drift=0.001)
    world = with_gravity(with_gnss(simulate(scenario, 1), 0.5, burst_share=0.15, heading=2))
    path = write(tmp_path / "a", world_messages(world, rate=1))
    choices = {"fix": ["/fix"], "imu": ["/imu"]}
    result = replayed(path, choices=choices, datum=(48, 11, 500), keyframe_distance=0.1)[0].result
    assert np.sqrt(np.mean((result.poses[:, :3] - world.truth[:, :3]) ** 2)) < 0.3
    rejected = result.weights[result.kinds == Kind.GNSS] == 0
    assert rejected[world.false[world.edges.kinds == Kind.GNSS]].all()
    assert np.sum(result.kinds == Kind.GRAVITY) == 200


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_played_graph_arrives_unchanged(dimension):
    world, rig = simulate(Scenario(dimension=dimension, poses=300), 2), Rig(dimension=dimension)
    for message in graph_messages(world.graph):
        rig.receive(message.topic, decode(message.data, "nav_msgs/Odometry"))
    solution = rig.solved()
    assert (solution.graph.pairs == world.graph.pairs).all()
    assert solution.graph.information == pytest.approx(world.graph.information, abs=1e-3)
    assert absolute_error(solution.result.poses, world.truth) < 1
