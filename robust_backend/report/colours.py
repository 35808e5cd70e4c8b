"""The colours of verdicts, shared by the page, the picture and the node's markers."""

from __future__ import annotations

import numpy as np

from ..result import Status

WEIGHT_SCALE = np.array([[215, 48, 31], [240, 170, 30], [30, 120, 200]]) / 255
"""From weight 0 to weight 1: red, amber, blue."""

PENDING = np.array([140, 80, 200]) / 255
OPTIMISED, ODOMETRY, UNPLACED, TRUTH = "#111111", "#a9b0b8", "#a6611a", "#1a9850"


def edge_colours(status_codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(m, 3) red, green and blue in [0, 1]: by weight, but purple for a pending edge."""
    stops = np.linspace(0, 1, len(WEIGHT_SCALE))
    colours = np.stack([np.interp(weights, stops, channel) for channel in WEIGHT_SCALE.T], axis=-1)
    colours[np.asarray(status_codes) == Status.PENDING] = PENDING
    return colours


def to_hex(colour: np.ndarray) -> str:
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in colour.tolist())
