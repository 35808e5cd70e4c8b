"""Bags in every form, finding their topics, `replay` and `simulate`."""

import csv
import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from stream_kit import Rig, circle, closure_on, decode, fix, line, ns, odom
from test_stream_database import execute
from test_stream_front_ends import MAKERS, karto_event, slam_toolbox

from robust_backend.cli.main import main
from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.formats.bag_topics import wire
from robust_backend.formats.bag_writer import writing_bag
from robust_backend.formats.bags import Bag
from robust_backend.formats.message_types import known_types
from robust_backend.formats.playback import Timed, bag_messages, graph_messages, world_messages
from robust_backend.formats.replay import replay
from robust_backend.graph import Kind
from robust_backend.simulation import Scenario, simulate, with_gnss, with_gravity
from robust_backend.simulation.accuracy import absolute_error
from robust_backend.stream.poses import read_stamp
from robust_backend.stream.settings import StreamConfig


def timed(topic, message, stamp=None):
    data = bytes(known_types().serialize_cdr(message, message.__msgtype__))
    return Timed(stamp or read_stamp(message.header.stamp), topic, message.__msgtype__, data)


def run(topic="/wheel/odom", seconds=40):
    messages = [timed(topic, odom(tick / 10, circle(tick / 10))) for tick in range(10 * seconds)]
    messages += [timed("/matches", closure_on(circle, k - 31, k)) for k in range(32, seconds)]
    return sorted(messages)


def write(path, messages):
    with writing_bag(path) as add:
        for message in messages:
            add(message)
    return path


def write_with(writer, messages, types=None, convert=lambda data, kind: data):
    with writer:
        kinds = {message.topic: message.type for message in messages}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=types or known_types())
            for topic, kind in kinds.items()
        }
        for stamp, topic, kind, data in messages:
            writer.write(connections[topic], stamp, convert(data, kind))
    return writer.path


def ros1(path, messages, compression=None):
    writer, types = rosbag1.Writer(path), get_typestore(Stores.ROS1_NOETIC)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    return write_with(writer, messages, types, known_types().cdr_to_ros1)


def ros2(path, messages, storage, mode):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    return write_with(writer, messages)


def replayed(*paths, choices=None, **settings):
    with Bag(paths) as bag:
        return replay(bag, wire(bag, StreamConfig(**settings), choices or {}), Config())[-1], bag


@pytest.mark.parametrize(
    "form",
    [
        lambda path: [write(path / "a.mcap", run())],
        lambda path: [write(path / "a.db3", run())],
        lambda path: [write(path / "a", run()) / "metadata.yaml"],
        lambda path: [write(path / "a.mcap", run()).rename(path / "no suffix")],
        lambda path: [ros2(path / "a", run(), "SQLITE3", "FILE")],
        lambda path: [ros2(path / "a", run(), "SQLITE3", "MESSAGE")],
        lambda path: [ros2(path / "a", run(), "MCAP", "STORAGE")],
        lambda path: [ros1(path / "a.bag", run(), "BZ2")],
        lambda path: [ros1(path / "b.bag", run()[99:], "LZ4"), ros1(path / "a.bag", run()[:99])],
        lambda path: [
            write(path / "a_10.mcap", run()[99:]) and write(path / "a_9.mcap", run()[:99]).parent
        ],
    ],
)
def test_every_form_of_bag_gives_the_same_inputs(tmp_path, form):
    paths = form(tmp_path)
    with Bag(paths) as bag:
        inputs = wire(bag, StreamConfig(), {}).inputs
        read = [
            (topic, stamp, each.pose.pose.position.x) for topic, stamp, each in bag.messages(inputs)
        ]
    assert {topic: each.role for topic, each in inputs.items()} == {
        "/wheel/odom": "odom",
        "/matches": "loop_closure",
    }
    sent = [(each, decode(each.data, "nav_msgs/Odometry")) for each in run()]
    assert sorted(read) == sorted((a.topic, a.stamp, b.pose.pose.position.x) for a, b in sent)


def test_a_ros_1_bag_is_played_as_ros_2_messages(tmp_path):
    played = bag_messages(ros1(tmp_path / "a.bag", run(seconds=3)))
    assert list(played) == run("odom", 3)


def test_several_candidates_are_listed_and_one_can_be_chosen(tmp_path):
    path = write(tmp_path / "a", sorted(run("/a/odom", 3) + run("/b/odom", 2)))
    with Bag([path]) as bag:
        with pytest.raises(InputError, match=r"--odom: /a/odom \(30 .*, /b/odom \(20 "):
            wire(bag, StreamConfig(), {})
        with pytest.raises(InputError, match="/fix: no messages.*/a/odom"):
            wire(bag, StreamConfig(), {"odom": ["/a/odom"], "fix": ["/fix"]})
        with pytest.raises(InputError, match="needs a topic of type sensor_msgs/msg/Imu"):
            wire(bag, StreamConfig(), {"odom": ["/a/odom"], "imu": ["/b/odom"]})
        assert list(wire(bag, StreamConfig(), {"odom": ["b/odom"]}).inputs) == ["/b/odom"]
        for robots, choices in [
            (("b", "a"), {}),
            (("x", "y"), {"odom": ["x=/b/odom", "y=/a/odom"]}),
        ]:
            inputs = wire(bag, StreamConfig(robots=robots), choices).inputs
            assert (inputs["/b/odom"].robot, inputs["/a/odom"].robot) == (0, 1)


def test_an_mcap_cut_anywhere_gives_its_first_messages_or_says_why(tmp_path):
    folder = write(tmp_path / "a/a.mcap", run(seconds=200)).parent
    whole, counts = (folder / "a.mcap").read_bytes(), []
    for size in (5, 20, 300, 50_000, 1_100_000, 1_300_000, len(whole) - 9):
        (folder / "a.mcap").write_bytes(whole[:size])
        try:
            played = [(each.stamp, each.data) for each in bag_messages(folder)]
        except InputError as error:
            assert size < 1000 and "a.mcap" in str(error)
        else:
            assert played == [(each.stamp, each.data) for each in run(seconds=200)[: len(played)]]
            counts.append(len(played))
    assert counts == sorted(set(counts)) and counts[0] > 50 and counts[-1] == len(run(seconds=200))
    with Bag([folder]) as bag:
        assert "cut short" in bag.notes[0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: ros1(path / "a.bag", run()), "rosbag reindex"),
        (lambda path: write(path / "a.db3", run()), "cut short"),
        (lambda path: write(path / "a", run()) / "metadata.yaml", None),
    ],
)
def test_other_files_cut_short_are_read_or_name_the_cause(tmp_path, make, cause):
    path = make(tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if cause is None:
        assert len(list(bag_messages(path))) == len(run())
    else:
        with pytest.raises(InputError, match=cause):
            Bag([path])


def test_what_a_killed_recorder_left_in_its_write_ahead_log_is_read(tmp_path):
    *earlier, last = run(seconds=1)
    with closing(sqlite3.connect(write(tmp_path / "live/a.db3", earlier))) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("INSERT INTO messages VALUES (NULL, 1, ?, ?)", (last.stamp, last.data))
        recorder.commit()
        left = shutil.copytree(tmp_path / "live", tmp_path / "left")
    assert [each.data for each in bag_messages(left)] == [each.data for each in run(seconds=1)]


def test_what_is_no_bag_ends_with_one_line(tmp_path, capsys):
    (tmp_path / "notes.bag").write_text("hello")
    (tmp_path / "empty").mkdir()
    write(tmp_path / "gps", [timed("/fix", fix(0, (1.0, 2.0, 3.0)))])
    for name in ("notes.bag", "empty", "missing", "gps"):
        assert main(["replay", str(tmp_path / name), "--out", str(tmp_path / "out")]) == 2
        (error,) = capsys.readouterr().err.splitlines()
        assert name in error


@pytest.mark.parametrize("graph_type", MAKERS)
def test_front_ends_are_found_even_in_bags_with_no_definitions(tmp_path, graph_type):
    messages = [timed("/their/graph", MAKERS[graph_type](count)) for count in (1, 2, 3, 4)]
    path = write(tmp_path / "a.db3", messages)
    execute("DROP TABLE message_definitions")(path)
    execute("UPDATE schema SET schema_version = 3")(path)
    result = replayed(path)[0].result
    assert result.poses[:, :2] == pytest.approx(
        np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), abs=1e-6
    )
    assert result.kinds.tolist() == [0, 0, 0, 1]


def mcap_with_strange_topic(path, encoding):
    with path.open("wb") as stream:
        writer = McapWriter(stream)
        writer.start("ros2")
        text = known_types().generate_msgdef("nav_msgs/msg/Odometry", ros_version=2)[0].encode()
        ours = writer.register_schema("nav_msgs/msg/Odometry", "ros2msg", text)
        theirs = writer.register_schema("nav/action/Go_FeedbackMessage", encoding, b"")
        channels = {name: writer.register_channel(name, "cdr", ours) for name in TOPICS}
        for schema in (theirs, 0):
            writer.add_message(writer.register_channel(f"/go{schema}", "json", schema), 1, b"1", 1)
        for stamp, topic, _, data in run():
            writer.add_message(channels[topic], stamp, data, stamp)
        writer.finish()
    return path


TOPICS = ("/wheel/odom", "/matches")


@pytest.mark.parametrize("encoding", ["unknown", "", "protobuf"])
def test_a_topic_with_no_definition_harms_no_other(tmp_path, encoding):
    folder = write(tmp_path / "a", sorted([*run(), timed("/gps", fix(1, (1.0, 2.0, 3.0)))]))
    execute(
        f"UPDATE message_definitions SET encoding = '{encoding}', encoded_message_definition = ''"
    )(folder / "a.db3")
    whole = mcap_with_strange_topic(tmp_path / "b.mcap", encoding)
    (tmp_path / "cut.mcap").write_bytes(whole.read_bytes()[:-20])
    expected = list(bag_messages(write(tmp_path / "plain.mcap", run())))
    for path in (folder, folder / "a.db3", whole, tmp_path / "cut.mcap"):
        assert sorted(bag_messages(path)) == sorted(expected)
    assert len(expected) == len(run())


def test_a_written_folder_needs_only_what_humble_installs(tmp_path):
    metadata = (write(tmp_path / "a", run(seconds=1)) / "metadata.yaml").read_text()
    assert re.search(r"storage_identifier: (\w+)", metadata)[1] == "sqlite3"
    assert "offered_qos_profiles: ''" in metadata  # a text, where later versions have a list


@pytest.mark.parametrize("named", [[], ["/slam/pose_graph"], ["/slam/new_node_event"]])
def test_naming_one_topic_of_slam_toolbox_brings_the_other(tmp_path, named):
    messages = [
        *(timed("/slam/new_node_event", karto_event(k), ns(k)) for k in range(1, 5)),
        timed("/slam/pose_graph", slam_toolbox(4)),
    ]
    solution, _ = replayed(write(tmp_path / "a", messages), choices={"graph": named})
    assert solution.stamps.tolist() == [ns(k) for k in range(1, 5)]
    assert solution.result.kinds.tolist() == [0, 0, 0, 1]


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
    assert "nothing corrects the odometry" in plain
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
