"""One file of a recording: MCAP, sqlite3 or ROS 1.

A topic's definition is only noted here, so one that is missing or strange harms no other topic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, NamedTuple

from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from mcap.summary import Summary
from rosbags import rosbag1

from robust_backend.formats.bags import cut_mcap
from robust_backend.formats.bags.message_types import ROS1_ENCODING, Connection
from robust_backend.formats.database.file import open_read_only

Raw = tuple[Connection, int, bytes]
"""A message's connection, the time at which it was recorded, and its bytes."""


class Part(NamedTuple):
    """One file or folder of a recording. `messages` gives those of some topics."""

    path: Path
    connections: list[Connection]
    messages: Callable[[Collection[str]], Iterator[Raw]]


def open_ros1(path: Path, stack: ExitStack) -> Part:
    reader = stack.enter_context(rosbag1.Reader(path))
    connections = {
        each.id: Connection(
            each.topic, each.msgtype, each.msgcount, ROS1_ENCODING, each.msgdef.data
        )
        for each in reader.connections
    }

    def messages(topics: Collection[str]) -> Iterator[Raw]:
        wanted = [each for each in reader.connections if each.topic in topics]
        for connection, stamp, data in reader.messages(wanted):
            yield connections[connection.id], stamp, data

    return Part(path, list(connections.values()), messages)


def open_sqlite(path: Path, stack: ExitStack) -> Part:
    database = stack.enter_context(closing(open_read_only(path)))
    definitions = {}
    if database.execute("PRAGMA table_info(message_definitions)").fetchone():  # not on Humble
        query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
        definitions = {name: rest for name, *rest in database.execute(query)}
    counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
    connections = {
        key: Connection(topic, name, counts.get(key, 0), *definitions.get(name, ()))
        for key, topic, name in database.execute("SELECT id, name, type FROM topics")
    }

    def messages(topics: Collection[str]) -> Iterator[Raw]:
        keys = [key for key, each in connections.items() if each.topic in topics]
        query = (
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({', '.join('?' * len(keys))}) ORDER BY timestamp, id"
        )
        for key, stamp, data in database.execute(query, keys):
            yield connections[key], stamp, data

    return Part(path, list(connections.values()), messages)


def open_mcap(path: Path, stack: ExitStack) -> Part:
    """With an index, the messages come in order of time. Without, in the order written."""
    stream = stack.enter_context(
        cut_mcap.mended(path) if cut_mcap.is_cut(path) else path.open("rb")
    )
    summary = SeekingReader(stream).get_summary()
    if summary and summary.statistics and summary.schemas and summary.chunk_indexes:
        indexed, counts = True, Counter(summary.statistics.channel_message_counts)
    else:
        indexed, (summary, counts) = False, _scan(stream)
    connections = {
        key: _connection(channel, summary.schemas.get(channel.schema_id), counts[key])
        for key, channel in summary.channels.items()
    }

    def messages(topics: Collection[str]) -> Iterator[Raw]:
        stream.seek(0)
        reader = SeekingReader(stream, validate_crcs=indexed)
        for _, channel, message in reader.iter_messages(topics, log_time_order=indexed):
            yield connections[channel.id], message.log_time, message.data

    return Part(path, list(connections.values()), messages)


def _scan(stream: IO[bytes]) -> tuple[Summary, Counter[int]]:
    """The schemas and channels of a file with no summary, and each channel's count of messages."""
    stream.seek(0)
    summary, counts = Summary(), Counter[int]()
    for record in StreamReader(stream).records:
        if isinstance(record, records.Message):
            counts[record.channel_id] += 1
        elif isinstance(record, records.Channel):
            summary.channels[record.id] = record
        elif isinstance(record, records.Schema):
            summary.schemas[record.id] = record
    return summary, counts


def _connection(channel: records.Channel, schema: records.Schema | None, count: int) -> Connection:
    if schema is None:
        return Connection(channel.topic, "no type", count)
    definition = schema.data.decode(errors="replace")
    return Connection(channel.topic, schema.name, count, schema.encoding, definition)
