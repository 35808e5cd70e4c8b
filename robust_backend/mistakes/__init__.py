"""Mistakes of the front-end that one simple change would mend, each in a sentence with its cure."""

from __future__ import annotations

import numpy as np

from robust_backend.errors import InputError, check_type
from robust_backend.graph import Graph
from robust_backend.mistakes import closures, fixes, odometry
from robust_backend.mistakes.cycles import Cycles
from robust_backend.result import Result


def find_mistakes(graph: Graph, result: Result, stamps: np.ndarray | None = None) -> list[str]:
    """For a graph and its result. `stamps` are the seconds of `result.ids`, if they are known."""
    check_type("graph", graph, Graph, "a Graph")
    check_type("result", result, Result, "a Result")
    if len(graph.kinds) != len(result.kinds):
        raise InputError("the result is not of this graph: their numbers of edges differ")
    if stamps is not None and not (
        np.shape(stamps) == result.ids.shape and np.isfinite(stamps).all()
    ):
        raise InputError(f"there must be {len(result.ids)} stamps, a finite one for each pose")
    cycles = Cycles.of(graph, result)
    found = [
        closures.misdirected(cycles) or closures.swapped_blocks(cycles),
        closures.copied(graph, result),
        *odometry.biased(result),
        *fixes.late(graph, result, stamps),
    ]
    return [sentence for sentence in found if sentence]
