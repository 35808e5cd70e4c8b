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

from ..formats.text import PathLike, replacing
from . import colours
from .scene import Scene

_STYLE = {"agg.path.chunksize": 5000, "text.usetex": False, "font.size": 9}
_LONGEST_TITLE = 100


def save_map(path: PathLike, title: str, scene: Scene) -> None:
    """The path before and after, side by side, with the closures coloured by weight."""
    with _figure(path, title, (13, 6.4)) as figure:
        before, after = figure.subplots(1, 2)
        for group in scene.groups:
            gaps = np.full((len(group.ends), 1, 3), np.nan)
            x, y, _ = np.concatenate([group.ends, gaps], axis=1).reshape(-1, 3).T
            style = {"alpha": group.opacity, "zorder": 1 if group.status == "rejected" else 3}
            after.plot(x, y, group.colour, lw=0.6 * group.width, solid_capstyle="round", **style)
        for line in scene.lines:
            axes, colour = (before, "dimgrey") if line.name == "odometry" else (after, line.colour)
            axes.plot(
                *line.points.T[:2], color=colour, linewidth=0.7 * line.width, label=line.label
            )
        if "pending" in scene.counts:
            after.plot([], [], color=colours.PENDING, linewidth=0.8, label="pending")
        after.legend(loc="upper right")
        counts = "".join(f", {count:,} {status}" for status, count in scene.counts.items())
        _finish(before, "Before: odometry alone")
        _finish(after, f"After{counts.replace(',', ':', 1)}")
        scale = LinearSegmentedColormap.from_list("weight", colours.WEIGHT_SCALE)
        figure.colorbar(
            ScalarMappable(Normalize(0, 1), scale), ax=after, label="weight", shrink=0.6
        )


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
