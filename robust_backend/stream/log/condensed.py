"""What the intake needs of a log, in blocks that load far faster than their records."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from robust_backend.stream.log import records
from robust_backend.stream.log.checkpoints import Buffer, Checkpoint, load
from robust_backend.stream.log.ledger import Ledger, pair, reference_key
from robust_backend.stream.log.records import Record
from robust_backend.stream.log.track import Replacement


@dataclass
class _Block:
    keyframes: list[records.Keyframe] = field(default_factory=list)
    odometry: dict[tuple[int, int], int] = field(default_factory=dict)
    replaced: dict[tuple[int, int], Replacement] = field(default_factory=dict)
    closures: list[tuple[int, int]] = field(default_factory=list)
    references: list[tuple[str, int]] = field(default_factory=list)
    others: list[Record] = field(default_factory=list)
    doubts: dict[int, records.Doubt] = field(default_factory=dict)  # since a robot's last keyframe
    waiting: dict[int, records.Waiting] = field(default_factory=dict)
    has_override: bool = False


class CondensedLog:
    """A block never changes once it is closed, so another thread may store it."""

    def __init__(self, ledger: Ledger) -> None:
        self.records = 0
        self._closed = 0  # the records in closed blocks
        self._ledger = ledger
        self._blocks: list[Buffer] = []
        self._open = _Block()

    def add(self, batch: Iterable[Record]) -> None:
        """Take records that the ledger has noted."""
        block = self._open
        for record in batch:
            match record:
                case records.Samples():
                    continue
                case records.Keyframe():
                    block.keyframes.append(record)
                    block.doubts.pop(record.robot, None)
                case records.Odometry(replaces=True):
                    ends = pair(record.from_id, record.to_id)
                    block.replaced[ends] = self._ledger.replaced[ends]
                case records.Odometry():
                    ends = pair(record.from_id, record.to_id)
                    block.odometry[ends] = self._ledger.odometry[ends]
                case records.Closure():
                    block.closures.append(pair(record.from_id, record.to_id))
                case records.Gravity() | records.PositionPrior() | records.PosePrior():
                    block.references.append(reference_key(record))
                case records.Override():
                    block.has_override = True
                case records.Doubt():
                    block.doubts[record.robot] = record
                case records.Waiting():
                    block.waiting[record.ticket] = record
                case records.Released() if record.ticket in block.waiting:
                    del block.waiting[record.ticket]
                case records.Released() | records.Frames() | records.ClockStep() | records.Datum():
                    block.others.append(record)
            self.records += 1

    def is_due(self, every: int) -> bool:
        """For a checkpoint. An override of a folded edge costs as much as the whole log."""
        return self.records - (0 if self._open.has_override else self._closed) >= every

    def close(self) -> tuple[Buffer, ...]:
        """The blocks of all records so far."""
        block, self._open, self._closed = self._open, _Block(), self.records
        others = [*block.others, *block.doubts.values(), *block.waiting.values()]
        parts = (
            block.keyframes,
            block.odometry,
            block.replaced,
            block.closures,
            block.references,
            others,
        )
        self._blocks.append(pickle.dumps(parts, protocol=5))
        return tuple(self._blocks)

    def restore(self, checkpoint: Checkpoint) -> Iterator[Record]:
        """Fill the ledger. Yields the few records that the intake must still follow itself."""
        ledger, self._blocks = self._ledger, list(checkpoint.blocks)
        self.records = self._closed = checkpoint.records
        for block in self._blocks:
            keyframes, odometry, replaced, closures, references, others = load([block])
            for keyframe in keyframes:
                ledger.add_keyframe(keyframe)
            ledger.odometry.update(odometry)
            ledger.replaced.update(replaced)
            ledger.closures.update(closures)
            ledger.references.update(references)
            yield from others
