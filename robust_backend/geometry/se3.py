"""SE(3), with rotations as unit quaternions in xyzw order. `group.py` documents each operation."""

from __future__ import annotations

from typing import Any

import numpy as np

from robust_backend.geometry.se2 import TINY, Components


def cross(a: Components, b: Components) -> Components:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def norm(vector: Components) -> Any:
    return np.sqrt(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2])


def head(components: Components) -> Components:
    return components[0], components[1], components[2]


def tail(components: Components) -> Components:
    return components[3], components[4], components[5]


def turned(vector: Components, axis: Components, first: Any, second: Any) -> Components:
    """vector + first * (axis x vector) + second * (axis x (axis x vector))."""
    once = cross(axis, vector)
    twice = cross(axis, once)
    return (
        vector[0] + first * once[0] + second * twice[0],
        vector[1] + first * once[1] + second * twice[1],
        vector[2] + first * once[2] + second * twice[2],
    )


def rotate(pose: Components, vector: Components) -> Components:
    return turned(head(vector), tail(pose), 2 * pose[6], 2.0)


def unrotate(pose: Components, vector: Components) -> Components:
    return turned(head(vector), tail(pose), -2 * pose[6], 2.0)


def compose(a: Components, b: Components) -> Components:
    x, y, z = rotate(a, b)
    mixed = cross(tail(a), tail(b))
    qx = a[6] * b[3] + b[6] * a[3] + mixed[0]
    qy = a[6] * b[4] + b[6] * a[4] + mixed[1]
    qz = a[6] * b[5] + b[6] * a[5] + mixed[2]
    qw = a[6] * b[6] - a[3] * b[3] - a[4] * b[4] - a[5] * b[5]
    unit = 1.5 - 0.5 * (qx * qx + qy * qy + qz * qz + qw * qw)  # stops rounding from adding up
    return a[0] + x, a[1] + y, a[2] + z, unit * qx, unit * qy, unit * qz, unit * qw


def inverse(pose: Components) -> Components:
    x, y, z = unrotate(pose, pose)
    return -x, -y, -z, -pose[3], -pose[4], -pose[5], pose[6]


def between(a: Components, b: Components) -> Components:
    offset = (b[0] - a[0], b[1] - a[1], b[2] - a[2], b[3], b[4], b[5], b[6])
    return compose((0.0, 0.0, 0.0, -a[3], -a[4], -a[5], a[6]), offset)


def log(pose: Components) -> Components:
    sine = norm(tail(pose)) + TINY
    scale = np.copysign(2 * np.arctan2(sine, np.abs(pose[6])) / sine, pose[6])
    return pose[0], pose[1], pose[2], scale * pose[3], scale * pose[4], scale * pose[5]


def exp(tangent: Components) -> Components:
    angle = norm(tail(tangent)) + TINY
    scale = np.sin(0.5 * angle) / angle
    qx, qy, qz = scale * tangent[3], scale * tangent[4], scale * tangent[5]
    return tangent[0], tangent[1], tangent[2], qx, qy, qz, np.cos(0.5 * angle)


def expmap(twist: Components) -> Components:
    pose = exp(twist)
    angle = norm(tail(twist)) + TINY
    ratio = np.sin(0.5 * angle) / angle
    second = (1 - 2 * ratio * pose[6]) / (angle * angle + 1e-16)
    x, y, z = turned(head(twist), tail(twist), 2 * ratio * ratio, second)
    return x, y, z, pose[3], pose[4], pose[5], pose[6]


def inverse_jacobian_term(pose: Components, tangent: Components) -> Any:
    """The second-order coefficient in the inverse of the rotation's Jacobian."""
    angle = norm(tail(tangent)) + TINY
    half_cotangent = 0.5 * angle * np.abs(pose[6]) / (norm(tail(pose)) + 0.5 * TINY)
    return (1 - half_cotangent) / (angle * angle + 1e-16)


def logmap(pose: Components) -> Components:
    tangent = log(pose)
    x, y, z = turned(head(pose), tail(tangent), -0.5, inverse_jacobian_term(pose, tangent))
    return x, y, z, tangent[3], tangent[4], tangent[5]


def adjoint(pose: Components, twist: Components) -> Components:
    x, y, z = rotate(pose, twist)
    turn = rotate(pose, tail(twist))
    swing = cross(head(pose), turn)
    return x + swing[0], y + swing[1], z + swing[2], turn[0], turn[1], turn[2]


def row_times_adjoint(row: Components, pose: Components) -> Components:
    x, y, z = unrotate(pose, row)
    moment = cross(head(row), head(pose))
    turn = unrotate(pose, (row[3] + moment[0], row[4] + moment[1], row[5] + moment[2]))
    return x, y, z, turn[0], turn[1], turn[2]


def row_times_log_jacobian(row: Components, pose: Components, tangent: Components) -> Components:
    x, y, z = unrotate(pose, row)
    turn = turned(tail(row), tail(tangent), -0.5, inverse_jacobian_term(pose, tangent))
    return x, y, z, turn[0], turn[1], turn[2]


def point_error(pose: Components, arm: Components, target: Components, reach: Any) -> Components:
    x, y, z = rotate(pose, arm)
    x, y, z = x + reach * pose[0], y + reach * pose[1], z + reach * pose[2]
    return x - target[0], y - target[1], z - target[2], 0.0, 0.0, 0.0


def row_times_point_jacobian(
    row: Components, pose: Components, arm: Components, reach: Any
) -> Components:
    x, y, z = unrotate(pose, row)
    turn = cross(head(arm), (x, y, z))
    return reach * x, reach * y, reach * z, turn[0], turn[1], turn[2]


def lengths(tangent: Components) -> Components:
    return norm(head(tangent)), norm(tail(tangent))


def to_plane(pose: Components) -> Components:
    x, y, _, qx, qy, qz, qw = pose
    return x, y, np.arctan2(2 * (qw * qz + qx * qy), qw * qw + qx * qx - qy * qy - qz * qz)
