"""Doubts in words: where, why, and what would settle it. Numbered fields stand for poses."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.rivals import Rival
from robust_backend.robust.store.tables import CLOSURE, GNSS, GRAVITY, PRIOR

_NOUNS = {
    CLOSURE: ("closure", "closures"),
    PRIOR: ("prior", "priors"),
    GNSS: ("fix", "fixes"),
    GRAVITY: ("gravity reading", "gravity readings"),
}


def _edge(kind: int, field: int = 0) -> str:
    ends = f"from {{{field}}} to {{{field + 1}}}" if kind == CLOSURE else f"of pose {{{field}}}"
    return f"the {_NOUNS[kind][0]} {ends}"


def _size(miss: np.ndarray) -> str:
    metres, degrees = f"{float(f'{miss[0]:.3g}'):g} m", np.degrees(miss[1])
    return f"{metres} and {degrees:.0f} degrees" if degrees >= 0.5 else metres


def unplaced(poses: int) -> str:
    which = "Pose {0} is" if poses == 1 else f"{poses:,} poses, the first of them {{0}}, are"
    return (
        f"{which} not tied to the map, and could lie anywhere: two closures that agree would "
        "settle it, or a trusted one."
    )


def bent(miss: np.ndarray, suspect: int | None) -> str:
    cure = "check that odometry"
    if suspect is not None:
        cure = f"check {_edge(suspect, 2)}, which pulls hardest there, and veto it if it is false"
    return (
        f"The map bends the odometry from pose {{0}} to {{1}} by {_size(miss)}, far more than even "
        f"poor odometry drifts: {cure}."
    )


def contradicted(kind: int, miss: np.ndarray, others: int) -> str:
    more = f", and {others:,} more by far too" if others else ""
    return (
        f"The map believes {_edge(kind)} and yet misses it by {_size(miss)}{more}: veto what is "
        "false, or let the default gate judge."
    )


def excluded(kind: int, count: int, miss: np.ndarray) -> str:
    return (
        f"{count:,} {_NOUNS[kind][1]} at poses {{0}} to {{1}} agree with each other that the map "
        f"is off by {_size(miss)}, and are not followed: if {_edge(kind, 2)} is true, trust it."
    )


def outvoted(kind: int, excluded: int, held: int, miss: np.ndarray) -> str:
    return (
        f"The map refuses {excluded:,} of its absolute references and follows only {held:,}: if "
        f"{_edge(kind)}, which it misses by {_size(miss)}, is true, trust it."
    )


def second_opinion(distance: float, kind: int, count: int) -> str:
    return (
        f"The default gate finds another map, {float(f'{distance:.2g}'):g} m from this one, that "
        f"follows {count:,} more of the edges: use that gate or, if {_edge(kind)} is true, "
        "trust it."
    )


def _another_map(rival: Rival) -> str:
    metres, odds = float(f"{rival.distance:.2g}"), np.exp(rival.gap)
    return (
        f"Another map, {metres:g} m from this one, is not ruled out (odds {odds:.0f} to 1 against)"
    )


def rival(rival: Rival, kind: int, accepted: bool) -> str:
    return (
        f"{_another_map(rival)} and {'rejects' if accepted else 'accepts'} {_edge(kind)}: trust "
        "that edge if it is true, and veto it if not."
    )


def other_drift(rival: Rival) -> str:
    return (
        f"{_another_map(rival)} and has the odometry drift or slip elsewhere: closures near pose "
        "{0} would settle it."
    )


def muted_joins(poses: int) -> str:
    return (
        f"The map follows none of the closures that tie {poses:,} poses, from {{0}} on, to the "
        "rest: trust one that is true, or let the default gate judge."
    )


def lone_join(poses: int) -> str:
    return (
        f"{poses:,} poses hang on {_edge(CLOSURE)} alone, which nothing checks: a second closure "
        "between the two parts would settle it, or trust or veto this one."
    )


def lone_closure(miss: np.ndarray) -> str:
    return (
        f"On poor odds, {_edge(CLOSURE)} alone moved the map by {_size(miss)}: a second closure "
        "near it would settle it, or trust or veto this one."
    )
