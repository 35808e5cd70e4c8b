"""One open database file: appending to it, and moving or copying it."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from robust_backend.errors import InputError
from robust_backend.formats.database.file import MIGRATIONS, STORED_SETTINGS, wal_of
from robust_backend.formats.text import scratch_folder
from robust_backend.stream.settings import StreamConfig

_MERGE_PERIOD = 2.0  # seconds: what a power cut, or a copy of the main file alone, can lose
_HEADER_BYTES = 100  # SQLite's, which count the pages and the changes
_SETTINGS_END = 2 * 4096  # the first table is on the second page


class DatabaseFile:
    """A file, held under a lock that the system releases however the process ends.

    The file and its write-ahead log stay open, so they can be read after their names have gone.
    """

    def __init__(self, path: Path, settings: StreamConfig, *, must_be_new: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._settings = settings
        self._connection: sqlite3.Connection | None = None
        self._merged = 0.0
        self._writer = uuid.uuid4().hex
        self._main = os.open(path, os.O_RDWR | os.O_CREAT | (os.O_EXCL * must_be_new), 0o644)
        try:
            fcntl.flock(self._main, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._main)
            raise InputError(
                f"{path}: in use by another node; give each its own database"
            ) from None
        self._size = os.fstat(self._main).st_size
        self._mark = os.pread(self._main, _HEADER_BYTES, 0)
        self._wal: int | None = None
        self._open_wal()

    def has_its_name(self) -> bool:
        """Whether `path` still leads to this file."""
        return _is_at(self._main, self.path)

    def is_in_place(self) -> bool:
        """Whether all that was committed can be found at `path`."""
        return self.has_its_name() and (self._wal is None or _is_at(self._wal, wal_of(self.path)))

    def is_overwritten(self) -> bool:
        """Whether another program has cut or replaced the content, which SQLite would not notice.

        The file only grows. Its header stays until we write, and from then on it names its writer.
        """
        size, start = os.fstat(self._main).st_size, os.pread(self._main, _SETTINGS_END, 0)
        if size < self._size or self._mark not in start:
            return True
        self._size = size
        if self._writer.encode() in start:
            self._mark = self._writer.encode()
        return False

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """The first brings the file to the present format, in a transaction of its own."""
        connection = self._connection = self._connection or self._connect()
        with connection:
            connection.execute("BEGIN")
            yield connection

    def append(self, rows: Iterable[tuple], samples: Iterable[tuple[int, bytes]]) -> None:
        """Commit all of these or none."""
        with self.transaction() as connection:
            connection.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?)", rows)
            connection.executemany("INSERT INTO samples VALUES (NULL, ?, ?)", samples)

    def merge_wal(self) -> None:
        """Now and then, move the write-ahead log into the file. A failure loses nothing."""
        if self._connection and time.monotonic() - self._merged > _MERGE_PERIOD:
            self._merged = time.monotonic()
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self.is_overwritten()  # notes what the file now holds

    def move(self, path: Path) -> None:
        """Give the file another name on the same disk."""
        self._disconnect()
        self.path.replace(path)
        former, self.path = self.path, path
        for suffix in ("-wal", "-shm"):  # a full disk leaves them
            with suppress(FileNotFoundError):
                os.replace(f"{former}{suffix}", f"{path}{suffix}")
        if self._wal is not None:  # or a log by the new name is another file's
            self._open_wal()

    def copy(self, path: Path) -> DatabaseFile:
        """A new file with all that was committed. It appears only once it is whole."""
        with scratch_folder(path.parent) as scratch:
            draft = scratch / path.name
            _copy(self._main, draft)
            if self._wal is not None:
                _copy(self._wal, wal_of(draft))
            with closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode = DELETE")
            file = DatabaseFile(draft, self._settings, must_be_new=False)
            file.move(path)
        return file

    def close(self) -> None:
        """Leave a single file that needs nothing beside it."""
        foreign = self.is_overwritten()
        if foreign and self._connection and self._wal and _is_at(self._wal, wal_of(self.path)):
            with suppress(OSError):  # or closing would move our log into the new content
                os.truncate(wal_of(self.path), 0)
            self._connection.close()
            self._connection = None
        self._disconnect()
        if self._wal is not None:
            if (foreign or not self.has_its_name()) and _is_at(self._wal, wal_of(self.path)):
                for suffix in ("-wal", "-shm"):  # they would spoil the file that has the name now
                    with suppress(OSError):
                        os.unlink(f"{self.path}{suffix}")
            os.close(self._wal)
        os.close(self._main)

    def _open_wal(self) -> None:
        former, self._wal = self._wal, None
        if former is not None:
            os.close(former)
        if os.fstat(self._main).st_size:  # beside an empty file, a log is another file's
            with suppress(FileNotFoundError):
                self._wal = os.open(wal_of(self.path), os.O_RDONLY)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?mode=rw",
            uri=True,
            timeout=1.0,
            isolation_level=None,
            check_same_thread=False,
        )
        values = [(name, json.dumps(getattr(self._settings, name))) for name in STORED_SETTINGS]
        values.append(("writer", json.dumps(self._writer)))
        self._mark = b""
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            with connection:
                connection.execute("BEGIN")
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                for reached, statements in enumerate(MIGRATIONS[version:], version + 1):
                    for statement in (*statements, f"PRAGMA user_version = {reached}"):
                        connection.execute(statement)
                connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", values)
        except sqlite3.Error:
            connection.close()
            raise
        finally:
            self._open_wal()
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            # Leaving WAL mode removes the log by its name, which may be another file's by now.
            ending = "journal_mode = DELETE" if self.is_in_place() else "wal_checkpoint(TRUNCATE)"
            with suppress(sqlite3.Error):
                connection.execute(f"PRAGMA {ending}")
            connection.close()


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError:
        return False


def _copy(descriptor: int, path: Path) -> None:
    with open(descriptor, "rb", buffering=0, closefd=False) as source, path.open("wb") as target:
        source.seek(0)
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())
