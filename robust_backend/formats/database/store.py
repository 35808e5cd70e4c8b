"""The records of one graph on their way to disk, and the file that must hold them."""

from __future__ import annotations

import math
import os
import sqlite3
import tempfile
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from robust_backend.errors import InputError
from robust_backend.formats.database.backup import Backup
from robust_backend.formats.database.checkpoint import CheckpointWriter, Draft
from robust_backend.formats.database.file import (
    DamagedError,
    decode_samples,
    default_folder,
    encode,
)
from robust_backend.formats.database.handle import DatabaseFile
from robust_backend.formats.database.resuming import Stored
from robust_backend.formats.text import unused_path
from robust_backend.stream.log.records import SAMPLE, Record, Samples
from robust_backend.stream.log.repair import repaired_log, repaired_samples
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Log

_MOST_UNWRITTEN_SAMPLES = 64 << 20  # bytes, beyond which a full disk thins the odometry
_NOTICE_SECONDS = 60.0


class GraphStore:
    """One thread fills `inbox`, and another flushes. What cannot be written waits in memory.

    With a `name`, the graph is kept there until `release_name`. Without, in a file named by the
    time under the ROS home. All but the samples also stay in memory, in case the file is destroyed.
    """

    def __init__(self, settings: StreamConfig, log: Log, name: Path | None) -> None:
        self.inbox: deque[Sequence[Record]] = deque()
        self.file: DatabaseFile | None = None
        self.error: str | None = None
        self.checkpoints = CheckpointWriter(set())
        self._settings = settings
        self._log = log
        self._name = name
        self._keeps_name = name is not None
        self._backup = Backup()
        self._is_damaged = False  # in the records that the checkpoint covers
        self._has_every_record = True  # without which no checkpoint fits the file
        self._rows: list[tuple] = []
        self._samples: list[tuple[int, bytes]] = []
        self._sample_bytes = 0
        self._notice = (-math.inf, "")

    @property
    def unwritten(self) -> int:
        return len(self._rows) + len(self._samples)

    def warning(self) -> str | None:
        """What has happened to the file, while that still matters."""
        until, text = self._notice
        return text if time.monotonic() < until else None

    def warn(self, text: str, seconds: float = math.inf) -> None:
        self._notice = (time.monotonic() + seconds, text)
        self._log("warning", text)

    def resume(self, file: DatabaseFile, stored: Stored) -> None:
        """Carry on in a file that holds this."""
        self.file, self.checkpoints = file, CheckpointWriter(stored.digests)
        self._backup = Backup(unread=stored.covered)
        self._backup.add(stored.log)

    def release_name(self) -> None:
        """From the next flush on, the name is free for another graph."""
        self._keeps_name = False

    def flush(self, spare_seconds: float) -> None:
        """Bring the file up to date, or set `error`. A checkpoint may take the spare time."""
        draft = self.checkpoints.pending  # whose records are in the inbox by now
        try:
            self._encode()
            self._leave_if_overwritten()
            self._place_file()
            self._commit()
        except Exception as error:  # whatever it is, it must show, and the thread must live
            cause = str(error) or type(error).__name__
            message = f"cannot write the database ({cause}); input is kept in memory until it can"
            if self.error is None:
                self._log("error", message)
            self.error = message
        else:
            if self.error is not None:
                self._log("info", "the database is being written again")
            self.error = None
            self._write_checkpoint(draft, spare_seconds)
            self._fetch_backup()

    def rescue(self) -> Path | None:
        """Write the whole graph wherever there is room, and say where."""
        for folder in (default_folder, tempfile.gettempdir):
            with suppress(Exception):  # whatever it is, the next place may do
                return self._write_whole(_dated(Path(folder(), "rescued.db")))
        return None

    def close(self) -> None:
        if self.file is not None:
            self.file.close()

    def _write_checkpoint(self, draft: Draft | None, seconds: float) -> None:
        if draft is not None and self.file is not None and self._has_every_record:
            with suppress(sqlite3.Error, OSError, MemoryError):  # without it, a resume is slower
                self.checkpoints.write(self.file, draft, seconds)

    def _fetch_backup(self) -> None:
        if self._backup.is_whole or self._is_damaged or not (self.file and self._has_every_record):
            return
        try:
            self._backup.fetch(self.file.path)
        except DamagedError:
            self._is_damaged = self.file.is_in_place() and not self.file.is_overwritten()
            if self._is_damaged:
                self.warn(
                    f"older records of {self.file.path} are damaged. The map is whole, but after "
                    "an upgrade or a change of settings only what is intact resumes: call ~/save"
                )
        except (InputError, OSError, MemoryError):
            return  # to be tried again

    def _encode(self) -> None:
        """A batch leaves the inbox only once it has been encoded."""
        batches = list(self.inbox.copy())
        log, samples = [], defaultdict[int, bytearray](bytearray)
        for record in (record for batch in batches for record in batch):
            if isinstance(record, Samples):
                samples[record.robot] += record.data
            else:
                log.append(record)
        start = 0 if self._sample_bytes < _MOST_UNWRITTEN_SAMPLES else -SAMPLE.size
        blocks = [(robot, zlib.compress(data[start:], 1)) for robot, data in samples.items()]
        rows, samples_so_far = self._rows + list(map(encode, log)), self._samples + blocks
        if log:
            self._backup.add(log)
        self._rows, self._samples = rows, samples_so_far
        self._sample_bytes += sum(len(data[start:]) for data in samples.values())
        for _ in batches:
            self.inbox.popleft()

    def _leave_if_overwritten(self) -> None:
        """Make the whole graph unwritten again. Keyframes stand in for the lost samples."""
        lost = self.file
        if lost is None or not lost.is_overwritten():
            return
        log = self._backup.records()
        if not self._backup.is_whole:
            log, self._has_every_record = repaired_log(log), False
        self.checkpoints.forget_chunks()
        samples = repaired_samples((decode_samples(*row) for row in self._samples), log)
        blocks = [(robot, zlib.compress(data, 1)) for robot, data in samples]
        self._rows, self._samples, self.file = list(map(encode, log)), blocks, None
        emptied = lost.has_its_name() and not lost.path.stat().st_size
        lost.close()
        if emptied:
            lost.path.unlink()
        if self._has_every_record:
            self.warn(f"{lost.path} was overwritten; the map is written again", _NOTICE_SECONDS)
        else:
            self.warn(f"{lost.path} was overwritten before all of it was read: call ~/save")

    def _place_file(self) -> None:
        """Make the file, write it again if it has gone, and move it off a name that is released."""
        if self.file is None:
            if not (self.unwritten or self._keeps_name):
                return
            path = self._name or default_folder() / "graph.db"
            if not self._keeps_name or os.path.lexists(path):
                path = _dated(path)
            self.file = DatabaseFile(path, self._settings, must_be_new=True)
            self._log("info", f"database: {path}")
            self._warn_of_name()
        if not self.file.is_in_place():
            lost, path = self.file, self.file.path
            taken = os.path.lexists(path) and not lost.has_its_name()
            self.file = lost.copy(_dated(path) if taken else path)
            lost.close()
            text = f"{path} was deleted or moved; the whole map was written to {self.file.path}"
            self.warn(text, _NOTICE_SECONDS)
            self._warn_of_name()
        if self.file.path == self._name and not self._keeps_name:
            self.file.move(_dated(self.file.path))

    def _warn_of_name(self) -> None:
        if self._keeps_name and self.file is not None and self.file.path != self._name:
            self.warn(f"another file has taken {self._name}, so this map is in {self.file.path}")

    def _commit(self) -> None:
        if self.file is None:
            return
        if self.unwritten:
            self.file.append(self._rows, self._samples)
            self._rows, self._samples, self._sample_bytes = [], [], 0
        self.file.merge_wal()

    def _write_whole(self, path: Path) -> Path:
        self._encode()
        self._leave_if_overwritten()
        if self.file is None:
            file = DatabaseFile(path, self._settings, must_be_new=True)
        else:
            file = self.file.copy(path)
        try:
            file.append(self._rows, self._samples)
        except Exception:
            path.unlink()
            raise
        finally:
            file.close()
        return path


def _dated(path: Path) -> Path:
    """An unused name beside a path, with the time in it."""
    return unused_path(path.parent, f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}", path.suffix)
