"""The page's charts, as Plotly figures of plain lists."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import chdtr

from robust_backend.formats.graphs.writer import result_sigmas
from robust_backend.graph import Kind
from robust_backend.report import colours
from robust_backend.report.accuracy import Accuracy
from robust_backend.result import Result, Status

Chart = dict[str, Any]

_MOST_POINTS = 4000
_BINS_PER_DECADE = 5
_DECADES = (-4, 6)  # residuals beyond these powers of ten go into the outermost bins


def freedom(result: Result) -> int:
    """The degrees of freedom of an edge between two poses."""
    return 3 if result.dimension == 2 else 6


def scaled_chi2(result: Result) -> np.ndarray:
    """Each edge's squared residual in units of the learned noise."""
    return result.chi2 / result_sigmas(result) ** 2


def charts(result: Result, accuracy: Accuracy | None) -> list[Chart]:
    made = [_residuals(result)]
    if result.update_seconds is not None and len(result.update_seconds):
        made.append(_series("updates", 1000 * result.update_seconds, "update", "time (ms)", "log"))
    if accuracy is not None:
        made.append(_series("errors", accuracy.errors, "pose", "position error (m)", "linear"))
    return made


def _residuals(result: Result) -> Chart:
    """Histograms over the logarithm of chi-square, and what the distribution puts in each bin."""
    low, high = _DECADES
    borders = np.linspace(low, high, (high - low) * _BINS_PER_DECADE + 1)
    centres = ((borders[:-1] + borders[1:]) / 2).round(3).tolist()
    exponents = np.log10(scaled_chi2(result).clip(10.0**low, 10.0**high)).clip(low, high)
    closure, status = result.kinds == Kind.CLOSURE, result.status_codes
    red, _, blue = map(colours.to_hex, colours.WEIGHT_SCALE)
    traces: list[Chart] = []
    for name, colour, chosen in (
        ("odometry", colours.ODOMETRY, result.kinds == Kind.ODOMETRY),
        ("accepted closures", blue, closure & (status == Status.ACCEPTED)),
        ("pending", colours.to_hex(colours.PENDING), closure & (status == Status.PENDING)),
        ("rejected", red, closure & (status == Status.REJECTED)),
    ):
        counts, _ = np.histogram(exponents[chosen & ~np.isnan(exponents)], borders)
        if counts.any():
            style = {"type": "bar", "opacity": 0.6, "marker": {"color": colour}}
            hover = {"customdata": counts.tolist(), "hovertemplate": "%{customdata} edges"}
            shares = (counts / counts.sum()).round(5).tolist()
            traces.append({"name": name, "x": centres, "y": shares, **style, **hover})
    expected = np.diff(chdtr(freedom(result), 10**borders)).round(5).tolist()
    style = {"mode": "lines", "line": {"color": "black", "shape": "spline"}, "hoverinfo": "skip"}
    name = f"chi-square, {freedom(result)} degrees of freedom"
    traces.append({"name": name, "x": centres, "y": expected, **style})
    powers = list(range(low, high + 1))
    labels = [f"10<sup>{power}</sup>" for power in powers]
    labels[0], labels[-1] = f"\u2264{labels[0]}", f"\u2265{labels[-1]}"
    return {
        "id": "residuals",
        "traces": traces,
        "xaxis": {"title": {"text": "chi-square"}, "tickvals": powers, "ticktext": labels},
        "yaxis": {"title": {"text": "share of each group"}, "tickformat": ".0%"},
    }


def _series(name: str, values: np.ndarray, across: str, up: str, scale: str) -> Chart:
    """A value for each step. A long series keeps the largest of each stretch: no peak is lost."""
    stride = -(-len(values) // _MOST_POINTS)
    starts = np.arange(0, len(values), stride)
    peaks = [float(f"{peak:.4g}") for peak in np.maximum.reduceat(values, starts)]
    line = {"color": colours.to_hex(colours.WEIGHT_SCALE[-1]), "width": 1}
    if stride > 1:
        across += f" (the largest of every {stride})"
    return {
        "id": name,
        "traces": [{"x": starts.tolist(), "y": peaks, "mode": "lines", "line": line}],
        "xaxis": {"title": {"text": across}},
        "yaxis": {"title": {"text": up}, "type": scale, **({"dtick": 1} if scale == "log" else {})},
    }
