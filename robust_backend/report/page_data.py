"""The poses, paths and edges that the page's script gets, as columns of plain values."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import chdtri

from robust_backend.formats.results import KIND_NAMES, LOW_WEIGHT
from robust_backend.geometry import arrays
from robust_backend.graph import ROBOT_SHIFT, Kind
from robust_backend.report import colours
from robust_backend.report.charts import freedom, scaled_chi2
from robust_backend.report.scene import Scene, shades, thinned
from robust_backend.result import STATUS_NAMES, Result, Status

MOST_EDGES = 200_000
MOST_POINTS = 200_000  # of each path

_UNLIKELY = 1e-4  # an accepted edge is doubtful if so large a residual is rarer than this


def page_data(result: Result, scene: Scene) -> dict[str, Any]:
    rows, doubtful = _chosen_rows(result)
    ids, limit = np.unique(result.pairs[rows]), ""
    if len(rows) == len(result.pairs):
        ids = np.union1d(ids, result.ids)
    else:
        limit = (
            f"This page holds {len(rows):,} of the {len(result.pairs):,} edges, the doubtful ones "
            "first. edges.csv has them all."
        )
    return {
        "dimension": scene.dimension,
        "robot_shift": ROBOT_SHIFT,
        "robots": [robot._asdict() for robot in scene.robots],
        "paths": [
            {**line._asdict(), "points": _numbers(_sparse(line.points))} for line in scene.lines
        ],
        "layers": [
            {key: value for key, value in layer._asdict().items() if key != "rows"}
            for layer in scene.layers
        ],
        "poses": _poses(result, ids),
        "edges": _edges(result, scene, rows, ids),
        "doubtful": doubtful,
        "limit": limit,
        "weight_colours": [colours.to_hex(colour) for colour in colours.WEIGHT_SCALE],
    }


def doubtful_rows(result: Result) -> np.ndarray:
    """Edges that were refused, weakened or fit badly, the most telling first."""
    chi2 = scaled_chi2(result)
    strained = chi2 > chdtri(freedom(result), _UNLIKELY)
    rows = np.flatnonzero((result.weights < LOW_WEIGHT) | strained)
    status, weights = result.status_codes[rows], result.weights[rows]
    overruled = (result.kinds[rows] == Kind.ODOMETRY) & (weights < LOW_WEIGHT)
    rank = np.select(
        [overruled, status == Status.REJECTED, status == Status.PENDING, status == Status.ACCEPTED],
        [0, 1, 2, 3],
        default=4,
    )
    return rows[np.lexsort((-chi2[rows], rank))]


def _chosen_rows(result: Result) -> tuple[np.ndarray, int]:
    """The edges of the page, and how many at their head are doubtful."""
    doubtful = doubtful_rows(result)
    others = np.delete(np.arange(len(result.pairs)), doubtful)
    doubtful = doubtful[: max(MOST_EDGES // 2, MOST_EDGES - len(others))]
    return np.r_[doubtful, thinned(others, MOST_EDGES - len(doubtful))], len(doubtful)


def _poses(result: Result, ids: np.ndarray) -> dict[str, Any]:
    """An id that only an invalid edge names has no position."""
    points, known = np.full((len(ids), 3), np.nan), np.isin(ids, result.ids)
    points[known] = arrays.to_3d(result.poses)[np.searchsorted(result.ids, ids[known]), :3]
    # JavaScript's numbers cannot hold 64 bits.
    return {"ids": list(map(str, ids.tolist())), "points": _numbers(points)}


def _edges(result: Result, scene: Scene, rows: np.ndarray, ids: np.ndarray) -> dict[str, Any]:
    layer_of = np.full(len(result.pairs), -1)
    for index, layer in enumerate(scene.layers):
        layer_of[layer.rows] = index
    palette, shade_of = shades(result, rows)
    start, end = np.searchsorted(ids, result.pairs[rows]).T.tolist()
    references = np.flatnonzero(np.isin(result.kinds[rows], (Kind.PRIOR, Kind.GNSS)))
    chi2 = scaled_chi2(result)[rows].tolist()
    reasons: dict[str, int] = {}
    return {
        "from": start,
        "to": end,
        "kind": result.kinds[rows].tolist(),
        "status": result.status_codes[rows].tolist(),
        "weight": _numbers(np.ceil(1e4 * result.weights[rows]) / 1e4),
        "chi2": [float(f"{value:.3g}") if value < 1e300 else None for value in chi2],
        "reason": [reasons.setdefault(result.reasons[row], len(reasons)) for row in rows.tolist()],
        "layer": layer_of[rows].tolist(),
        "colour": shade_of.tolist(),
        # Where each reference would put its pose.
        "references": references.tolist(),
        "targets": _numbers(scene.ends[rows[references], 1]),
        # What the codes above stand for.
        "kinds": KIND_NAMES,
        "statuses": STATUS_NAMES,
        "reasons": list(reasons),
        "colours": palette,
    }


def _numbers(values: np.ndarray) -> list[float | None]:
    """A flat list to a tenth of a millimetre, with None for NaN."""
    return np.where(np.isfinite(values), values.round(4), None).ravel().tolist()  # type: ignore[call-overload]


def _sparse(points: np.ndarray) -> np.ndarray:
    """Every so many points of a very long line, and all its breaks."""
    stride = max(1, -(-len(points) // MOST_POINTS))
    return points[(np.arange(len(points)) % stride == 0) | np.isnan(points[:, 0])]
