"""Result folders, written on a thread of their own."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from robust_backend.formats.database.journals import default_folder
from robust_backend.formats.results import write_solution
from robust_backend.formats.text import scratch_folder, unused_path
from robust_backend.stream.solving.solution import Solution


class Saver:
    """Writes each solution into a new folder, so that no save replaces another."""

    def __init__(self, folder: str, log: Callable[[str, str], None]) -> None:
        self._parent = Path(folder).expanduser().absolute() if folder else default_folder()
        self._log = log
        self._thread = ThreadPoolExecutor(1, "saver")

    def save(self, solution: Solution) -> Future[Path]:
        return self._thread.submit(self._write, solution)

    def close(self) -> None:
        """Finish the saves that were asked for."""
        self._thread.shutdown()

    def _write(self, solution: Solution) -> Path:
        try:
            folder = _write_new_folder(solution, self._parent)
        except Exception as error:
            self._log("error", f"Could not save the map under {self._parent}: {error}")
            raise
        self._log("info", f"Saved the map to {folder}")
        return folder


def _write_new_folder(solution: Solution, parent: Path) -> Path:
    """The folder gets its name only once it is complete."""
    stem = time.strftime("result_%Y-%m-%d_%H-%M-%S")
    with scratch_folder(parent) as scratch:
        draft = scratch / stem
        _write_with_report(solution, draft)
        return draft.rename(unused_path(parent, stem))


def _write_with_report(solution: Solution, folder: Path) -> None:
    from robust_backend.report.page import write_page
    from robust_backend.report.scene import build_scene

    write_solution(solution, folder)
    summary = json.loads((folder / "summary.json").read_bytes())
    assert solution.result is not None and solution.graph is not None
    scene = build_scene(solution.result, solution.graph, None, solution.settings.robots)
    write_page(folder / "report.html", folder.name, summary, solution.result, scene, None)
