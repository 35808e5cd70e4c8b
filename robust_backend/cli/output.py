"""What `solve` and `replay` leave behind: the result folder and a few lines on the terminal."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robust_backend.cli.progress import progress_bar
from robust_backend.errors import InputError
from robust_backend.formats.results import RESULT_FILES, write_results
from robust_backend.formats.trajectories import read_tum
from robust_backend.graph import Graph
from robust_backend.report.accuracy import compare
from robust_backend.report.page import write_page
from robust_backend.report.page_data import MOST_EDGES
from robust_backend.report.picture import save_map
from robust_backend.report.scene import build_scene
from robust_backend.report.wording import soundness_lines, summary_lines
from robust_backend.result import Result

_PAGE, _PICTURE = "report.html", "map.png"


def check_output(options: argparse.Namespace, inputs: Iterable[Path | str]) -> None:
    """Find out before the work whether its results could be written, and would destroy nothing."""
    folder: Path = options.out
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must name a folder, and this is a file")
    outputs = [path for name in (*RESULT_FILES, _PAGE, _PICTURE) for path in folder.glob(name)]
    for path in map(Path, filter(None, [*inputs, options.truth])):
        if path.exists() and any(output.exists() and path.samefile(output) for output in outputs):
            raise InputError(f"{path}: the results would overwrite it; choose another --out")
    if options.truth is not None and not options.truth.is_fifo():  # a pipe reads only once
        read_tum(options.truth)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None


def deliver(
    options: argparse.Namespace,
    result: Result,
    graph: Graph,
    *,
    title: str,
    stamps: np.ndarray | None = None,
    notes: Sequence[str] = (),
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Write the result folder and print the summary. The arguments are `write_results`'s.

    A truth that does not fit the result is an error, raised once all the rest has been written.
    """
    folder: Path = options.out
    accuracy, failure = None, None
    extra = {"title": title, **(extra or {})}
    if options.truth is not None:
        try:
            accuracy = compare(result, stamps, options.truth)
            extra["accuracy"] = accuracy.figures
        except InputError as error:
            failure = error
    with progress_bar("writing") as progress:
        progress(0, 3)
        if len(result.pairs) <= MOST_EDGES:  # edges.csv and the page both need every reason
            result = replace(result, reasons=list(result.reasons))
        summary = write_results(folder, result, graph, stamps, notes, extra)
        progress(1, 3)
        scene = build_scene(result, graph, accuracy, summary.get("robot_names", ()))
        write_page(folder / _PAGE, title, summary, result, scene, accuracy)
        progress(2, 3)
        save_map(folder / _PICTURE, title, result, scene)
    notes = [f"Note: {note}" for note in summary["notes"]]
    lines = [*soundness_lines(summary), *summary_lines(summary), *notes]
    for line in (*lines, f"Report: {folder / _PAGE}"):
        print("".join(letter if letter.isprintable() else "?" for letter in line))
    if failure is not None:
        raise failure
