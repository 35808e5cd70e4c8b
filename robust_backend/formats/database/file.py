"""The database's format, version 2, and reading it.

`records` holds the stream's log, a JSON object for each record with a CRC-32 of it. `samples`
holds the odometry between keyframes, packed and compressed. `settings` holds what the log cannot
be read without, and a mark of its latest writer. Every later release must open these.

Version 2 adds an index of the samples, and a checkpoint (see `checkpoint.py`).
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, get_args

from robust_backend.errors import InputError
from robust_backend.stream.log import records
from robust_backend.stream.log.records import Record
from robust_backend.stream.names import Name
from robust_backend.stream.settings import StreamConfig

APPLICATION_ID = int.from_bytes(b"RBkd", "big")
_VERSION_1 = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE records (sequence INTEGER PRIMARY KEY, type TEXT NOT NULL,"
    " fields TEXT NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE samples (sequence INTEGER PRIMARY KEY, robot INTEGER NOT NULL,"
    " data BLOB NOT NULL)",
)
_VERSION_2 = (
    "CREATE INDEX samples_by_robot ON samples (robot)",
    "CREATE TABLE chunks (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE checkpoint (manifest TEXT NOT NULL, checksum INTEGER NOT NULL)",
)
MIGRATIONS = (_VERSION_1, _VERSION_2)
"""The statements that lead to each version from the one before. An empty file is of version 0."""
FORMAT_VERSION = len(MIGRATIONS)
STORED_SETTINGS = ("dimension", "robots", "map_frame")
DAMAGE = (sqlite3.Error, zlib.error, ValueError, KeyError, TypeError, AttributeError)
"""What reading a damaged file may raise."""

_MAGIC = b"SQLite format 3\0"
_TYPES = {kind.__name__: kind for kind in get_args(Record)}


class DamagedError(InputError):
    """The file could be read, and is not a whole database."""


class Contents(NamedTuple):
    """A database without its samples."""

    settings: StreamConfig
    log: list[Record]


def default_folder() -> Path:
    """`robust_backend` under the ROS home."""
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "robust_backend"


def wal_of(path: Path) -> Path:
    """SQLite's write-ahead log for a file."""
    return path.with_name(f"{path.name}-wal")


def is_database(path: str | Path) -> bool:
    """Whether a file is SQLite's."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


def encode(record: Record) -> tuple[str, str, int]:
    """A row of `records`."""
    fields = json.dumps(record._asdict(), separators=(",", ":"))
    return type(record).__name__, fields, zlib.crc32(fields.encode())


def read_contents(path: Path) -> Contents | None:
    """Check a whole file, without changing it, and read its log. None if nothing is in it yet."""
    with reading(path) as connection:
        if not checked_version(connection, path):
            return None
        check_pages(connection)
        return Contents(read_settings(connection), read_log(connection))


def checked_version(connection: sqlite3.Connection, path: Path) -> int:
    """The format of a file that is ours, and has its full length. 0 if nothing is in it yet."""
    if path.stat().st_size and not is_database(path):
        raise ValueError("it is no SQLite file")
    application, version, tables, pages, page_size = (
        connection.execute(query).fetchone()[0]
        for query in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "SELECT count(*) FROM sqlite_master",
            "PRAGMA page_count",
            "PRAGMA page_size",
        )
    )
    if application == version == tables == 0:
        return 0
    if application != APPLICATION_ID:
        raise InputError(f"{path}: not a robust_backend database; a ROS 2 bag is for `replay`")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: its format, version {version}, is newer than this release's, "
            f"{FORMAT_VERSION}; upgrade robust_backend"
        )
    if version < 1:
        raise ValueError("its version is lost")
    if path.stat().st_size < pages * page_size and not wal_of(path.resolve()).exists():
        raise ValueError("it is cut short")
    return int(version)


def check_pages(connection: sqlite3.Connection) -> None:
    """Damage to SQLite's own structure would make every later write fail."""
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise ValueError(" ".join(verdict.split()))


def read_log(connection: sqlite3.Connection, after: int = 0, most: int = -1) -> list[Record]:
    """The records that follow the first so many."""
    return [parse(*row) for row in read_rows(connection, after, most)]


def read_rows(connection: sqlite3.Connection, after: int, most: int) -> Iterator[tuple[str, str]]:
    """The same, checked but not parsed."""
    query = "SELECT * FROM records WHERE sequence > ? ORDER BY sequence LIMIT ?"
    for number, row in enumerate(connection.execute(query, (after, most)), after + 1):
        if row[0] != number:
            raise ValueError(f"record {number} is missing")
        yield _checked(*row[1:])


def read_settings(connection: sqlite3.Connection) -> StreamConfig:
    """The settings that the log was written with."""
    stored = dict(connection.execute("SELECT name, value FROM settings"))
    return StreamConfig(**{name: json.loads(stored[name]) for name in STORED_SETTINGS})


def check_settings(path: Path, contents: Contents, wanted: StreamConfig) -> None:
    """Raise unless the log can be read under these settings."""
    stored = contents.settings
    if stored.dimension != wanted.dimension:
        raise InputError(f"{path}: it holds a graph of dimension {stored.dimension}; set that")
    if len(stored.robots) > 1 and wanted.robots[: len(stored.robots)] != stored.robots:
        raise InputError(f"{path}: robots must begin with {list(stored.robots)}, as it holds")


def read_samples(path: Path) -> Iterator[records.Samples]:
    """The odometry samples, oldest first."""
    with reading(path) as connection:
        for row in connection.execute("SELECT robot, data FROM samples ORDER BY sequence"):
            yield decode_samples(*row)


def open_read_only(path: Path) -> sqlite3.Connection:
    """With no write-ahead log to read, not even SQLite's side files appear."""
    resolved = path.resolve()
    address = f"{resolved.as_uri()}?{'mode=ro' if wal_of(resolved).exists() else 'immutable=1'}"
    return sqlite3.connect(address, uri=True, isolation_level=None)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of a database. Damage that shows meanwhile is a `DamagedError`."""
    try:
        with closing(open_read_only(path)) as connection:
            connection.text_factory = bytes.decode  # bad text is damage, not an OperationalError
            connection.execute("PRAGMA writable_schema = ON")  # or a file cut short cannot be read
            connection.execute("BEGIN")
            yield connection
    except InputError:
        raise
    except DAMAGE as error:
        passing = isinstance(error, sqlite3.OperationalError)  # locked, or the disk failed
        message = f"{path}: corrupt or unreadable as a database ({error}); it was left untouched"
        raise (InputError if passing else DamagedError)(message) from None


def decode_samples(robot: int, data: bytes) -> records.Samples:
    """A row of `samples`."""
    return records.Samples(robot, zlib.decompress(data))


def decode(kind: str, text: str, checksum: int) -> Record:
    """A row of `records`."""
    return parse(*_checked(kind, text, checksum))


def _checked(kind: str, text: str, checksum: int) -> tuple[str, str]:
    if zlib.crc32(text.encode()) != checksum:
        raise ValueError("a record is damaged")
    return kind, text


def parse(kind: str, text: str) -> Record:
    """A row that has passed its checksum."""
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in json.loads(text).items()
    }
    if "constraint" in fields:
        role, parent, child, pose, covariance = fields["constraint"]
        names = (Name(*parent), Name(*child))
        fields["constraint"] = records.Constraint(role, *names, tuple(pose), covariance)
    return _TYPES[kind](**fields)
