"""Which segments are tied together, and what holds each such component in place."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    LEVELLED,
    LOCATED,
    PENDING,
    REJECTED,
    Reason,
)
from robust_backend.solver.solver import RIGID, roots_of
from robust_backend.solver.tables import DIRECTION, NONE, POINT, RELATIVE, WORLD

ENDS = ("source", "target")
EARTH = -1  # the frame of components that absolute references have located
FIRM, LOOSE = 1e9, 1e-6  # what holds a direction that references do not, or do, determine
OBSERVABLE = 0.05  # radians: a turn that references fix this well is left to them


def _accepted(store: Store) -> np.ndarray:
    """The accepted rows outside the chain of odometry."""
    rows = store.queued()
    verdicts = store.verdicts
    return rows[(verdicts["status"][rows] == ACCEPTED) & (verdicts["reason"][rows] != Reason.COPY)]


def components(store: Store) -> np.ndarray:
    """For each segment, the lowest one that accepted edges tie it to."""
    solver = store.solver
    labels = np.arange(len(solver.segments))
    if len(labels) == 1:
        return labels
    rows, segment = _accepted(store), solver.poses["segment"]
    rows = rows[solver.edges["source"][rows] != WORLD]
    first, second = segment[solver.edges["source"][rows]], segment[solver.edges["target"][rows]]
    while (apart := labels[first] != labels[second]).any():
        first, second = first[apart], second[apart]
        np.minimum.at(
            labels,
            np.maximum(labels[first], labels[second]),
            np.minimum(labels[first], labels[second]),
        )
        labels = roots_of(labels)
        first, second = segment[solver.edges["source"][rows]], segment[solver.edges["target"][rows]]
    return labels


def members(store: Store, pose: int) -> np.ndarray:
    """A mask of the poses in the same component as this one."""
    labels = components(store)[store.solver.poses["segment"]]
    mask = labels == labels[pose]
    mask[WORLD] = False
    return mask


def placed(store: Store) -> np.ndarray:
    """For each segment: is it tied to the first one, or to the earth?"""
    frames = store.solver.segments["frame"]
    return (frames == frames[store.home : store.home + 1]) | (frames == EARTH)


def apart(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each closure: are its ends in segments whose relative place is unknown?"""
    solver = store.solver
    sources, targets = (solver.poses["segment"][solver.edges[end][rows]] for end in ENDS)
    return solver.segments["frame"][sources] != solver.segments["frame"][targets]


def testable(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each edge: does the map say anything yet about what it measures?"""
    solver, kinds = store.solver, store.verdicts["kind"][rows]
    aligned = solver.segments["references"][solver.poses["segment"][solver.edges["target"][rows]]]
    needed = np.where(kinds == GRAVITY, LEVELLED, LOCATED)
    return np.where(kinds <= CLOSURE, ~apart(store, rows), aligned & needed != 0)


def regroup(store: Store) -> None:
    """Work out each segment's frame and hold, after edges came or went.

    An excluded edge that the map can no longer test waits again.
    """
    solver, labels = store.solver, components(store)
    if len(labels) <= 1 and not store.totals["statuses"][CLOSURE + 1 :].any():
        return
    segments, rows = solver.segments, _accepted(store)
    rows = rows[store.verdicts["kind"][rows] > CLOSURE]
    owners = labels[solver.poses["segment"][solver.edges["target"][rows]]]
    holds = (labels == np.arange(len(labels)))[:, None, None] * RIGID * np.eye(solver.dof)
    aligned = np.zeros(len(labels), np.int32)
    np.bitwise_or.at(aligned, labels, segments["references"])
    referenced = np.zeros(len(labels), bool)
    for label in np.unique(owners):
        own = rows[owners == label]
        holds[label] = _hold(store, own, segments["root"][label])
        kinds = store.verdicts["kind"][own]
        aligned[label] &= LOCATED * (kinds != GRAVITY).any() | LEVELLED * (kinds == GRAVITY).any()
        referenced[label] = True
    aligned = (aligned * referenced)[labels]
    earthed = (aligned & LOCATED > 0) & (np.abs(holds[labels][:, :2, :2]).max((1, 2)) < 1)
    store.set_frames(holds, np.where(earthed, EARTH, labels), aligned)

    rows = store.open_rows(accepted=False)
    wait(store, rows[(store.verdicts["status"][rows] == REJECTED) & ~testable(store, rows)])


def wait(store: Store, rows: np.ndarray) -> None:
    closures = store.verdicts["kind"][rows] == CLOSURE
    store.set_verdicts(rows[closures], PENDING, Reason.UNPLACED)
    store.set_verdicts(rows[~closures], PENDING, Reason.UNALIGNED)


def rigid_information(store: Store, rows: np.ndarray, root: int) -> tuple[np.ndarray, np.ndarray]:
    """What references know of a rigid component's shift, and of its turn, in the root's frame."""
    solver = store.solver
    side, edges, points = solver.dimension, solver.edges[rows], solver.poses["point"]
    poses = points[edges["target"]]
    to_world = np.zeros((len(rows), solver.dof, solver.dof))
    to_world[:, :side, :side] = arrays.rotation_matrices(poses)
    arms = np.tile(arrays.identity(side), (len(rows), 1))
    arms[:, :side] = edges["arm"][:, :side]
    at_arm = arrays.adjoint(arrays.inverse(arms))
    at_arm[edges["form"] == DIRECTION, :, :side] = 0.0
    by_pose = np.where(
        (edges["form"] == RELATIVE)[:, None, None], np.eye(solver.dof), to_world @ at_arm
    )
    by_root = edges["whitener"] @ by_pose @ arrays.adjoint(arrays.between(poses, points[root]))
    information = np.einsum("kri,krj->ij", by_root, by_root)
    shift, mixed = information[:side, :side], information[:side, side:]
    return shift, information[side:, side:] - mixed.T @ np.linalg.pinv(shift, 1e-9) @ mixed


def _hold(store: Store, rows: np.ndarray, root: int) -> np.ndarray:
    """Hold a component only in the directions that its references leave open."""
    side, dof = store.solver.dimension, store.solver.dof
    shift, turn = rigid_information(store, rows, root)
    by_points = (store.solver.edges["form"][rows] == POINT).all()
    hold = np.zeros((dof, dof))
    least_turn = (
        OBSERVABLE**-2 if by_points else 1e-3 * min(np.abs(turn).max(), 1e3 * OBSERVABLE**-2)
    )
    for part, block, least in (
        (slice(side), shift, 1e-6 * np.abs(shift).max()),
        (slice(side, dof), turn, least_turn),
    ):
        values, axes = np.linalg.eigh(block)
        hold[part, part] = (axes * np.where(values > least, LOOSE, FIRM)) @ axes.T
    return hold


def join(store: Store, row: int, reason: Reason) -> None:
    """Accept an edge, first moving one end's component to meet it if the two are not yet tied."""
    solver = store.solver
    edge, segments = solver.edges[row], solver.segments
    source, target = int(edge["source"]), int(edge["target"])
    first, second = (segments[solver.poses["segment"][end]] for end in (source, target))
    if source != WORLD and first["frame"] != second["frame"]:
        at_source, at_target = solver.estimate(source), solver.estimate(target)
        transform = arrays.compose(
            arrays.compose(at_source, edge["measurement"]), arrays.inverse(at_target)
        )
        if second["frame"] < first["frame"]:
            target, transform = source, arrays.inverse(transform)
        store.move(members(store, target), transform)
    store.set_verdicts([row], ACCEPTED, reason)
    regroup(store)


def log_prior(store: Store) -> float:
    """Of where each segment lies.

    Where a hold fixes that, the hold is taken out of the determinant. Where edges decide it, it is
    as widely spread as the error of the narrowest of them would be if that were false.
    """
    solver, verdicts, axes = store.solver, store.verdicts, store.totals["axes"]
    holds, rows = solver.segments["hold"], _accepted(store)
    if len(holds) == 1 and holds[0, 0, 0] == RIGID:
        return 0.5 * axes.sum() * np.log(RIGID)
    sources, targets = (solver.poses["segment"][solver.edges[end][rows]] for end in ENDS)
    crossing = sources != targets  # the world's segment is NONE, which indexes a spare last row
    rows, ends = rows[crossing], np.stack([sources, targets])[:, crossing]
    widths = np.full((len(holds) + 1, solver.dof), np.inf)
    np.minimum.at(widths, ends, verdicts["widths"][rows])
    total = 0.0
    for part in (0, 1):
        own = np.flatnonzero(axes & (store.parts == part))
        values = np.linalg.eigvalsh(holds[:, own[:, None], own])
        spread = np.log(widths[:-1, own] / np.sqrt(2 * np.pi)).mean(1)
        total += np.where(values > 1, 0.5 * np.log(np.maximum(values, 1)), -spread[:, None]).sum()
    return total - PRIORS.lone_join * _uncorroborated(store, rows, ends)


def _uncorroborated(store: Store, rows: np.ndarray, ends: np.ndarray) -> int:
    """How many segments hang on a lone closure, which no odometry can vouch for."""
    verdicts, segments = store.verdicts, len(store.solver.segments)
    vouched = verdicts["fixed"][rows] | verdicts["pinned"][rows] | (ends[0] == NONE)
    vouched |= verdicts["cluster_size"][rows] > 1
    lone_pose = np.bincount(store.solver.poses["segment"][1:], minlength=segments + 1) == 1
    vouched |= lone_pose[ends].any(0)
    witnesses = np.bincount(ends.ravel() % (segments + 1), np.tile(1.0 + vouched, 2))
    return int(np.count_nonzero(witnesses == 1))
