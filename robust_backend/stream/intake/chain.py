"""From the odometry edges of a front-end that picks its own keyframes."""

from __future__ import annotations

from functools import partial

from robust_backend.errors import InputError
from robust_backend.geometry import between, compose, inverse, log
from robust_backend.geometry.poses import IDENTITY, Pose, flattened, is_level, normalised
from robust_backend.stream.covariances import packed_inverse, relative_covariance
from robust_backend.stream.fields import SECOND
from robust_backend.stream.intake.closures import SOURCE_ADVICE, refuse
from robust_backend.stream.intake.keyframer import checked_pose
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger, edge_digest, pair
from robust_backend.stream.log.records import Constraint, Keyframe
from robust_backend.stream.log.track import STAMP_TOLERANCE
from robust_backend.stream.names import ROBOT_SHIFT, Name
from robust_backend.stream.odometry_noise import modelled_covariance
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally, no_log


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


def _is_repeat(ledger: Ledger, record: records.Odometry) -> bool:
    """Are its values the latest ones, or is it the same motion seen from the other end?"""
    ends, own = pair(record.from_id, record.to_id), edge_digest(record)
    reckoned = between(*(ledger.keyframes[end].pose for end in ends))
    latest, motion = ledger.replaced.get(ends, (ledger.odometry[ends], reckoned))
    motion = motion if record.from_id < record.to_id else inverse(motion)
    same_motion = max(map(abs, log(between(motion, record.measurement)))) < 1e-9
    return own == latest or (own % 2 != latest % 2 and same_motion)


def _replace(ledger: Ledger, edge: Constraint, record: records.Odometry) -> None:
    ends = pair(record.from_id, record.to_id)
    if _is_repeat(ledger, record):
        ledger.tally.count(f"{edge.role} dropped: repeated")
    elif ledger.stored is not None:
        refuse(ledger, edge, "odometry cannot be replaced while localising")
    else:
        if ledger.keyframes[min(ends)] is ledger.tracks[edge.child.robot].keyframes[0]:
            ledger.tally.count(
                f"{edge.role} replaced the first edge",
                "if its front-end has restarted, call ~/reset",
            )
        ledger.write(record)


def starts_over(
    ledger: Ledger, edge: Constraint, stamp: int, now: int | None, *, already: bool
) -> bool:
    """Whether an edge suggests that the front-end's numbering began again.

    `already` says that the edges just before it suggested so too. `now` is the time that a
    simulated clock shows, if there is one.
    """
    track = ledger.tracks[edge.child.robot]
    if track.source != "odometry_edge" or not track.keyframes:
        return False
    margin, last = ledger.settings.clock_jump * SECOND, track.keyframes[-1]
    early = stamp < track.keyframes[0].stamp - margin and not _has_new_id(edge, last)
    back = stamp < last.stamp - margin
    parent, child = find(ledger, edge.parent), find(ledger, edge.child)
    if parent is None or child is None or pair(parent.id, child.id) not in ledger.odometry:
        return early or (already and back)
    leads = parent in track.keyframes[: 3 if already else 1]  # as the first edges of a run do
    if not (early or leads):
        return False
    differs = _differs(ledger, edge, parent, child)
    # New values are a better measurement if the stamps tell that they are of the same keyframe.
    undated = track.clock.reading(stamp) == 0
    same_keyframe = child.stamp != stamp if undated else abs(stamp - child.stamp) <= STAMP_TOLERANCE
    clock_went_back = now is not None and now < track.clock.reading(last.stamp) - margin
    if differs and same_keyframe and not clock_went_back:
        return False
    return early or already or differs or back


def _differs(ledger: Ledger, edge: Constraint, parent: Keyframe, child: Keyframe) -> bool:
    """From the edge that first joined these keyframes."""
    if (motion := normalised(edge.pose)) is None:
        return False
    values = _values(ledger.settings, edge, motion, Tally(no_log))[:2]
    record = records.Odometry(parent.id, child.id, *values)
    return edge_digest(record) != ledger.odometry[pair(parent.id, child.id)]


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
