"""Reading MCAP, sqlite3 and ROS 1 bags: whole, split, compressed or cut short."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from robust_backend.errors import InputError
from robust_backend.formats.bags import cut_mcap
from robust_backend.formats.bags.files import Part, Raw, open_mcap, open_ros1, open_sqlite
from robust_backend.formats.bags.folders import METADATA, open_folder
from robust_backend.formats.bags.message_types import (
    ROS1_ENCODING,
    Connection,
    known_types,
    type_name,
    types_of,
)
from robust_backend.formats.database.file import is_database

_ROS1_MAGIC = b"#ROSBAG"
_PART_SUFFIXES = (".mcap", ".db3", ".bag", ".active")
_HINTS = {
    ".zstd": "; name the folder that holds it",
    **dict.fromkeys((".g2o", ".graph"), "; for a graph file, use `robust-backend solve`"),
}


class Topic(NamedTuple):
    """A topic's type, and how many messages it has."""

    type: str
    messages: int


def is_bag(path: str | Path) -> bool:
    """Whether this is a folder, or a file of a kind that bags come in."""
    path = Path(path)
    if not path.is_file():
        return path.is_dir()
    by_content = _start_of(path).startswith((cut_mcap.MAGIC, _ROS1_MAGIC))
    return by_content or path.name == METADATA or is_database(path)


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
                self._open(path.parent if path.name == METADATA else path)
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
            return self._parts.append(self._open_file(path))
        cause = f"it has no {METADATA}, as when a recording is cut short"
        if (path / METADATA).exists():
            try:
                with _naming_the_cause(path):
                    return self._parts.append(open_folder(path, self, self._open_file))
            except InputError as error:
                cause = str(error).removeprefix(f"{path}: ")
                if "compression_mode: message" in (path / METADATA).read_text("latin-1").lower():
                    raise
        self._open_loose_files(path, cause)

    def _open_loose_files(self, folder: Path, cause: str) -> None:
        files = sorted(each for each in folder.iterdir() if each.suffix in _PART_SUFFIXES)
        before, failures = len(self._parts), []
        for file in files:
            try:
                self._parts.append(self._open_file(file))
            except InputError as error:
                failures.append(str(error))
        if len(self._parts) == before:
            raise InputError(failures[0] if failures else f"{folder}: no bag to read: {cause}")
        if any(file.suffix != ".bag" for file in files):
            self.notes.append(f"{folder}: {cause}; its files were read one by one")
        self.notes += [f"{failure}; left out" for failure in failures]

    def _open_file(self, path: Path) -> Part:
        start, cut = _start_of(path), False
        if start.startswith(_ROS1_MAGIC):
            read, hint = open_ros1, "if it was cut short, run `rosbag reindex`"
        elif is_database(path):
            read, hint = open_sqlite, "it may be cut short, or a database for `solve`"
        elif start == cut_mcap.MAGIC:
            cut = cut_mcap.is_cut(path)
            read, hint = open_mcap, "it was cut short" * cut
        else:
            kind = "an MCAP, sqlite3 or ROS 1 bag" if start else "a bag: it is empty"
            raise InputError(f"{path}: not {kind}{_HINTS.get(path.suffix, '')}")
        with _naming_the_cause(path, hint):
            part = read(path, self)
        if cut:
            self.notes.append(f"{path} was cut short; the messages before the cut were used")
        return part

    def _read(self, part: Part, topics: Collection[str]) -> Iterator[Raw]:
        try:
            if any(each.topic in topics for each in part.connections):
                yield from part.messages(topics)
        except Exception as error:
            note = (
                f"{part.path} is damaged ({_one_line(error)}); the messages before that were used"
            )
            if note not in self.notes:
                self.notes.append(note)


@contextmanager
def _naming_the_cause(path: Path, hint: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # damaged bytes fail in many ways
        hint = f"; {hint}" if hint else ""
        raise InputError(f"{path}: cannot be read ({_one_line(error)}){hint}") from None


def as_cdr(connection: Connection, data: bytes) -> bytes:
    """A recorded message as ROS 2 sends it."""
    if _is_ros1(connection):
        return bytes(known_types().ros1_to_cdr(data, type_name(connection)))
    return bytes(data)


def _is_ros1(connection: Connection) -> bool:
    return connection.encoding == ROS1_ENCODING


def _start_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(len(cut_mcap.MAGIC))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
