"""The environment of every test, and of the processes that tests start."""

import os
from pathlib import Path

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
)


def pytest_configure():
    from robust_backend.ros import IRON, is_at_least  # which loads numpy, so not earlier

    if not is_at_least(IRON):  # Humble does not know ROS_AUTOMATIC_DISCOVERY_RANGE
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
