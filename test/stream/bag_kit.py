"""Small bags for the tests of reading and replaying."""

from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from stream_kit import circle, closure_on, odom

from robust_backend.config import Config
from robust_backend.drivers.playback import Timed
from robust_backend.drivers.replay import replay
from robust_backend.formats.bags.message_types import known_types
from robust_backend.formats.bags.reader import Bag
from robust_backend.formats.bags.wiring import wire
from robust_backend.formats.bags.writer import writing_bag
from robust_backend.stream.fields import read_stamp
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


def replayed(*paths, choices=None, **settings):
    with Bag(paths) as bag:
        return replay(bag, wire(bag, StreamConfig(**settings), choices or {}), Config())[-1], bag
