"""The name and the colour of each robot of a result."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_backend.graph import robots_of
from robust_backend.report import colours


class Robot(NamedTuple):
    number: int  # the top byte of its ids
    name: str  # the `rover2` of the pose `rover2/42`; empty if its poses go by their whole ids
    colour: str


def describe_robots(ids: np.ndarray, names: Sequence[str] = ()) -> list[Robot]:
    """The robots that have poses. `names` is the parameter `robots`, where the input had one."""
    numbers = np.unique(robots_of(ids)).tolist()
    several = len(numbers) > 1
    palette = colours.robot_colours(len(numbers)) if several else [colours.OPTIMISED]
    return [
        Robot(number, _name(number, names, several), colour)
        for number, colour in zip(numbers, palette)
    ]


def _name(number: int, names: Sequence[str], several: bool) -> str:
    if len(names) > max(number, 1):
        return names[number]
    if chr(number) in string.ascii_letters:  # a GTSAM symbol
        return chr(number)
    return str(number) if several else ""
