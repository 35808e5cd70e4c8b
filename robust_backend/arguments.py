"""Checks on the arguments of a `Backend`: their types and shapes, but not their values."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import Any

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.robust.readout import Stated
from robust_backend.robust.store.tables import CLOSURE, GRAVITY, PRIOR


def gravity_information(sigma: Any) -> np.ndarray:
    sigma = shaped(sigma, (), "sigma")
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        return np.diag([0, 0, 0, 1, 1, 0]) * np.where(sigma > 0, sigma, np.nan) ** -2.0


def checked_id(value: Any) -> int:
    with suppress(TypeError):
        if 0 <= operator.index(value) < 2**64:
            return operator.index(value)
    raise InputError(f"an id must be an unsigned 64-bit integer, not {value!r}")


def shaped(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers in the shape {shape}") from None
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def as_position(pose: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A pose prior that says nothing of rotation, as a position and information in the world."""
    side = 2 if len(pose) == 3 else 3
    if information[side:].any() or not np.isfinite(pose).all():
        return None
    turn = arrays.rotation_matrices(np.r_[pose[:3], pose[3:] / (np.linalg.norm(pose[3:]) or 1)])
    return pose[:side], turn @ information[:side, :side] @ turn.T


def revised(old: Stated, kind: int, measurement: Any, information: Any) -> Stated:
    """An edge with other values, given as its `add_` method takes them."""
    side = len(old.offset)
    pose = arrays.identity(side)
    is_point = kind == GRAVITY or (kind > CLOSURE and not old.information[side:].any())
    if is_point and kind == PRIOR and np.shape(np.array(measurement, object)) == pose.shape:
        # A whole pose, as `add_pose_prior` took it.
        given = old.information if information is None else information
        point = as_position(
            shaped(measurement, pose.shape, "a pose"),
            shaped(given, old.information.shape, "the information"),
        )
        if point is None:
            raise InputError(
                "a prior on the position alone needs finite values, and none on rotation"
            )
        measurement, information = point[0], None if information is None else point[1]
    width, dof = (side, side) if is_point else (len(pose), len(old.information))
    pose[:width] = shaped(measurement, (width,), "the measurement")
    if information is None:
        return old._replace(measurement=pose)
    if kind == GRAVITY:
        return old._replace(measurement=pose, information=gravity_information(information))
    matrix = np.zeros_like(old.information)
    matrix[:dof, :dof] = shaped(information, (dof, dof), "the information")
    if kind == PRIOR and not (is_point or matrix[side:].any()):
        raise InputError("the information of a pose prior must include some of its rotation")
    return old._replace(measurement=pose, information=matrix)
