"""Progress bars on standard error. They show only on a terminal, and only for long work."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

Progress = Callable[[int, int], None]

_PATIENCE = 0.5  # seconds of work before a bar appears, and between two refreshes
_COMPILING = "Compiling the solver. This happens once, and takes about a minute."


@contextmanager
def progress_bar(label: str, unit: str = "step") -> Iterator[Progress]:
    """Yield a `progress(done, total)` function. The bar's clock runs between its calls too."""
    from tqdm import tqdm

    state = (0, 0)
    finished = threading.Event()

    def progress(done: int, total: int) -> None:
        nonlocal state
        state = done, total

    def draw() -> None:
        if finished.wait(_PATIENCE):
            return
        with tqdm(desc=label, unit=unit, unit_scale=unit == "B", leave=False, disable=None) as bar:
            while True:
                bar.n, bar.total = state
                bar.refresh()
                if finished.wait(_PATIENCE):
                    return

    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        finished.set()
        painter.join()


def compile_solver(dimension: int, candidates: bool = False) -> None:
    """Load the compiled solver. If it must be compiled first, say so and show how far that is."""
    from numba.core import event

    from robust_backend.batch import warm_up

    class Watcher(event.Listener):
        def __init__(self) -> None:
            self.progress: Progress | None = None
            self.waiting: set[Any] = set()
            self.total = 0

        def on_start(self, started: Any) -> None:
            if self.progress is None:
                print(_COMPILING, file=sys.stderr)
                self.progress = stack.enter_context(progress_bar("compiling", "function"))
                self.waiting = _compiled_functions()
                self.total = len(self.waiting)

        def on_end(self, ended: Any) -> None:
            self.waiting.discard(ended.data["dispatcher"])
            if self.progress is not None:
                self.progress(self.total - len(self.waiting), self.total)

    with ExitStack() as stack, event.install_listener("numba:compile", Watcher()):
        warm_up(dimension, candidates)


def _compiled_functions() -> set[Any]:
    """The numba functions of the modules of this package that are loaded."""
    from numba.extending import is_jitted

    package = __name__.partition(".")[0]
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(package)]
    values = (value for module in modules for value in vars(module).values())
    return {value for value in values if is_jitted(value)}
