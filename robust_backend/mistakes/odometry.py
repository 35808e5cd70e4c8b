"""The bias that the model has learned for the odometry, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robust_backend.graph import robots_of
from robust_backend.result import Result

_CURES = {
    "x": "correct the wheels' radius, or the scale of the odometry",
    "y": "correct the yaw at which its sensor is mounted",
    "z": "correct the pitch at which its sensor is mounted",
    "roll": "calibrate the gyroscope or the sensor",
    "pitch": "calibrate the gyroscope or the sensor",
    "yaw": "calibrate the diameters of the wheels, or the gyroscope",
}
_WAYS = {
    "x": ("measures {} too little", "measures {} too much"),
    "y": ("drifts {} to the right", "drifts {} to the left"),
    "z": ("sinks {}", "climbs {}"),
    "roll": ("rolls {} to the left", "rolls {} to the right"),
    "pitch": ("pitches {} up", "pitches {} down"),
    "yaw": ("turns {} to the right", "turns {} to the left"),
}


def biased(result: Result) -> Iterator[str]:
    """A sentence for each robot and axis."""
    several = len(np.unique(robots_of(result.ids))) > 1
    for robot, bias in result.biases.items():
        axes = ("x", "y", "yaw") if len(bias) == 3 else tuple(_WAYS)
        whose = f"The odometry of robot {robot}" if several else "The odometry"
        for axis, value in zip(axes, bias):
            size = f"{np.degrees(abs(value)):.2g} degrees"
            size = f"{100 * abs(value):.2g} cm" if axis in "xyz" else size
            if value:
                error = _WAYS[axis][bool(value > 0)].format(size)
                yield f"{whose} is biased, and {error} for each metre: {_CURES[axis]}."
