"""The map at one moment, with what the stream knows beyond the core."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_backend.graph import Graph
from robust_backend.result import Result
from robust_backend.stream.fields import SECOND
from robust_backend.stream.log.records import Datum
from robust_backend.stream.settings import StreamConfig

_USUAL = ("axes that are not measured", "its keyframe has enough")  # causes that ask for nothing


@dataclass(frozen=True)
class Solution:
    """`result` is None while the graph is empty. `graph` comes only with a solution to be saved."""

    settings: StreamConfig
    result: Result | None
    stamps: np.ndarray  # int64 nanoseconds, for each of result.ids
    datum: Datum | None = None
    graph: Graph | None = None
    counts: tuple[tuple[str, int], ...] = ()  # what was dropped or repaired, by cause
    mistakes: tuple[str, ...] = ()  # of the front-end, in a converged solution
    graph_number: int = 0  # counts the graphs that have ended

    @property
    def map_frame(self) -> str:
        return self.settings.map_frame

    @property
    def seconds(self) -> np.ndarray:
        """The stamps in seconds."""
        return self.stamps // SECOND + self.stamps % SECOND / SECOND

    @property
    def notes(self) -> list[str]:
        """Sentences for the user."""
        notes = [f"{cause}: {count}" for cause, count in self.counts if not cause.endswith(_USUAL)]
        if self.datum is not None:
            latitude, longitude, altitude = self.datum
            notes.append(
                f"the map is east-north-up at latitude {latitude:.8f}, "
                f"longitude {longitude:.8f}, altitude {altitude:.3f} m"
            )
        return notes

    @property
    def extra(self) -> dict[str, Any]:
        """Entries for `summary.json`."""
        modelled = self.graph is not None and not self.graph.odometry_scale_known
        return {
            "odometry_noise": "motion_model" if modelled else "stated",
            "datum": None if self.datum is None else self.datum._asdict(),
            "robot_names": list(self.settings.robots),
            "inputs": dict(self.counts),
        }
