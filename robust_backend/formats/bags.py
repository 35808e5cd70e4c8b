"""Reading MCAP, sqlite3 and ROS 1 bags: whole, split, compressed or cut short."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, ConnectionExtRosbag1
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from robust_backend.errors import InputError
from robust_backend.formats import cut_mcap
from robust_backend.formats.database_file import is_database
from robust_backend.formats.message_types import known_types, type_name, types_of

_ROS1_MAGIC = b"#ROSBAG"
_METADATA = "metadata.yaml"
_PART_SUFFIXES = (".mcap", ".db3", ".bag", ".active")
_HINTS = {
    ".zstd": "; name the folder that holds it",
    **dict.fromkeys((".g2o", ".graph"), "; for a graph file, use `robust-backend solve`"),
}

Raw = tuple[Connection, int, bytes]
"""A message's connection, the time at which it was recorded, and its bytes."""


class Topic(NamedTuple):
    """A topic's type, and how many messages it has."""

    type: str
    messages: int


class Part(NamedTuple):
    """One file or folder of a recording."""

    path: Path
    connections: list[Connection]
    messages: Callable[[list[Connection]], Iterator[Raw]]


def is_bag(path: str | Path) -> bool:
    """Whether this is a folder, or a file of a kind that bags come in."""
    path = Path(path)
    if not path.is_file():
        return path.is_dir()
    by_content = _start_of(path).startswith((cut_mcap.MAGIC, _ROS1_MAGIC))
    return by_content or path.name == _METADATA or is_database(path)


class Bag(ExitStack):
    """One recording, in any number of parts. `notes` say what could not be read."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        super().__init__()
        self.name = ", ".join(map(str, paths))
        self.notes: list[str] = []
        self.undecodable: Counter[str] = Counter()
        self._parts: list[Part] = []
        try:
            for path in dict.fromkeys(map(Path, paths)):
                self._open(path.parent if path.name == _METADATA else path)
        except BaseException:
            self.close()
            raise

    @property
    def topics(self) -> dict[str, Topic]:
        """Every topic that has messages."""
        topics: dict[str, Topic] = {}
        for connection in (each for part in self._parts for each in part.connections):
            earlier = topics[connection.topic].messages if connection.topic in topics else 0
            if connection.msgcount:
                topics[connection.topic] = Topic(
                    type_name(connection), earlier + connection.msgcount
                )
        return dict(sorted(topics.items()))

    def raw(self, topics: Collection[str]) -> Iterator[Raw]:
        """The messages on some topics, in the order recorded."""
        return heapq.merge(*(self._read(part, topics) for part in self._parts), key=itemgetter(1))

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time and message. Those that cannot be decoded are counted and skipped."""
        decoders: dict[int, Callable[[bytes, str], Any]] = {}
        for connection, stamp, data in self.raw(topics):
            try:
                if id(connection) not in decoders:
                    types = types_of(connection)
                    decoders[id(connection)] = (
                        types.deserialize_ros1 if _is_ros1(connection) else types.deserialize_cdr
                    )
                message = decoders[id(connection)](data, connection.msgtype)
            except Exception:  # damaged bytes fail in many ways
                self.undecodable[connection.topic] += 1
            else:
                yield connection.topic, stamp, message

    def _open(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if not path.is_dir():
            return self._open_file(path)
        cause = f"it has no {_METADATA}, as when a recording is cut short"
        if (path / _METADATA).exists():
            try:
                return self._add(path, rosbag2.Reader(path))
            except InputError as error:
                cause = str(error).removeprefix(f"{path}: ")
                if "compression_mode: message" in (path / _METADATA).read_text("latin-1").lower():
                    raise
        self._open_loose_files(path, cause)

    def _open_loose_files(self, folder: Path, cause: str) -> None:
        files = sorted(each for each in folder.iterdir() if each.suffix in _PART_SUFFIXES)
        before, failures = len(self._parts), []
        for file in files:
            try:
                self._open_file(file)
            except InputError as error:
                failures.append(str(error))
        if len(self._parts) == before:
            raise InputError(failures[0] if failures else f"{folder}: no bag to read: {cause}")
        if any(file.suffix != ".bag" for file in files):
            self.notes.append(f"{folder}: {cause}; its files were read one by one")
        self.notes += [f"{failure}; left out" for failure in failures]

    def _open_file(self, path: Path) -> None:
        start = _start_of(path)
        if start.startswith(_ROS1_MAGIC):
            self._add(path, rosbag1.Reader(path), "if it was cut short, run `rosbag reindex`")
        elif is_database(path):
            self._add(path, Sqlite3Reader(path), "it may be cut short, or a database for `solve`")
        elif start != cut_mcap.MAGIC:
            kind = "an MCAP, sqlite3 or ROS 1 bag" if start else "a bag: it is empty"
            hint = _HINTS.get(path.suffix, "")
            raise InputError(f"{path}: not {kind}{hint}")
        elif not cut_mcap.is_cut(path):
            self._add(path, McapReader(path))
        else:
            mended: Any = cut_mcap.MendedPath(path)
            self._add(path, McapReader(mended), "it was cut short", in_file_order=True)
            self.notes.append(f"{path} was cut short; the messages before the cut were used")

    def _add(self, path: Path, reader: Any, hint: str = "", *, in_file_order: bool = False) -> None:
        try:
            reader.open()
        except Exception as error:  # damaged bytes fail in many ways
            hint = f"; {hint}" if hint else ""
            raise InputError(f"{path}: cannot be read ({_one_line(error)}){hint}") from None
        self.callback(reader.close)
        read = reader.messages_scan if in_file_order else reader.messages
        self._parts.append(Part(path, list(reader.connections), read))

    def _read(self, part: Part, topics: Collection[str]) -> Iterator[Raw]:
        connections = [each for each in part.connections if each.topic in topics]
        try:
            if connections:
                yield from part.messages(connections)
        except Exception as error:
            note = (
                f"{part.path} is damaged ({_one_line(error)}); the messages before that were used"
            )
            if note not in self.notes:
                self.notes.append(note)


def as_cdr(connection: Connection, data: bytes) -> bytes:
    """A recorded message as ROS 2 sends it."""
    if _is_ros1(connection):
        return bytes(known_types().ros1_to_cdr(data, type_name(connection)))
    return bytes(data)


def _is_ros1(connection: Connection) -> bool:
    return isinstance(connection.ext, ConnectionExtRosbag1)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(len(cut_mcap.MAGIC))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
