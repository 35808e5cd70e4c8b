"""From the odometry edges of a front-end that picks its own keyframes."""

from __future__ import annotations

from functools import partial

from robust_backend.errors import InputError
from robust_backend.geometry import compose, inverse
from robust_backend.stream import records
from robust_backend.stream.closures import SOURCE_ADVICE, refuse
from robust_backend.stream.covariances import packed_inverse, relative_covariance
from robust_backend.stream.keyframer import checked_pose
from robust_backend.stream.ledger import Ledger, digest, pair
from robust_backend.stream.names import ROBOT_SHIFT, Name
from robust_backend.stream.odometry_noise import modelled_covariance
from robust_backend.stream.poses import (
    IDENTITY,
    SECOND,
    Pose,
    flattened,
    is_level,
    normalised,
)
from robust_backend.stream.records import Constraint, Keyframe
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally, no_log
from robust_backend.stream.track import STAMP_TOLERANCE


def add_edge(
    ledger: Ledger, edge: Constraint, stamps: tuple[int, int], origin: Pose | None = None
) -> None:
    """Add an edge, and a keyframe at each end that is new. `stamps` date the two ends.

    If neither end is known, the edge starts a segment: at `origin` for the robot's first, and
    otherwise where the robot last was. An edge that comes late joins the segments that it links.
    One between keyframes that have an edge replaces it.
    """
    settings = ledger.settings
    motion = checked_pose(edge.pose, edge.role, ledger.tally)
    parent, child = find(ledger, edge.parent), find(ledger, edge.child)
    if ledger.tracks[edge.child.robot].source == "odom":
        ledger.tracks[edge.child.robot].ignores_edges = True
        return ledger.tally.count(f"{edge.role} ignored: {SOURCE_ADVICE}")
    if edge.parent == edge.child or edge.parent.robot != edge.child.robot:
        return refuse(ledger, edge, "odometry must join two poses of one robot")
    if motion is None:
        return refuse(ledger, edge, "null or non-finite pose")
    if parent and parent is child:
        return ledger.tally.count(f"{edge.role} dropped: repeated")
    motion, information, modelled = _values(settings, edge, motion, ledger.tally)
    if parent and child and pair(parent.id, child.id) in ledger.odometry:
        return _replace(
            ledger, edge, records.Odometry(parent.id, child.id, motion, information, True)
        )

    add = partial(_add, ledger, modelled=modelled)
    if parent is None and child is not None:
        parent = add(edge.parent, stamps[0], compose(child.pose, inverse(motion)))
    elif parent is None:
        earlier = ledger.tracks[edge.parent.robot].keyframes
        start = earlier[-1].pose if earlier else flattened(origin or IDENTITY, settings.dimension)
        if earlier:
            ledger.tally.count(f"{edge.role} starts a new segment: neither pose is known")
        parent = add(edge.parent, stamps[0], start, starts=True)
    if child is None:
        child = add(edge.child, stamps[1], compose(parent.pose, motion))
    ledger.write(records.Odometry(parent.id, child.id, motion, information))


def _values(
    settings: StreamConfig, edge: Constraint, motion: Pose, tally: Tally
) -> tuple[Pose, list[float], bool]:
    """An edge's measurement and information, and whether that is the motion model's."""
    motion = flattened(motion, settings.dimension)
    stated = relative_covariance(
        edge.covariance,
        motion,
        planar=is_level(motion),
        dimension=settings.dimension,
        role=edge.role,
        tally=tally,
    )
    covariance = modelled_covariance(settings, motion) if stated is None else stated
    return motion, packed_inverse(covariance), stated is None


def _replace(ledger: Ledger, edge: Constraint, record: records.Odometry) -> None:
    ends = pair(record.from_id, record.to_id)
    latest = ledger.replaced[ends][0] if ends in ledger.replaced else ledger.odometry[ends]
    if digest(record) == latest:
        ledger.tally.count(f"{edge.role} dropped: repeated")
    elif ledger.stored is not None:
        refuse(ledger, edge, "odometry cannot be replaced while localising")
    else:
        ledger.write(record)


def starts_over(ledger: Ledger, edge: Constraint, stamp: int, *, already: bool) -> bool:
    """Whether an edge suggests that the front-end's numbering began again.

    `already` says that the edges just before it suggested so too.
    """
    track = ledger.tracks[edge.child.robot]
    if track.source != "odometry_edge" or not track.keyframes:
        return False
    margin = ledger.settings.clock_jump * SECOND
    early = stamp < track.keyframes[0].stamp - margin and not _has_new_id(edge, track.keyframes[-1])
    back = stamp < track.keyframes[-1].stamp - margin
    parent, child = find(ledger, edge.parent), find(ledger, edge.child)
    if parent is None or child is None or pair(parent.id, child.id) not in ledger.odometry:
        return early or (already and back)
    motion = normalised(edge.pose)
    if motion is None or not (early or already or parent is track.keyframes[0]):
        return early or already
    values = _values(ledger.settings, edge, motion, Tally(no_log))[:2]
    first = ledger.odometry[pair(parent.id, child.id)]
    differs = digest(records.Odometry(parent.id, child.id, *values)) != first
    # New values that are undated, or of the very same moment, are a better measurement.
    if differs and (track.clock.reading(stamp) == 0 or abs(stamp - child.stamp) <= STAMP_TOLERANCE):
        return False
    return early or already or differs or back


def goes_back(ledger: Ledger, edge: Constraint, stamp: int) -> bool:
    """Whether an edge carries the trajectory on, but at an earlier time."""
    track = ledger.tracks[edge.child.robot]
    if track.source != "odometry_edge" or not track.keyframes:
        return False
    last = track.keyframes[-1]
    if stamp >= last.stamp - ledger.settings.clock_jump * SECOND or not _has_new_id(edge, last):
        return False
    parent = find(ledger, edge.parent)
    return parent is last or (parent is None and find(ledger, edge.child) is None)


def _has_new_id(edge: Constraint, last: Keyframe) -> bool:
    """A child that is named by its time gets a new id."""
    return edge.child.id is None or edge.child.id > last.id


def find(ledger: Ledger, name: Name) -> Keyframe | None:
    """The keyframe with exactly this id or this time."""
    if name.stamp is None:
        return ledger.keyframes.get(name.id or 0)
    try:
        keyframe = ledger.tracks[name.robot].keyframe_at(name.stamp)
    except InputError:
        return None
    return keyframe if keyframe and abs(keyframe.stamp - name.stamp) <= STAMP_TOLERANCE else None


def _add(
    ledger: Ledger, name: Name, stamp: int, pose: Pose, *, modelled: bool, starts: bool = False
) -> Keyframe:
    pose_id = name.id
    if pose_id is None:
        track = ledger.tracks[name.robot]
        pose_id = name.robot << ROBOT_SHIFT | track.forgotten + len(track.keyframes)
        while pose_id in ledger.keyframes:
            pose_id += 1
    stamp = stamp if name.stamp is None else name.stamp
    keyframe = Keyframe(pose_id, name.robot, stamp, pose, starts, "odometry_edge", modelled)
    ledger.write(keyframe)
    return keyframe
