"""A log from which records are missing, made consistent again."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from robust_backend.geometry import between
from robust_backend.stream.covariances import packed_inverse
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import pair
from robust_backend.stream.log.records import SAMPLE, Keyframe, Record, Samples
from robust_backend.stream.odometry_noise import doubtful_covariance


def repaired_log(intact: Iterable[Record]) -> list[Record]:
    """Drop what refers to a lost record, and bridge lost odometry with weak edges."""
    log = list(intact)
    repaired: list[Record] = []
    known: set[object] = set()
    previous: dict[int, Keyframe] = {}
    for record, following in zip(log, [*log[1:], None]):
        if not known.issuperset(_needs(record)):
            continue
        known.add(_provides(record))
        if not isinstance(record, Keyframe):
            repaired.append(record)
            continue
        before, previous[record.robot] = previous.get(record.robot), record
        linked = (
            isinstance(following, records.Odometry)
            and record.id in following[:2]
            and known.issuperset(following[:2])
        )
        if record.starts or linked:
            repaired.append(record)
        elif before is None:
            repaired.append(record._replace(starts=True))
        else:
            motion = between(before.pose, record.pose)
            weak = packed_inverse(doubtful_covariance(motion))
            repaired += [record, records.Odometry(before.id, record.id, motion, weak)]
    return repaired


def repaired_samples(intact: Iterable[Samples], log: Sequence[Record]) -> Iterator[Samples]:
    """The samples that the log can interpret. Where some are lost, keyframes stand in for them."""
    starts: dict[int, int] = {}
    keyframes: defaultdict[int, deque[Keyframe]] = defaultdict(deque)
    for record in log:
        if isinstance(record, records.Frames):
            starts.setdefault(record.robot, record.stamp)
        elif isinstance(record, Keyframe) and record.source == "odom" and record.robot in starts:
            keyframes[record.robot].append(record)
    for block in intact:
        if block.robot in starts:
            stamps = [sample[0] for sample in SAMPLE.iter_unpack(block.data)]
            waiting = keyframes[block.robot]
            while waiting and waiting[0].stamp <= stamps[-1]:
                if (keyframe := waiting.popleft()).stamp < stamps[0]:
                    yield _as_sample(keyframe)
            yield block
    for waiting in keyframes.values():
        yield from map(_as_sample, waiting)


def _as_sample(keyframe: Keyframe) -> Samples:
    return Samples(keyframe.robot, SAMPLE.pack(keyframe.stamp, *keyframe.pose))


def _needs(record: Record) -> tuple[object, ...]:
    """The keys, as `_provides` gives them, of the records without which this one means nothing."""
    match record:
        case records.Override(trusted=True):
            return (pair(record.from_id, record.to_id),)
        case records.Odometry() | records.Closure() | records.Override():
            return record.from_id, record.to_id
        case records.PositionPrior(gnss=True):
            return record.id, "datum"
        case records.PositionPrior() | records.PosePrior() | records.Gravity():
            return (record.id,)
        case records.Released():
            return (("ticket", record.ticket),)
    return ()


def _provides(record: Record) -> object:
    match record:
        case Keyframe():
            return record.id
        case records.Closure():
            return pair(record.from_id, record.to_id)
        case records.Datum():
            return "datum"
        case records.Waiting():
            return "ticket", record.ticket
    return None
