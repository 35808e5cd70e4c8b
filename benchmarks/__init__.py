"""Speed, memory and robustness, on one thread: `python -m benchmarks --help`."""

import os

for _library in ("OPENBLAS", "OMP", "MKL", "NUMBA"):
    os.environ.setdefault(f"{_library}_NUM_THREADS", "1")
