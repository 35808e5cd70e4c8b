"""Ways in which a front-end states the wrong covariance. The measurements stay as they are.

A `kind` is `Kind.ODOMETRY` or `Kind.CLOSURE`, and None is both. Each call replaces what was stated
for its kinds, and holds for edges that are added later too.
"""

from __future__ import annotations

import numpy as np

from robust_backend.errors import InputError
from robust_backend.graph import Kind
from robust_backend.simulation.world import StatedSigmas, World

_KINDS = (Kind.ODOMETRY, Kind.CLOSURE)


def misstated(
    world: World, factor: float, rotation: float | None = None, kind: Kind | None = None
) -> World:
    """Stated sigmas are `factor` times the real ones; those of rotation, `rotation` times."""
    note = f"sigmas x{factor:g}" + ("" if rotation is None else f" and x{rotation:g} in rotation")
    stated = StatedSigmas(factor, factor if rotation is None else rotation)
    return _stating(world, stated, kind, note)


def unstated(world: World, kind: Kind | None = None) -> World:
    """Edges come with no covariance."""
    return _stating(world, StatedSigmas(np.nan, np.nan), kind, "no sigmas")


def constant_variances(
    world: World, translation: float, rotation: float, kind: Kind | None = None
) -> World:
    """Every edge states these variances, in square metres and square radians."""
    if translation <= 0 or rotation <= 0:
        raise InputError(f"variances must be positive, not {translation} and {rotation}")
    stated = StatedSigmas(translation**0.5, rotation**0.5, constant=True)
    return _stating(world, stated, kind, f"variances {translation:g} and {rotation:g}")


def swapped_blocks(world: World, kind: Kind | None = None) -> World:
    """The sigmas of translation are stated for rotation, and those of rotation for translation."""
    stated = list(world.stated)
    for each in _kinds(kind):
        information = world.edges.information[world.edges.kinds == each]
        if len(information):
            ratio = float(np.median(information[:, 0, 0] / information[:, -1, -1])) ** 0.5
            stated[each] = StatedSigmas(ratio, 1 / ratio)
    return world.changed(_note("swapped blocks", kind), stated=tuple(stated))


def _stating(world: World, stated: StatedSigmas, kind: Kind | None, note: str) -> World:
    if stated.translation <= 0 or stated.rotation <= 0:
        raise InputError(f"stated sigmas must be positive, not {note}")
    both = tuple(stated if each in _kinds(kind) else world.stated[each] for each in _KINDS)
    return world.changed(_note(note, kind), stated=both)


def _kinds(kind: Kind | None) -> tuple[Kind, ...]:
    if kind is not None and kind not in _KINDS:
        raise InputError(f"only odometry and closures can be misstated, not {kind!r}")
    return _KINDS if kind is None else (kind,)


def _note(note: str, kind: Kind | None) -> str:
    return note if kind is None else f"{note} for {('odometry', 'closures')[kind]}"
