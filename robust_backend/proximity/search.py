"""The older poses that one may be near, given the drift between them, at a bounded cost."""

from __future__ import annotations

import heapq

import numpy as np

from robust_backend.config import Config
from robust_backend.geometry import group
from robust_backend.proximity import drift, index
from robust_backend.proximity.index import STRETCH, box_distance, position
from robust_backend.proximity.selection import (
    MOST,
    NEARBY_POSE,
    SIGMAS,
    cost_of,
    select,
    select_among,
)
from robust_backend.robust.frames import EARTH
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import Tables
from robust_backend.solver.growth import grown
from robust_backend.solver.incremental import RELINEARISE_DISTANCE, URGENT
from robust_backend.solver.jit import Record, direct, entry, fixed, inner, leaf, store, wide
from robust_backend.solver.residuals import estimate
from robust_backend.solver.substitution import current, solve_pose
from robust_backend.solver.tables import NONE

LEAVES = 24  # the nearest that are looked at
BOXES = 512  # and the most that are opened to find those
NO_SEGMENT = -2  # unlike NONE, which stands for several
JUST_DRIVEN = 16  # steps
NEGLIGIBLE = 0.5  # of the reach: a drift that is surely less is not worked out exactly


def _query_type(dof: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("pose", "f8", width),
            ("reach", "f8"),
            ("travel", "f8"),
            ("least", "f8"),  # metres that a revisit must lie back along the route
            ("row", "i8"),
            ("before", "i8"),  # the first row that is too new
            ("segment", "i8"),  # that has just been driven
            ("frame", "i8"),
            ("margin", "f8"),  # the reach, as it may seem between linearisation points
            ("epoch", "i8"),
            ("accepted", "i8"),
            ("spread", "f8", (3, 3)),  # the lower triangle of its position's covariance
            ("work", "f8", (4, 3)),
            ("rows", "f8", (dof, dof)),
            ("out", "i8", MOST),
        ],
        align=True,
    )


class Proximity:
    """It holds nothing that cannot be made again from the store, and changes no estimate."""

    def __init__(self, store: Store) -> None:
        self._store, solver = store, store.solver
        header, query = (
            np.zeros(1, index.HEADER),
            np.zeros(1, _query_type(solver.dof, solver.width)),
        )
        header["poses"], header["newest_roots"] = 1, NONE
        nodes, members = np.zeros(0, index.node_type(solver.dof)), np.zeros(1, index.MEMBER)
        self._tables, self._out = (nodes, members, header, query), query["out"][0]
        self._search = direct(_search, store.tables, *self._tables, 0, 0, 0.0, 0)

    def candidates(self, row: int, reach: float, before: int = NONE) -> list[int]:
        """Rows, likeliest first. With `before`, any below that row, even if just driven."""
        store = self._store
        count = self._search(store.tables, *self._tables, row, before, reach, store.home)
        if count != NONE:
            return self._out[:count].tolist() if count else []
        nodes, members, header, query = self._tables
        nodes = grown(nodes, int(header["nodes"][0]) + 4 * index.TALLEST)
        self._tables = nodes, grown(members, store.solver.pose_count), header, query
        return self.candidates(row, reach, before)


def warm_up(dimension: int) -> None:
    Proximity(Store(dimension, Config()))
    select_among(np.zeros(0, NEARBY_POSE), np.eye(3), 1.0)


@leaf
def _is_just_driven(query: Record, segment: int, travel: float, distance: float) -> bool:
    """A revisit needs a route that has left the place, and has come at least halfway back."""
    return segment == query.segment and query.travel - travel <= max(query.least, 2 * distance)


@inner
def _nearest_leaves(tables: Tables, nodes: np.ndarray, header: Record, query: Record) -> np.ndarray:
    """Those in the same frame. Within reach, older ones come first."""
    segments, tracks, here = tables.state.segments, tables.tracks, position(fixed(query.pose))
    heap, leaves, count = [(0.0, 0)][:0], np.empty(LEAVES, np.int64), 0
    for robot in range(len(header.newest_roots)):
        root = wide(header.newest_roots[robot])
        while root != NONE:
            heapq.heappush(heap, (max(box_distance(nodes[root], here), query.reach), root))
            root = wide(nodes[root].older_root)
    for _ in range(BOXES):
        if not heap or count == LEAVES:
            break
        distance, number = heapq.heappop(heap)
        node = nodes[number]
        if (
            node.first >= query.before
            or _is_just_driven(query, wide(node.segment), tracks[node.first].travel, distance)
            or (node.segment != NONE and segments[node.segment].frame != query.frame)
        ):
            continue
        if node.height == 0:
            leaves[count] = number
            count += 1
        for side in range(2 if node.height else 0):
            child = wide(node.children[side])
            heapq.heappush(heap, (max(box_distance(nodes[child], here), query.reach), child))
    return leaves[:count]


@leaf
def _distance(pose: Record, query: Record) -> float:
    point, here = position(fixed(pose.point)), position(fixed(query.pose))
    return np.sqrt(
        (point[0] - here[0]) ** 2 + (point[1] - here[1]) ** 2 + (point[2] - here[2]) ** 2
    )


@leaf
def _nearest_member(node: Record, members: np.ndarray, poses: np.ndarray, query: Record) -> int:
    nearest = row = wide(node.last)
    while row != NONE:
        if _distance(poses[row], query) < _distance(poses[nearest], query):
            nearest = row
        row = wide(members[row].previous)
    return nearest


@leaf
def _radius(
    node: Record, members: np.ndarray, poses: np.ndarray, tracks: np.ndarray, query: Record
) -> float:
    """The distance within which a leaf's points may be in reach, with the drift in `query.spread`.

    It is 0 if none is, and infinite if the leaf needs a new covariance to tell.
    """
    distance, row = box_distance(node, position(fixed(query.pose))), query.row
    gap = max(distance - query.margin, 0.0) / SIGMAS
    if gap**2 > drift.along_odometry(members, tracks, wide(node.first), row, 0.0):
        return 0.0
    if node.epoch != query.epoch:
        return np.inf
    variance = drift.carry(node, poses, row, query.rows, query.spread)
    since = drift.along_odometry(members, tracks, wide(node.target), row, 0.0)
    inside = drift.along_odometry(members, tracks, wide(node.first), wide(node.last), distance)
    if gap**2 > variance + since + inside:
        return 0.0
    allowance = SIGMAS * np.sqrt(abs(variance + since))
    is_current = node.accepted == query.accepted and 4 * since <= abs(variance)
    if not (is_current or allowance < NEGLIGIBLE * query.reach):
        return np.inf
    for k in range(3):
        query.spread[k, k] = query.spread[k, k] + since if 2 * k < len(query.rows) else 0.0
    return query.margin + allowance


@leaf
def _list_within(
    node: Record,
    members: np.ndarray,
    poses: np.ndarray,
    tracks: np.ndarray,
    query: Record,
    radius: float,
    found: np.ndarray,
) -> int:
    """List those of a leaf's poses that are old enough, and return their number."""
    count, row, segment = 0, wide(node.last), wide(node.segment)
    while row != NONE:
        distance, travel, new = _distance(poses[row], query), tracks[row].travel, found[count]
        new.travel, new.segment, new.row = travel, segment, row
        older = row < query.before and not _is_just_driven(query, segment, travel, distance)
        count += older and distance < radius
        row = wide(members[row].previous)
    return count


@leaf
def _keep_plausible(found: np.ndarray, poses: np.ndarray, query: Record) -> int:
    """Of poses whose deltas are current. Returns how many are left."""
    count = 0
    for place in range(len(found)):
        new = found[count] = found[place]
        offset = position(group.between(fixed(query.pose), estimate(poses[new.row])))
        store(found[count].offset, offset)
        found[count].cost = cost_of(offset, query.spread, query.reach, query.work)
        count += found[count].cost < np.inf
    return count


@inner
def _collect(
    tables: Tables, nodes: np.ndarray, members: np.ndarray, header: Record, query: Record
) -> np.ndarray:
    """The poses of the nearest leaves that may be within reach."""
    state, tracks = tables.state, tables.tracks
    poses, cliques, version = state.poses, state.cliques, state.workspace[0].version
    found, count = np.empty(LEAVES * STRETCH, NEARBY_POSE), 0
    for number in _nearest_leaves(tables, nodes, header, query):
        node = nodes[number]
        radius = _radius(node, members, poses, tracks, query)
        if radius == np.inf:
            drift.measure(state, node, _nearest_member(node, members, poses, query), query.row)
            node.epoch, node.accepted = query.epoch, query.accepted
            radius = _radius(node, members, poses, tracks, query)
        if radius > 0:
            end = count + _list_within(node, members, poses, tracks, query, radius, found[count:])
            for place in range(count, end):
                clique = poses[found[place].row].clique
                if clique == NONE or cliques[clique].solved != version:
                    solve_pose(state, found[place].row)
            count += _keep_plausible(found[count:end], poses, query)
    return found[:count]


@entry
def _search(
    tables: Tables,
    nodes: np.ndarray,
    members: np.ndarray,
    headers: np.ndarray,
    queries: np.ndarray,
    row: int,
    before: int,
    reach: float,
    home: int,
) -> int:
    """Returns the number of candidates in the query's `out`, or NONE if the index needs room."""
    state, totals, header, query = tables.state, tables.totals[0], headers[0], queries[0]
    if not index.refresh(tables, nodes, members, header):
        return NONE
    segment = state.poses[row].segment
    query.frame = state.segments[segment].frame
    if query.frame != state.segments[home].frame and query.frame != EARTH:
        return 0
    store(query.pose, current(state, row))
    query.row, query.reach, query.travel = row, reach, tables.tracks[row].travel
    query.before, query.segment = (row, segment) if before == NONE else (before, NO_SEGMENT)
    query.least = max(JUST_DRIVEN * totals.mean_step, 2 * reach)
    query.epoch, query.accepted = header.epoch, drift.accepted_edges(totals)
    # A point lags its estimate until the next sweep.
    query.margin = reach + URGENT * RELINEARISE_DISTANCE * state.workspace[0].unit
    found = _collect(tables, nodes, members, header, query)
    return select(found, reach, query.out) if len(found) else 0
