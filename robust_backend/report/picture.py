"""PNG pictures of paths, seen from above."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from robust_backend.formats.text import PathLike, replacing
from robust_backend.report import colours
from robust_backend.report.scene import Layer, Scene, shades, thinned
from robust_backend.result import Result

_STYLE = {"agg.path.chunksize": 5000, "text.usetex": False, "font.size": 9}
_LONGEST_TITLE = 100
_MOST_EDGES = 30_000  # drawn of each layer; more would only darken the picture
_MOST_NAMES = 16  # of robots in the legend


def save_map(path: PathLike, title: str, result: Result, scene: Scene) -> None:
    """The path before and after, side by side, with the closures coloured by weight."""
    with _figure(path, title, (13, 6.4)) as figure:
        before, after = figure.subplots(1, 2)
        for layer in reversed(scene.layers):
            _draw_layer(after, layer, result, scene)
        names = {robot.number: f"robot {robot.name}" for robot in scene.robots[:_MOST_NAMES]}
        legend = {}
        for line in scene.lines:
            axes, colour = (before, "dimgrey") if line.name == "odometry" else (after, line.colour)
            dashes = "--" if line.name == "unplaced" else "-"
            (drawn,) = axes.plot(*line.points.T[:2], dashes, color=colour, lw=0.7 * line.width)
            if axes is before:
                continue
            if len(scene.robots) == 1 or line.robot is None:
                legend[line.label] = drawn
            elif line.robot in names:
                legend[_literal(names[line.robot])] = drawn
        if any(layer.verdict == "pending" for layer in scene.layers):
            (legend["pending"],) = after.plot([], [], color=colours.PENDING, linewidth=0.8)
        after.legend(legend.values(), legend.keys(), loc="upper right")
        closures = [layer for layer in scene.layers if layer.kind == "closure"]
        counts = ", ".join(f"{len(layer.rows):,} {layer.verdict}" for layer in closures)
        _finish(before, "Before: odometry alone")
        _finish(after, f"After. Closures: {counts}" if closures else "After")
        scale = LinearSegmentedColormap.from_list("weight", colours.WEIGHT_SCALE)
        figure.colorbar(
            ScalarMappable(Normalize(0, 1), scale), ax=after, label="weight", shrink=0.6
        )


def _draw_layer(axes: Axes, layer: Layer, result: Result, scene: Scene) -> None:
    rows = thinned(layer.rows, _MOST_EDGES)
    palette, shade_of = shades(result, rows)
    for shade in np.unique(shade_of)[::-1]:
        ends = scene.ends[rows[shade_of == shade]]
        gaps = np.full((len(ends), 1, 3), np.nan)
        x, y, _ = np.concatenate([ends, gaps], axis=1).reshape(-1, 3).T
        (drawn,) = axes.plot(x, y, palette[shade], lw=0.6 * layer.width, solid_capstyle="round")
        drawn.set(alpha=layer.opacity, zorder=3 if layer.over_paths else 1)


def save_paths(
    path: PathLike,
    paths: Mapping[str, np.ndarray],
    title: str = "",
    truth: np.ndarray | None = None,
) -> None:
    """Labelled paths side by side at one scale, each over the true one if that is given."""
    with _figure(path, title, (4.2 * len(paths), 4.4)) as figure:
        panels = figure.subplots(1, len(paths), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (label, poses) in zip(panels, paths.items()):
            if truth is not None:
                axes.plot(*truth.T[:2], color=colours.ODOMETRY, linewidth=3, label="truth")
            axes.plot(*np.asarray(poses).T[:2], color=colours.WEIGHT_SCALE[-1], linewidth=1.1)
            _finish(axes, label, adjustable="box")
            axes.label_outer()
        if truth is not None:
            panels[0].legend(loc="upper right")


@contextmanager
def _figure(path: PathLike, title: str, size: tuple[float, float]) -> Iterator[Figure]:
    """A figure that is saved at the end. It needs no display and leaves pyplot's state alone."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, dpi=110, constrained_layout=True)
        if title:
            figure.suptitle(_literal(title), fontsize=12)
        yield figure
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, "wb") as stream:
            figure.savefig(stream, format="png")


def _finish(axes: Axes, title: str, adjustable: str = "datalim") -> None:
    axes.set(title=_literal(title), xlabel="x (m)", ylabel="y (m)")
    axes.set(aspect="equal", adjustable=adjustable)
    axes.grid(alpha=0.2)


def _literal(text: str) -> str:
    """Text that matplotlib will not take for a formula."""
    if len(text) > _LONGEST_TITLE:
        text = text[:_LONGEST_TITLE] + "..."
    return text.encode(errors="replace").decode().replace("$", r"\$")
