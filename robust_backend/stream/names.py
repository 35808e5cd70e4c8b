"""How constraints name poses: `42`, `@1712345678.25`, `rover2/42`."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import NamedTuple

from robust_backend.errors import InputError
from robust_backend.graph import ROBOT_SHIFT
from robust_backend.stream.fields import SECOND, format_stamp

LOCAL_MASK = (1 << ROBOT_SHIFT) - 1

_NAME = re.compile(
    r"/?(?:(?P<robot>.{1,255})/)?"
    r"(?:(?P<id>\d{1,20})|@(?P<time>\d{1,10}(?:\.\d{0,30})?(?:[eE][-+]?0?\d)?))",
    re.ASCII,
)


class Name(NamedTuple):
    """A robot's keyframe with this id, or its pose at this stamp."""

    robot: int
    id: int | None = None
    stamp: int | None = None


def is_name(text: str) -> bool:
    """Whether a frame id has the form of a pose's name."""
    return _NAME.fullmatch(text.strip()) is not None


def parse_name(text: str, robots: tuple[str, ...], default_robot: int | None = None) -> Name:
    """Read a name. Among several robots it needs a prefix, unless `default_robot` is given."""
    match = _NAME.fullmatch(text.strip())
    if match is None:
        raise InputError(f"{text[:80]!r} is neither a keyframe id like '42' nor a time like '@1.5'")
    if match["robot"] in robots:
        robot = robots.index(match["robot"])
    elif match["robot"] is not None:
        raise InputError(f"{text[:80]!r} names a robot that is not in robots: {list(robots)}")
    elif default_robot is None and len(robots) > 1:
        raise InputError(f"{text!r} does not say whose pose it is, as in '{robots[0]}/{text}'")
    else:
        robot = default_robot or 0
    if match["time"]:
        return Name(robot, stamp=round(Decimal(match["time"]) * SECOND))
    if int(match["id"]) > (LOCAL_MASK if len(robots) > 1 else 2**64 - 1):
        raise InputError(f"the id in {text!r} is too large")
    return Name(robot, id=robot << ROBOT_SHIFT | int(match["id"]))


def format_name(name: Name, robots: tuple[str, ...]) -> str:
    """The text that `parse_name` reads back."""
    prefix = f"{robots[name.robot]}/" if robots else ""
    if name.id is None:
        return f"{prefix}@{format_stamp(name.stamp or 0)}"
    return f"{prefix}{name.id & LOCAL_MASK if len(robots) > 1 else name.id}"


def name_of(pose_id: int, robots: tuple[str, ...]) -> Name:
    """The name of a pose in the graph."""
    return Name(pose_id >> ROBOT_SHIFT if len(robots) > 1 else 0, id=pose_id)
