"""Doubts about what ties the segments to the map."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from robust_backend.result import Doubt
from robust_backend.robust import frames
from robust_backend.robust.doubts import wording
from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.store.tables import CLOSURE, ODOMETRY, Reason


def _poses_on(fit: MapFit, segments: np.ndarray) -> np.ndarray:
    return 1 + np.flatnonzero(segments[fit.segments[1:]])


def _doubt(fit: MapFit, template: str, poses: Any, row: Any, segments: np.ndarray) -> Doubt:
    """These segments could lie anywhere."""
    return fit.doubt(
        template, poses, row, (fit.store.totals["spread"], np.pi), fit.robots_on(segments)
    )


def unplaced(fit: MapFit) -> Iterator[Doubt]:
    if (segments := ~frames.placed(fit.store)).any():
        poses = _poses_on(fit, segments)
        yield _doubt(fit, wording.unplaced(len(poses)), poses[:1], None, segments)


def weak_joins(fit: MapFit) -> Iterator[Doubt]:
    """Parts that hang on one closure, or only on closures that the map does not follow."""
    world = len(fit.store.solver.segments)  # its node in the graph of the segments
    if world == 1:
        return
    driven = (fit.kinds == ODOMETRY) | (fit.verdicts["reason"] == Reason.SUMMARY)
    rows = np.r_[fit.inliers, np.flatnonzero(driven & (fit.weights > 0))]
    ends = fit.segments[np.array([fit.early[rows], fit.late[rows]])] % (world + 1)
    rows, ends = rows[ends[0] != ends[1]], ends[:, ends[0] != ends[1]]
    order, parents = _spanning_tree(ends, world, fit.store.home)
    muted = frames.placed(fit.store) & (parents[:-1] < 0)
    if muted.any():
        poses = _poses_on(fit, muted)
        yield _doubt(fit, wording.muted_joins(len(poses)), poses[:1], None, muted)
    sizes = np.bincount(fit.segments[1:], minlength=world + 1)
    for link, child in _bridges(ends, order, parents):
        row = rows[link]
        if (
            driven[row]
            or fit.kinds[row] != CLOSURE
            or fit.verdicts["reason"][row] == Reason.TRUSTED
        ):
            continue
        if sizes[child] > 1:
            hanging = np.arange(world + 1) == child
            for node in order[1:]:
                hanging[node] |= hanging[parents[node]]
            # A first pose on its own only sets the frame, and is no part to be wrong about.
            if sizes[~hanging].sum() > 1 or (ends == world).any():
                yield _doubt(fit, wording.lone_join(sizes[hanging].sum()), (), row, hanging)


def _spanning_tree(ends: np.ndarray, world: int, home: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes in order from the world, and each one's parent, or a negative number.

    Unless references place it, the segment that defines the map's frame is a child of the world.
    """
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import breadth_first_order

    for links in (ends, np.c_[ends, [world, home]]):
        graph = coo_matrix((np.ones(links.shape[1]), links), (world + 1, world + 1))
        order, parents = breadth_first_order(graph.tocsr(), world, directed=False)
        if parents[home] >= 0:
            break
    return order, parents


def _bridges(ends: np.ndarray, order: np.ndarray, parents: np.ndarray) -> list[tuple[int, int]]:
    """The links that lie on no cycle, each with the node that hangs on it.

    Each link gets a random key. Those within a subtree cancel in the XOR over its nodes, which so
    equals the key of one link only if no other leaves the subtree.
    """
    keys = np.random.default_rng(0).integers(1, 2**63, size=len(ends.T))
    sums, links = np.zeros(len(parents), np.int64), dict(zip(keys.tolist(), range(len(keys))))
    np.bitwise_xor.at(sums, ends.ravel(), np.tile(keys, 2))
    for node in order[:0:-1]:
        sums[parents[node]] ^= sums[node]
    return [(links[sums[node]], node) for node in order[1:] if sums[node] in links]
