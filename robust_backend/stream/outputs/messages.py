"""Standard ROS 2 messages, built and serialised by rosbags so that no ROS is needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from robust_backend.stream.fields import SECOND

_STORE = get_typestore(Stores.ROS2_HUMBLE)  # later distributions lay our outputs out alike


def make(name: str, *fields: Any) -> Any:
    """A message of a type such as `nav_msgs/Path`, from its fields in order."""
    return _STORE.types[name.replace("/", "/msg/")](*fields)


def serialised(name: str, *fields: Any) -> bytes:
    """The same as CDR, for a publisher or a bag."""
    message = make(name, *fields)
    return bytes(_STORE.serialize_cdr(message, message.__msgtype__))


def text(value: str) -> str:
    """What a message can hold of a string: no null, and nothing but UTF-8."""
    return value.replace("\0", "").encode(errors="replace").decode()


def doubles(values: Any) -> np.ndarray:
    """An array field, such as a covariance."""
    return np.asarray(values, dtype=float).ravel()


def time_fields(stamp: int) -> tuple[int, int]:
    """Seconds and nanoseconds. The seconds wrap around, as their 32 signed bits do."""
    seconds, nanoseconds = divmod(int(stamp), SECOND)
    return (seconds + 2**31) % 2**32 - 2**31, nanoseconds


def header(stamp: int, frame: str) -> Any:
    time = make("builtin_interfaces/Time", *time_fields(stamp))
    return make("std_msgs/Header", time, text(frame))


def vector(values: Sequence[float] | np.ndarray) -> Any:
    return make("geometry_msgs/Vector3", *values)


def quaternion(values: Sequence[float] | np.ndarray) -> Any:
    return make("geometry_msgs/Quaternion", *values)
