"""SE(2). `group.py` documents each operation."""

from __future__ import annotations

from typing import Any

import numpy as np

Components = Any
TINY = 1e-100  # stands in for a zero angle, so that no formula needs a branch


def wrap(angle: Any) -> Any:
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def rotate(pose: Components, vector: Components) -> Components:
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1]


def unrotate(pose: Components, vector: Components) -> Components:
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return cos * vector[0] + sin * vector[1], cos * vector[1] - sin * vector[0]


def compose(a: Components, b: Components) -> Components:
    x, y = rotate(a, b)
    return a[0] + x, a[1] + y, wrap(a[2] + b[2])


def inverse(pose: Components) -> Components:
    x, y = unrotate(pose, pose)
    return -x, -y, -pose[2]


def between(a: Components, b: Components) -> Components:
    x, y = unrotate(a, (b[0] - a[0], b[1] - a[1]))
    return x, y, wrap(b[2] - a[2])


def log(pose: Components) -> Components:
    return pose[0], pose[1], wrap(pose[2])


def exp(tangent: Components) -> Components:
    return log(tangent)


def expmap(twist: Components) -> Components:
    half = 0.5 * twist[2] + TINY
    shrink = np.sin(half) / half
    x, y = rotate((0.0, 0.0, half), twist)
    return shrink * x, shrink * y, twist[2]


def logmap(pose: Components) -> Components:
    half = 0.5 * wrap(pose[2]) + TINY
    stretch = half / np.sin(half)
    x, y = unrotate((0.0, 0.0, half), pose)
    return stretch * x, stretch * y, 2 * half


def adjoint(pose: Components, twist: Components) -> Components:
    x, y = rotate(pose, twist)
    return x + pose[1] * twist[2], y - pose[0] * twist[2], twist[2]


def row_times_adjoint(row: Components, pose: Components) -> Components:
    x, y = unrotate(pose, row)
    return x, y, row[2] + row[0] * pose[1] - row[1] * pose[0]


def row_times_log_jacobian(row: Components, pose: Components, tangent: Components) -> Components:
    x, y = unrotate(pose, row)
    return x, y, row[2]


def point_error(pose: Components, arm: Components, target: Components, reach: Any) -> Components:
    x, y = rotate(pose, arm)
    return x + reach * pose[0] - target[0], y + reach * pose[1] - target[1], 0.0


def row_times_point_jacobian(
    row: Components, pose: Components, arm: Components, reach: Any
) -> Components:
    x, y = unrotate(pose, row)
    return reach * x, reach * y, arm[0] * y - arm[1] * x


def lengths(tangent: Components) -> Components:
    return np.sqrt(tangent[0] ** 2 + tangent[1] ** 2), np.abs(tangent[2])


def to_space(pose: Components) -> Components:
    return pose[0], pose[1], 0.0, 0.0, 0.0, np.sin(pose[2] / 2), np.cos(pose[2] / 2)
