"""A numba that lacks the undocumented parts which `solver/jit.py` uses still gives a solver."""

import os
import subprocess
import sys

SCRIPT = """
import sys
import numba, numpy as np
from numba.core import caching, cpu, dispatcher

numba.njit(lambda: 0)()  # numba imports the rest of itself before anything is taken away
del cpu.CPUTargetOptions
sys.modules["numba.np.unsafe.ndarray"] = None


def hide(cls, name):
    def get(self, attribute):
        if attribute == name and sys._getframe(1).f_globals["__name__"].endswith(".jit"):
            raise AttributeError(name)
        return object.__getattribute__(self, attribute)

    cls.__getattribute__ = get


hide(caching.Cache, "_cache_file")
hide(dispatcher.Dispatcher, "compile")

from robust_backend.geometry import se2
from robust_backend.solver import jit


@jit.leaf
def moved(row):
    return se2.compose(jit.fixed(row.pose), jit.fixed_row(row.steps, 1))


@jit.entry
def move(table):
    jit.store(table[0].pose, moved(table[0]))


row_type = [("pose", "f8", 3), ("steps", "f8", (2, 3))]
table = np.array([((1, 2, 0), ((0, 0, 0), (3, 4, 0)))], row_type)
jit.direct(move, table)(table)
print(table["pose"][0].tolist(), sorted(moved.targetoptions.keys() & {"_nrt", "no_cfunc_wrapper"}))
"""


def test_the_decorators_work_without_them(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, tmp_path / "script.py"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.stdout == "[4.0, 6.0, 0.0] []\n", run.stderr
