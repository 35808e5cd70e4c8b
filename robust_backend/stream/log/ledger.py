"""What the intake knows of one graph. It changes only through records, so a log restores it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from robust_backend.errors import InputError
from robust_backend.geometry import inverse
from robust_backend.geometry.poses import IDENTITY
from robust_backend.stream.log import records
from robust_backend.stream.log.records import Record
from robust_backend.stream.log.track import Place, Replacement, Track
from robust_backend.stream.names import ROBOT_SHIFT, Name, format_name
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally

_REMEMBERED = 1000  # keyframes of each robot, at the least, while localising


def pair(first: int, second: int) -> tuple[int, int]:
    """The same key for an edge in either direction."""
    return (first, second) if first < second else (second, first)


def digest(*values: float) -> int:
    """Equal for equal values, in any run."""
    return hash(values) % 2**64


def edge_digest(edge: records.Odometry) -> int:
    """It is odd if the edge points to the higher id."""
    return digest(*edge.measurement, *edge.information) & ~1 | (edge.from_id < edge.to_id)


def reference_key(
    record: records.Gravity | records.PositionPrior | records.PosePrior,
) -> tuple[str, int]:
    """The input that a reference came by, and its keyframe."""
    if isinstance(record, records.Gravity):
        return "imu", record.id
    return "fix" if getattr(record, "gnss", False) else "pose_prior", record.id


class Ledger:
    """Keyframes, links and references so far, and the records not yet handed on.

    While localising, `stored` is the map's ledger, and this one keeps only the newest keyframes.
    """

    def __init__(
        self,
        settings: StreamConfig,
        tally: Tally,
        sources: Sequence[str],
        stored: Ledger | None = None,
    ) -> None:
        self.settings = settings
        self.stored = stored
        self.tally = tally
        self.replaced: dict[tuple[int, int], Replacement] = {}
        self.tracks = [Track(settings, source, tally, self.replaced) for source in sources]
        self.keyframes: dict[int, records.Keyframe] = {}
        self.odometry: dict[tuple[int, int], int] = {}  # the digest of each edge as it first came
        self.closures: set[tuple[int, int]] = set()
        self.references: Counter[tuple[str, int]] = Counter()
        self.datum: records.Datum | None = stored.datum if stored else None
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
                self.add_keyframe(record)
            case records.Odometry(from_id, to_id, motion, replaces=True):
                ascending = tuple(motion) if from_id < to_id else inverse(motion)
                self.replaced[pair(from_id, to_id)] = edge_digest(record), ascending
            case records.Odometry():
                self.odometry[pair(record.from_id, record.to_id)] = edge_digest(record)
            case records.Closure():
                self.closures.add(pair(record.from_id, record.to_id))
            case records.Frames():
                self.tracks[record.robot].frames.append(record)
            case records.ClockStep():
                self.tracks[record.robot].clock.steps.append(record)
            case records.Doubt():
                self.tracks[record.robot].doubtful = True
            case records.Gravity() | records.PositionPrior() | records.PosePrior():
                self.references[reference_key(record)] += 1
            case records.Datum():
                self.datum = record

    def add_keyframe(self, keyframe: records.Keyframe) -> None:
        track = self.tracks[keyframe.robot]
        self.keyframes[keyframe.id] = keyframe
        track.add_keyframe(keyframe)
        if self.stored and len(track.keyframes) > 2 * _REMEMBERED:
            self._forget(track)

    def _forget(self, track: Track) -> None:
        for keyframe in track.forget_all_but(_REMEMBERED):
            del self.keyframes[keyframe.id]
        known = self.keyframes
        self.odometry = {ends: edge for ends, edge in self.odometry.items() if ends[1] in known}
        self.references = Counter({key: n for key, n in self.references.items() if key[1] in known})

    def first_id(self, robot: int) -> int:
        """For keyframes that are picked from `odom`. They follow those of a stored map."""
        earlier = self.stored.tracks[robot].keyframes if self.stored else []
        return max((each.id + 1 for each in earlier), default=robot << ROBOT_SHIFT)

    def stored_place(self, name: Name) -> Place | None:
        """Where a pose, named as it was sent, is in the stored map, if it is."""
        if self.stored is None:
            return None
        try:
            if name.stamp is not None:
                name = name._replace(stamp=self.stored.tracks[name.robot].time_of_name(name.stamp))
            return self.stored.place(name)
        except InputError:
            return None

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
