"""From the odometry edges of a front-end that picks its own keyframes."""

from __future__ import annotations

from functools import partial

from robust_backend.errors import InputError
from robust_backend.geometry import compose, inverse
from robust_backend.stream import records
from robust_backend.stream.closures import SOURCE_ADVICE, refuse
from robust_backend.stream.covariances import packed_inverse, relative_covariance
from robust_backend.stream.keyframer import checked_pose
from robust_backend.stream.ledger import Ledger, pair
from robust_backend.stream.names import ROBOT_SHIFT, Name
from robust_backend.stream.odometry_noise import modelled_covariance
from robust_backend.stream.poses import (
    IDENTITY,
    SECOND,
    Pose,
    distance,
    flattened,
    is_level,
    normalised,
)
from robust_backend.stream.records import Constraint, Keyframe
from robust_backend.stream.track import STAMP_TOLERANCE


def add_edge(
    ledger: Ledger, edge: Constraint, stamps: tuple[int, int], origin: Pose | None = None
) -> None:
    """Add an edge, and a keyframe at each end that is new. `stamps` date the two ends.

    If neither end is known, the edge starts a segment: at `origin` for the robot's first, and
    otherwise where the robot last was. An edge that comes late joins the segments that it links.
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
    if parent and child and (parent is child or pair(parent.id, child.id) in ledger.odometry):
        return ledger.tally.count(f"{edge.role} dropped: repeated")

    motion = flattened(motion, settings.dimension)
    covariance = relative_covariance(
        edge.covariance,
        motion,
        planar=is_level(motion),
        dimension=settings.dimension,
        role=edge.role,
        tally=ledger.tally,
    )
    add = partial(_add, ledger, modelled=covariance is None)
    if covariance is None:
        covariance = modelled_covariance(settings, motion)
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
    ledger.write(records.Odometry(parent.id, child.id, motion, packed_inverse(covariance)))


def starts_over(ledger: Ledger, edge: Constraint, stamp: int, *, already: bool) -> bool:
    """Whether an edge suggests that the front-end's numbering began again.

    `already` says that the edges just before it suggested so too.
    """
    track = ledger.tracks[edge.child.robot]
    if track.source != "odometry_edge" or not track.keyframes:
        return False
    margin = ledger.settings.clock_jump * SECOND
    if stamp < track.keyframes[0].stamp - margin and not _has_new_id(edge, track.keyframes[-1]):
        return True
    parent, child = find(ledger, edge.parent), find(ledger, edge.child)
    if parent is None or child is None or pair(parent.id, child.id) not in ledger.odometry:
        return already and stamp < track.keyframes[-1].stamp - margin
    if already or parent is not track.keyframes[0]:
        return already
    first, motion = ledger.odometry[pair(parent.id, child.id)], normalised(edge.pose)
    if first is None or motion is None:
        return False
    differs = distance(first.measurement, flattened(motion, ledger.settings.dimension)) > 1e-9
    return differs or stamp < track.keyframes[-1].stamp - margin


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
