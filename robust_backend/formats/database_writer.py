"""Writing the database, on a thread of its own so that a slow disk delays nothing."""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import sqlite3
import threading
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from robust_backend.errors import InputError
from robust_backend.formats.database_file import (
    SCHEMA,
    STORED_SETTINGS,
    default_folder,
    encode,
    read_contents,
    read_samples,
)
from robust_backend.stream.records import SAMPLE, Record, Samples
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import ERROR, OK, Status
from robust_backend.stream.tally import Log

_COMMIT_PERIOD = 0.2  # seconds
_CHECKPOINT_PERIOD = 2.0  # seconds: what a power cut, or a copy of the main file alone, can lose
_MOST_UNWRITTEN_SAMPLES = 64 << 20  # bytes, beyond which a full disk thins the odometry


class DatabaseFile:
    """One file, held under a lock that the system releases however the process ends."""

    def __init__(self, path: Path, settings: StreamConfig, *, must_be_new: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._settings = settings
        self._connection: sqlite3.Connection | None = None
        self._checkpointed = 0.0
        self._lock = os.open(path, os.O_RDWR | os.O_CREAT | (os.O_EXCL * must_be_new), 0o644)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise InputError(
                f"{path}: in use by another node; give each its own database"
            ) from None

    def append(self, rows: Sequence[tuple], samples: Sequence[tuple[int, bytes]]) -> None:
        """Commit all of these or none."""
        connection = self._connection = self._connection or self._connect()
        with connection:
            connection.execute("BEGIN")
            connection.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?)", rows)
            connection.executemany("INSERT INTO samples VALUES (NULL, ?, ?)", samples)

    def checkpoint(self) -> None:
        """Now and then, move the write-ahead log into the file. A failure loses nothing."""
        if self._connection and time.monotonic() - self._checkpointed > _CHECKPOINT_PERIOD:
            self._checkpointed = time.monotonic()
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        """Leave a single file that needs nothing beside it."""
        if self._connection is not None:
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA journal_mode = DELETE")
            self._connection.close()
        os.close(self._lock)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=1.0, isolation_level=None, check_same_thread=False
        )
        values = [(name, json.dumps(getattr(self._settings, name))) for name in STORED_SETTINGS]
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            with connection:
                connection.execute("BEGIN")
                if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for statement in SCHEMA:
                        connection.execute(statement)
                connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", values)
        except sqlite3.Error:
            connection.close()
            raise
        return connection


class DatabaseJournal:
    """The pipeline's journal. What cannot be written waits in memory, and is tried again."""

    def __init__(self, settings: StreamConfig, log: Log) -> None:
        self.path: Path | None = None
        self._settings = settings
        self._log = log
        self._named = Path(settings.database).expanduser() if settings.database else None
        self._file: DatabaseFile | None = None
        self._stored: list[Record] | None = None
        self._inbox: deque[Sequence[Record] | None] = deque()  # None asks for a new file
        self._rows: list[tuple] = []
        self._samples: list[tuple[int, bytes]] = []
        self._sample_bytes = 0
        self._error: str | None = None
        self._closing = threading.Event()
        if self._named is not None:
            self._open_named(self._named)
        self._thread = threading.Thread(target=self._run, name="database", daemon=True)
        self._thread.start()

    def stored(self) -> Iterator[Record]:
        """What an earlier run left. It can be read once."""
        log, self._stored = self._stored, None
        if log is not None and self._named is not None:
            yield from log
            yield from read_samples(self._named)

    def write(self, batch: Sequence[Record]) -> None:
        """Queue records that belong together."""
        self._inbox.append(batch)

    def rotate(self) -> None:
        """Put later records in a new file."""
        self._inbox.append(None)

    def status(self) -> Status:
        """The file, its size, and why it cannot be written if so."""
        path, error, size = self.path, self._error, 0
        for name in (str(path), f"{path}-wal") if path else ():
            with suppress(OSError):
                size += os.path.getsize(name)
        values = {"path": str(path or ""), "size (bytes)": str(size)}
        if error is not None:
            values["unwritten records"] = str(len(self._rows))
            return Status(ERROR, "database", error, values)
        message = f"{path}, {size / 1e6:.1f} MB" if path else "made at the first input"
        return Status(OK, "database", message, values)

    def close(self) -> None:
        """Write what is left, and release the file."""
        self._closing.set()
        self._thread.join()

    def _open_named(self, path: Path) -> None:
        try:
            self._file = DatabaseFile(path, self._settings, must_be_new=False)
        except OSError as error:
            raise InputError(f"{path}: cannot be used as a database: {error.strerror}") from None
        try:
            self._stored = self._read_log(path)
        except InputError:
            self._file.close()
            raise
        self.path = path
        self._log("info", f"database: {path}")

    def _read_log(self, path: Path) -> list[Record] | None:
        contents = read_contents(path)
        if contents is None:
            return None
        stored, wanted = contents.settings, self._settings
        if stored.dimension != wanted.dimension:
            raise InputError(f"{path}: it holds a graph of dimension {stored.dimension}; set that")
        if len(stored.robots) > 1 and wanted.robots[: len(stored.robots)] != stored.robots:
            raise InputError(f"{path}: robots must begin with {list(stored.robots)}, as it holds")
        deque(read_samples(path), maxlen=0)  # finds damage before anything is written
        return contents.log

    def _run(self) -> None:
        while not self._closing.wait(_COMMIT_PERIOD):
            self._flush()
        self._flush()
        self._close_file()

    def _flush(self) -> None:
        batches = [self._inbox.popleft() for _ in range(len(self._inbox))]
        for is_rotation, group in itertools.groupby(batches, lambda batch: batch is None):
            if is_rotation:
                self._commit()
                self._close_file()
            else:
                self._encode([record for batch in group for record in batch or ()])
        self._commit()
        if self._file is not None:
            self._file.checkpoint()

    def _encode(self, batch: Sequence[Record]) -> None:
        samples: defaultdict[int, bytearray] = defaultdict(bytearray)
        for record in batch:
            if isinstance(record, Samples):
                samples[record.robot] += record.data
            else:
                self._rows.append(encode(record))
        for robot, data in samples.items():
            kept = data if self._sample_bytes < _MOST_UNWRITTEN_SAMPLES else data[-SAMPLE.size :]
            self._samples.append((robot, zlib.compress(kept, 1)))
            self._sample_bytes += len(kept)

    def _commit(self) -> None:
        if not (self._rows or self._samples):
            return
        try:
            self._file = self._file or self._new_file()
            self._file.append(self._rows, self._samples)
        except Exception as error:  # whatever it is, it must show, and this thread must live
            message = f"cannot write the database ({error}); input is kept in memory until it can"
            if self._error is None:
                self._log("error", message)
            self._error = message
            return
        if self._error is not None:
            self._log("info", "the database is being written again")
        self._rows, self._samples, self._sample_bytes, self._error = [], [], 0, None

    def _new_file(self) -> DatabaseFile:
        """A file named by the time, beside the named database or under the ROS home."""
        beside = self._named or default_folder() / "graph.db"
        stem = f"{beside.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
        for number in itertools.count(1):
            path = beside.with_name(f"{stem}{f'_{number}' * (number > 1)}{beside.suffix}")
            if not os.path.lexists(path):
                break
        file = DatabaseFile(path, self._settings, must_be_new=True)
        self.path = path
        self._log("info", f"database: {path}")
        return file

    def _close_file(self) -> None:
        if self._rows:
            self._log("error", f"{len(self._rows)} records could not be written to the database")
        self._rows, self._samples, self._sample_bytes = [], [], 0
        if self._file is not None:
            self._file.close()
        self._file = None
        if not self._closing.is_set():
            self.path = None
