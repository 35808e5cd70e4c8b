"""The files of a result folder that other programs read."""

from __future__ import annotations

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from robust_backend.errors import BackendError
from robust_backend.formats.graphs.writer import LARGEST_G2O_ID, write_graph
from robust_backend.formats.text import PathLike, replacing
from robust_backend.formats.trajectories import write_kitti, write_tum
from robust_backend.graph import ROBOT_SHIFT, Graph, Kind, robots_of
from robust_backend.mistakes import find_mistakes
from robust_backend.result import STATUS_NAMES, Result, Status
from robust_backend.stream.solving.solution import Solution

KIND_NAMES = tuple(kind.name.lower() for kind in Kind)
LOW_WEIGHT = 0.5
"""An accepted edge with less weight than this counts as weakened."""

RESULT_FILES = (
    "trajectory.tum",
    "trajectory.kitti",
    "trajectory_robot_*.tum",
    "edges.csv",
    "graph.g2o",
    "graph_renumbered.g2o",
    "summary.json",
)

_ROBOT_SHIFT = np.uint64(ROBOT_SHIFT)
_FORMULA_MARKS = ("=", "+", "-", "@")


def write_results(
    folder: PathLike,
    result: Result,
    graph: Graph,
    stamps: np.ndarray | None = None,
    notes: Sequence[str] = (),
    extra: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write the trajectory, the edge table, the solved graph and the summary, which is returned.

    `stamps` are the seconds of `result.ids`, `notes` say what was dropped or repaired on the way
    in, and `extra` goes into the summary.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    _write_trajectories(folder, result, stamps)
    write_edge_table(folder / "edges.csv", result)
    write_graph(graph, folder / "graph.g2o", result)
    if result.ids.max(initial=0) > LARGEST_G2O_ID:
        write_graph(graph, folder / "graph_renumbered.g2o", result, renumber=True)
    else:
        (folder / "graph_renumbered.g2o").unlink(missing_ok=True)  # an earlier run's
    inputs = {"unstated": _mostly_unstated(graph), "notes": [*graph.notes, *notes]}
    mistakes = find_mistakes(graph, result, stamps)
    summary = {**summarise(result), "mistakes": mistakes, **inputs, **(extra or {})}
    with replacing(folder / "summary.json") as stream:
        json.dump(summary, stream, indent=2)
        stream.write("\n")
    return summary


def _mostly_unstated(graph: Graph) -> list[str]:
    """The kinds of edge of which most came with no information."""
    unstated = np.bincount(graph.kinds[np.isnan(graph.information[:, 0, 0])], minlength=len(Kind))
    mostly = 2 * unstated > np.bincount(graph.kinds, minlength=len(Kind))
    return [KIND_NAMES[kind] for kind in np.flatnonzero(mostly)]


def _write_trajectories(folder: Path, result: Result, stamps: np.ndarray | None) -> None:
    write_tum(folder / "trajectory.tum", result.ids if stamps is None else stamps, result.poses)
    write_kitti(folder / "trajectory.kitti", result.poses)
    robots = robots_of(result.ids)
    several = len(np.unique(robots)) > 1
    if stamps is None:
        stamps = result.ids - (robots.astype(np.uint64) << _ROBOT_SHIFT)
    for robot in range(256):
        path = folder / f"trajectory_robot_{robot}.tum"
        if several and robot in robots:
            write_tum(path, stamps[robots == robot], result.poses[robots == robot])
        else:
            path.unlink(missing_ok=True)  # an earlier run's


def write_edge_table(path: PathLike, result: Result) -> None:
    """A row for each edge, in the order added or read."""
    kinds = (KIND_NAMES[kind] for kind in result.kinds.tolist())
    columns = {
        "from_id": result.pairs[:, 0].tolist(),
        "to_id": result.pairs[:, 1].tolist(),
        "kind": kinds,
        "status": result.status,
        "weight": result.weights.tolist(),
        "chi2": result.chi2.tolist(),
        "reason": map(_as_text, result.reasons),
    }
    with replacing(path) as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values()))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_MARKS) else cell


def summarise(result: Result) -> dict[str, Any]:
    """The figures of a result, as plain values."""
    accepted = result.status_codes == Status.ACCEPTED
    counted = result.weights > 0
    summary = {
        "sound": result.sound,
        "doubts": result.doubts,
        "dimension": result.dimension,
        "poses": len(result.ids),
        "edges": len(result.pairs),
        "verdicts": {KIND_NAMES[kind]: _verdicts(result, kind) for kind in Kind},
        "chi2": _finite(np.nansum(result.chi2[accepted])),
        "weighted_chi2": _finite(np.nansum(result.chi2[counted] * result.weights[counted])),
        "converged": bool(result.converged),
        "noise": {key: np.array(value).item() for key, value in asdict(result.noise).items()},
        "robots": np.unique(robots_of(result.ids)).tolist(),
        "segments": len(np.unique(result.segments)),
        "unplaced_segments": len(np.unique(result.segments[~result.placed])),
        "unplaced_poses": int((~result.placed).sum()),
    }
    seconds = result.update_seconds
    if seconds is not None and len(seconds):
        median, p99, longest = np.percentile(seconds, [50, 99, 100]).tolist()
        timing = {"count": len(seconds), "median": median, "p99": p99, "longest": longest}
        summary["update_seconds"] = timing
    return summary


def _verdicts(result: Result, kind: Kind) -> dict[str, int]:
    codes, weights = (part[result.kinds == kind] for part in (result.status_codes, result.weights))
    counts = dict(zip(STATUS_NAMES, np.bincount(codes, minlength=len(Status)).tolist()))
    return {**counts, "weakened": int(((codes == Status.ACCEPTED) & (weights < LOW_WEIGHT)).sum())}


def _finite(number: float) -> float | None:
    """JSON has no infinity."""
    return float(number) if np.isfinite(number) else None


def write_solution(solution: Solution, folder: str | Path) -> None:
    """Write a solution from `Pipeline.snapshot` or `Pipeline.optimize`."""
    if solution.result is None or solution.graph is None:
        raise BackendError("the graph has no poses yet")
    write_results(
        folder, solution.result, solution.graph, solution.seconds, solution.notes, solution.extra
    )
