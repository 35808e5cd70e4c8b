"""What the intake knows of one graph. It changes only through records, so a log restores it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from robust_backend.stream import records
from robust_backend.stream.names import Name, format_name
from robust_backend.stream.poses import IDENTITY
from robust_backend.stream.records import Record
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally
from robust_backend.stream.track import Place, Track


def pair(first: int, second: int) -> tuple[int, int]:
    """The same key for an edge in either direction."""
    return (first, second) if first < second else (second, first)


class Ledger:
    """Keyframes, links and references so far, and the records not yet handed on."""

    def __init__(self, settings: StreamConfig, tally: Tally, sources: Sequence[str]) -> None:
        self.settings = settings
        self.tally = tally
        self.tracks = [Track(settings, source, tally) for source in sources]
        self.keyframes: dict[int, records.Keyframe] = {}
        self.odometry: dict[tuple[int, int], records.Odometry | None] = {}
        self.closures: set[tuple[int, int]] = set()
        self.references: Counter[tuple[str, int]] = Counter()
        self.datum: records.Datum | None = None
        self.outbox: list[Record] = []

    def write(self, record: Record) -> None:
        """Note a new record, and queue it for the solver and the database."""
        self.note(record)
        self.outbox.append(record)

    def note(self, record: Record) -> None:
        """Take account of a record, new or stored."""
        match record:
            case records.Samples():
                self.tracks[record.robot].archive.extend(record.data)
            case records.Keyframe():
                self.keyframes[record.id] = record
                self.tracks[record.robot].add_keyframe(record)
            case records.Odometry():
                # Only a segment's first edge is kept whole: it shows a front-end starting over.
                first = self.keyframes[record.from_id].starts
                self.odometry[pair(record.from_id, record.to_id)] = record if first else None
            case records.Closure():
                self.closures.add(pair(record.from_id, record.to_id))
            case records.Frames():
                self.tracks[record.robot].frames.append(record)
            case records.ClockStep():
                self.tracks[record.robot].clock.steps.append(record)
            case records.Doubt():
                self.tracks[record.robot].doubtful = True
            case records.Gravity():
                self.references["imu", record.id] += 1
            case records.PositionPrior(gnss=True):
                self.references["fix", record.id] += 1
            case records.PositionPrior() | records.PosePrior():
                self.references["pose_prior", record.id] += 1
            case records.Datum():
                self.datum = record

    def place(self, name: Name) -> Place | None:
        """Where a named pose is; None if it is still to come; `InputError` if it never will."""
        if name.stamp is None:
            keyframe = None if name.id is None else self.keyframes.get(name.id)
            return None if keyframe is None else Place(keyframe, IDENTITY)
        track = self.tracks[name.robot]
        keyframe = track.keyframe_at(name.stamp)
        return None if keyframe is None else track.place(keyframe, name.stamp)

    def label(self, name: Name) -> str:
        """A name as its sender would write it."""
        if name.stamp is not None:
            name = name._replace(stamp=self.tracks[name.robot].clock.reading(name.stamp))
        return format_name(name, self.settings.robots)

    def close(self) -> None:
        """Release the odometry archives."""
        for track in self.tracks:
            track.archive.close()
