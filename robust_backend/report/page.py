"""report.html: one page that needs no other file and no network."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs
from scipy.special import chdtri

from ..formats.results import KIND_NAMES, LOW_WEIGHT
from ..formats.text import PathLike, replacing
from ..graph import Kind
from ..result import STATUS_NAMES, Result, Status
from . import colours, wording
from .accuracy import Accuracy
from .charts import charts, freedom, scaled_chi2
from .scene import MOST_EDGES, Scene

MOST_ROWS = 20_000
MOST_POINTS = 200_000  # of each path

_UNLIKELY = 1e-4  # an accepted edge is doubtful if so large a residual is rarer than this


def write_page(
    path: PathLike,
    title: str,
    summary: wording.Summary,
    result: Result,
    scene: Scene,
    accuracy: Accuracy | None = None,
) -> None:
    """`summary` is what `write_results` returned."""
    data = {**_map(scene), **_table(result, scene), "charts": charts(result, accuracy)}
    page = Template(_resource("page.html")).substitute(
        title=html.escape(title),
        summary=_items(wording.summary_lines(summary)),
        notes=_items(summary["notes"]),
        noise=_items(wording.noise_advice(summary)),
        timing=html.escape(wording.timing_sentence(summary)),
        accuracy_hidden="hidden" if accuracy is None else "",
        # With no `<` left, no text in the data can end the script element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        style=_resource("page.css"),
        script=_resource("page.js"),
        plotly=get_plotlyjs(),
    )
    with replacing(path) as stream:
        stream.write(page)


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _items(sentences: Iterable[str]) -> str:
    return "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences)


def _numbers(values: np.ndarray) -> list[float | None]:
    """A flat list to a tenth of a millimetre, with None for NaN."""
    return np.where(np.isfinite(values), values.round(4), None).ravel().tolist()  # type: ignore[call-overload]


def _map(scene: Scene) -> dict[str, Any]:
    paths = [{**line._asdict(), "points": _numbers(_sparse(line.points))} for line in scene.lines]
    edges = [{**group._asdict(), "ends": _numbers(group.ends)} for group in scene.groups]
    swatches = {group.status: group.colour for group in reversed(scene.groups)}
    layers = [
        {"name": status, "label": f"{count:,} {status}", "colour": swatches[status]}
        for status, count in reversed(scene.counts.items())
    ]
    thinned = max(scene.counts.values(), default=0) > MOST_EDGES
    return {
        "dimension": scene.dimension,
        "paths": paths,
        "edges": edges,
        "layers": layers,
        "weight_colours": [colours.to_hex(colour) for colour in colours.WEIGHT_SCALE],
        "map_limit": f"At most {MOST_EDGES:,} edges of each status are drawn." if thinned else "",
    }


def _sparse(points: np.ndarray) -> np.ndarray:
    """Every so many points of a very long line, and all its breaks."""
    stride = max(1, -(-len(points) // MOST_POINTS))
    return points[(np.arange(len(points)) % stride == 0) | np.isnan(points[:, 0])]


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


def _table(result: Result, scene: Scene) -> dict[str, Any]:
    doubtful = doubtful_rows(result)
    rows = doubtful[:MOST_ROWS]
    palette = colours.edge_colours(result.status_codes[rows], result.weights[rows])
    limit = f"These are the first {MOST_ROWS:,} of {len(doubtful):,}; edges.csv has them all."
    return {
        "rows": [_row(result, scene, row, colour) for row, colour in zip(rows.tolist(), palette)],
        "table_limit": limit if len(doubtful) > MOST_ROWS else "",
    }


def _row(result: Result, scene: Scene, row: int, colour: np.ndarray) -> dict[str, Any]:
    chi2, ends = float(result.chi2[row]), scene.ends[row]
    return {
        "from": str(result.pairs[row, 0]),  # JavaScript's numbers cannot hold 64 bits
        "to": str(result.pairs[row, 1]),
        "kind": KIND_NAMES[result.kinds[row]],
        "status": STATUS_NAMES[result.status_codes[row]],
        "weight": round(float(result.weights[row]), 4),
        "chi2": chi2 if np.isfinite(chi2) else None,
        "reason": result.reasons[row],
        "ends": _numbers(ends) if np.isfinite(ends).all() else None,
        "colour": colours.to_hex(colour),
    }
