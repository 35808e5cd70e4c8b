"""A solution of the stream as a result folder."""

from __future__ import annotations

from pathlib import Path

from robust_backend.errors import BackendError
from robust_backend.formats.results import write_results
from robust_backend.stream.solution import Solution


def write_solution(solution: Solution, folder: str | Path) -> None:
    """Write a solution from `Pipeline.snapshot` or `Pipeline.optimize`."""
    if solution.result is None or solution.graph is None:
        raise BackendError("the graph has no poses yet")
    write_results(
        folder, solution.result, solution.graph, solution.seconds, solution.notes, solution.extra
    )
