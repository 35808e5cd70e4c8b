"""Reading and writing bags, whole or damaged."""

import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from bag_kit import replayed, ros1, run, timed, write, write_with
from mcap.writer import Writer as McapWriter
from rosbags import rosbag2
from stream_kit import decode, fix, ns
from test_stream_database import execute
from test_stream_front_ends import MAKERS, karto_event, slam_toolbox

from robust_backend.cli.main import main
from robust_backend.drivers.playback import bag_messages
from robust_backend.errors import InputError
from robust_backend.formats.bags.message_types import known_types
from robust_backend.formats.bags.reader import Bag
from robust_backend.formats.bags.wiring import wire
from robust_backend.stream.settings import StreamConfig


def ros2(path, messages, storage, mode):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    return write_with(writer, messages)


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


@pytest.mark.parametrize("zeros", [4096, 2**21])
def test_the_zeros_that_a_power_loss_leaves_are_no_part_of_an_mcap(tmp_path, zeros):
    messages = run()
    path = write(tmp_path / "a.mcap", messages)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.index(messages[300].data) + 20] + bytes(zeros))
    assert [each.data for each in bag_messages(path)] == [each.data for each in messages[:300]]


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
