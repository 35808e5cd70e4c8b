"""A change to the explanation."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

LEAST_GAIN = 0.5  # a change that raises the score by less is not worth moving the map for


class Proposal(NamedTuple):
    gain: float  # what the linearised map predicts for the score
    apply: Callable[[], object]
