"""The colours of verdicts, shared by the page, the picture and the node's markers."""

from __future__ import annotations

import colorsys

import numpy as np

from robust_backend.result import Status

WEIGHT_SCALE = np.array([[215, 48, 31], [240, 170, 30], [30, 120, 200]]) / 255
"""From weight 0 to weight 1: red, amber, blue."""

PENDING = np.array([140, 80, 200]) / 255
OPTIMISED, ODOMETRY, UNPLACED, TRUTH = "#111111", "#a9b0b8", "#a6611a", "#1a9850"

# Apart from each other and from the colours of the weights.
_ROBOTS = ("#111111", "#00a651", "#ff5fa2", "#00c5d4", "#7a4100", "#5b21b6", "#a3b800", "#00665c")
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def edge_colours(status_codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(m, 3) red, green and blue in [0, 1]: by weight, but purple for a pending edge."""
    stops = np.linspace(0, 1, len(WEIGHT_SCALE))
    colours = np.stack([np.interp(weights, stops, channel) for channel in WEIGHT_SCALE.T], axis=-1)
    colours[np.asarray(status_codes) == Status.PENDING] = PENDING
    return colours


def robot_colours(count: int) -> list[str]:
    """A colour for each robot. Beyond the first eight, hues are spread by the golden ratio."""
    hues = np.arange(count - len(_ROBOTS)) * _GOLDEN_RATIO % 1
    more = [to_hex(np.array(colorsys.hsv_to_rgb(hue, 0.7, 0.7))) for hue in hues]
    return [*_ROBOTS[:count], *more]


def to_hex(colour: np.ndarray) -> str:
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in colour.tolist())
