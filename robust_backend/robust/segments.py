"""Which segments are tied together, and what holds each such component in place."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    GRAVITY,
    LEVELLED,
    LOCATED,
    PENDING,
    Reason,
)
from robust_backend.solver.solver import RIGID
from robust_backend.solver.tables import DIRECTION, POINT, RELATIVE, WORLD

EARTH = -1  # the frame of components that absolute references have located
FIRM, LOOSE = 1e9, 1e-6  # what holds a direction that references do not, or do, determine
OBSERVABLE = 0.05  # radians: a turn that references fix this well is left to them
JOINING = 10.0  # the leverage of an edge that joins two components


def components(ledger: Ledger) -> np.ndarray:
    """For each segment, the lowest one that accepted edges tie it to."""
    solver = ledger.solver
    labels = np.arange(len(solver.segments))
    if len(labels) == 1:
        return labels
    rows, segment = ledger.accepted(), solver.poses["segment"]
    rows = rows[solver.edges["source"][rows] != WORLD]
    first, second = segment[solver.edges["source"][rows]], segment[solver.edges["target"][rows]]
    while (apart := labels[first] != labels[second]).any():
        first, second = first[apart], second[apart]
        np.minimum.at(
            labels,
            np.maximum(labels[first], labels[second]),
            np.minimum(labels[first], labels[second]),
        )
        while (labels != labels[labels]).any():
            labels = labels[labels]
        first, second = segment[solver.edges["source"][rows]], segment[solver.edges["target"][rows]]
    return labels


def members(ledger: Ledger, pose: int) -> np.ndarray:
    """A mask of the poses in the same component as this one."""
    labels = components(ledger)[ledger.solver.poses["segment"]]
    mask = labels == labels[pose]
    mask[WORLD] = False
    return mask


def placed(ledger: Ledger) -> np.ndarray:
    """For each segment: is it tied to the first one, or to the earth?"""
    frames = ledger.solver.segments["frame"]
    return (frames == frames[ledger.home : ledger.home + 1]) | (frames == EARTH)


def regroup(ledger: Ledger) -> None:
    """Work out each segment's frame and hold, after an edge between segments came or went."""
    solver, labels = ledger.solver, components(ledger)
    segments, rows = solver.segments, ledger.accepted()
    rows = rows[ledger.verdicts["kind"][rows] > CLOSURE]
    owners = labels[solver.poses["segment"][solver.edges["target"][rows]]]
    holds = (labels == np.arange(len(labels)))[:, None, None] * RIGID * np.eye(solver.dof)
    aligned = np.zeros(len(labels), np.int32)
    np.bitwise_or.at(aligned, labels, segments["references"])
    referenced = np.zeros(len(labels), bool)
    for label in np.unique(owners):
        own = rows[owners == label]
        holds[label] = _hold(ledger, own, segments["root"][label])
        kinds = ledger.verdicts["kind"][own]
        aligned[label] &= LOCATED * (kinds != GRAVITY).any() | LEVELLED * (kinds == GRAVITY).any()
        referenced[label] = True
    segments["references"] = (aligned * referenced)[labels]
    earthed = (segments["references"] & LOCATED > 0) & (
        np.abs(holds[labels][:, :2, :2]).max((1, 2)) < 1
    )
    segments["frame"] = np.where(earthed, EARTH, labels)
    for segment in np.flatnonzero((holds != segments["hold"]).any((1, 2))):
        solver.hold(int(segment), holds[segment])
        ledger.bench["dirty"] = True


def rigid_information(ledger: Ledger, rows: np.ndarray, root: int) -> tuple[np.ndarray, np.ndarray]:
    """What references know of a rigid component's shift, and of its turn, in the root's frame."""
    solver = ledger.solver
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


def _hold(ledger: Ledger, rows: np.ndarray, root: int) -> np.ndarray:
    """Hold a component only in the directions that its references leave open."""
    side, dof = ledger.solver.dimension, ledger.solver.dof
    shift, turn = rigid_information(ledger, rows, root)
    by_points = (ledger.solver.edges["form"][rows] == POINT).all()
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


def join(ledger: Ledger, row: int, reason: Reason) -> None:
    """Accept an edge, first moving one end's component to meet it if the two are not yet tied."""
    solver = ledger.solver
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
        moving = members(ledger, target)
        solver.move(moving, transform)
        solver.relinearise_references(moving)
        verdict = ledger.verdicts[row]
        verdict["leverage"], verdict["square"] = JOINING, 0.0
    ledger.rule([row], ACCEPTED, reason)
    regroup(ledger)


def retry_waiting(ledger: Ledger) -> None:
    """After a join: judge the closures that were waiting for it."""
    if len(ledger.solver.segments) > 1:
        rows = ledger.docket()
        ledger.retry(rows[ledger.verdicts["reason"][rows] == Reason.UNPLACED][::-1].copy())


def part(ledger: Ledger) -> None:
    """After edges were withdrawn: closures between parts that came apart wait again."""
    solver = ledger.solver
    if len(solver.segments) <= 1 and not ledger.bench["references"]:
        return
    regroup(ledger)
    rows, frames = ledger.docket(), solver.segments["frame"][solver.poses["segment"]]
    rows = rows[(ledger.verdicts["kind"][rows] == CLOSURE) & ~ledger.verdicts["settled"][rows]]
    apart = frames[solver.edges["source"][rows]] != frames[solver.edges["target"][rows]]
    ledger.rule(
        rows[apart & (ledger.verdicts["reason"][rows] != Reason.UNPLACED)], PENDING, Reason.UNPLACED
    )
