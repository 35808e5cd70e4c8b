"""A checkpoint in a database.

Its buffers are cut into `chunks`, each stored under its SHA-256, so one that has not changed is not
written again. The one row of `checkpoint` lists them. It is replaced last, in one transaction with
the removal of the chunks that it no longer needs, so a crash leaves the old checkpoint or the new.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
import zlib
from collections.abc import Set
from typing import TYPE_CHECKING, NamedTuple

from robust_backend.stream.log.checkpoints import Checkpoint

if TYPE_CHECKING:
    from robust_backend.formats.database.handle import DatabaseFile

_CHUNK_BYTES = 1 << 18


class Draft(NamedTuple):
    """A checkpoint on its way to a file."""

    manifest: str
    digests: frozenset[str]
    missing: dict[str, bytes]  # the chunks that the file lacks


def draft_of(checkpoint: Checkpoint, stored: Set[str]) -> Draft:
    """It copies only the chunks whose digests are not `stored`."""
    missing: dict[str, bytes] = {}
    buffers = []
    for view in [memoryview(each) for each in (*checkpoint.blocks, *checkpoint.solved)]:
        chunks = [view[start : start + _CHUNK_BYTES] for start in range(0, len(view), _CHUNK_BYTES)]
        buffers.append([hashlib.sha256(chunk).hexdigest() for chunk in chunks])
        missing |= {key: bytes(each) for key, each in zip(buffers[-1], chunks) if key not in stored}
    manifest = json.dumps([*checkpoint[:2], len(checkpoint.blocks), buffers])
    return Draft(manifest, frozenset(key for keys in buffers for key in keys), missing)


def _write_manifest(connection: sqlite3.Connection, draft: Draft) -> None:
    stored = {digest for (digest,) in connection.execute("SELECT digest FROM chunks")}
    unused = [(digest,) for digest in stored - draft.digests]
    connection.executemany("DELETE FROM chunks WHERE digest = ?", unused)
    connection.execute("DELETE FROM checkpoint")
    row = draft.manifest, zlib.crc32(draft.manifest.encode())
    connection.execute("INSERT INTO checkpoint VALUES (?, ?)", row)


def read_checkpoint(
    connection: sqlite3.Connection, wanted: str
) -> tuple[Checkpoint, set[str]] | None:
    """The checkpoint, if it is whole and has the wanted fingerprint, and its chunks' digests."""
    row = connection.execute("SELECT manifest, checksum FROM checkpoint").fetchone()
    if row is None or zlib.crc32(row[0].encode()) != row[1]:
        return None
    fingerprint, records, blocks, listed = json.loads(row[0])
    if fingerprint != wanted:
        return None
    buffers = [bytearray() for _ in listed]
    for buffer, digests in zip(buffers, listed):
        for digest in digests:
            row = connection.execute(
                "SELECT data FROM chunks WHERE digest = ?", (digest,)
            ).fetchone()
            if row is None or hashlib.sha256(row[0]).hexdigest() != digest:
                return None
            buffer += row[0]
    checkpoint = Checkpoint(fingerprint, records, buffers[:blocks], buffers[blocks:])
    return checkpoint, {digest for digests in listed for digest in digests}


class CheckpointWriter:
    """The solver's thread drafts checkpoints, and the database's writes the newest, bit by bit."""

    def __init__(self, stored: set[str]) -> None:
        self.draft: Draft | None = None
        self._stored = stored  # the digests of the chunks in the file
        self._written: Draft | None = None

    @property
    def pending(self) -> Draft | None:
        draft = self.draft
        return None if draft is self._written else draft

    def keep(self, checkpoint: Checkpoint) -> None:
        self.draft = draft_of(checkpoint, self._stored)

    def forget_chunks(self) -> None:
        """The file is a new one."""
        self._stored = set()

    def write(self, file: DatabaseFile, draft: Draft, seconds: float) -> None:
        """Go on for about this long. The file must hold the records that the draft covers."""
        deadline, added = time.monotonic() + seconds, set()
        with file.transaction() as connection:
            while draft.missing and time.monotonic() < deadline:
                digest, data = draft.missing.popitem()
                connection.execute("INSERT OR REPLACE INTO chunks VALUES (?, ?)", (digest, data))
                added.add(digest)
            # Chunks are absent if a write has failed, or an earlier draft has since removed them.
            if whole := draft.digests <= self._stored | added:
                _write_manifest(connection, draft)
        self._stored = set(draft.digests) if whole else self._stored | added
        if whole or not draft.missing:
            self._written = draft
