"""How long the node takes to resume a long patrol, and whether it has the same map. It needs ROS.

python -m benchmarks.resume [--laps 900] [--pattern random]
"""

from __future__ import annotations

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2

from benchmarks import patrols
from benchmarks.memory import resident_megabytes
from benchmarks.node import Tap, report, running
from robust_backend import Config
from robust_backend.drivers.world_playback import START, constraint_covariances
from robust_backend.formats.database.journals import open_journal
from robust_backend.geometry import arrays
from robust_backend.geometry.poses import IDENTITY
from robust_backend.ros.clients.process import keep_ros_local
from robust_backend.stream.fields import SECOND
from robust_backend.stream.outputs.encode import odometry_message
from robust_backend.stream.outputs.tables import EDGE_ROW, KEYFRAME_ROW, edge_table, keyframe_table
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.solution import Solution

ROLES = ("odometry_edge", "loop_closure")


def write_database(settings: StreamConfig, pattern: str, laps: int) -> Solution:
    """Returns the live map at the end."""
    pipeline = Pipeline(settings, Config(), open_journal(settings))
    for lap in islice(patrols.laps(pattern, settings.dimension, seed=0), laps):
        columns = lap.pairs.tolist(), lap.kinds, arrays.to_3d(lap.measurements)
        for (i, j), kind, pose, covariance in zip(*columns, constraint_covariances(lap)):
            data = odometry_message(START + j * SECOND, (str(i), str(j)), pose, covariance)
            pipeline.receive(ROLES[kind], deserialize_message(data, Odometry))
        pipeline.solver.work()
        pipeline.solver.events()
    pipeline.close()
    return pipeline.solver.solution()


def resume(folder: Path, settings: StreamConfig, before: Solution) -> None:
    began, stamp = time.monotonic(), int(before.stamps[-1])
    with running(folder, settings, ["keyframe_source=odometry_edge"]) as bench:
        answers = Tap(bench.client.node, Odometry, "robust_backend/odom")
        while not list(answers.drain()):
            stamp += SECOND // 100
            data = odometry_message(stamp, ("odom", "base_link"), IDENTITY, np.zeros(36))
            bench.player.publish("odom", data)
            bench.process.check()
            time.sleep(0.01)
        report("start to the first ~/odom", f"{time.monotonic() - began:.1f} s")
        keyframes, edges = (
            np.frombuffer(bench.client.latest(PointCloud2, name).data, row)
            for name, row in (("keyframes", KEYFRAME_ROW), ("edges", EDGE_ROW))
        )
        report("and to both tables", f"{time.monotonic() - began:.1f} s")
        report("resident", f"{resident_megabytes(bench.process.child.pid):,.0f} MB")
    shift = max(np.abs(keyframes[axis] - keyframe_table(before)[axis]).max() for axis in "xyz")
    report("largest change of a pose", f"{shift:.2g} m")
    changed = np.count_nonzero(edges["status"] != edge_table(before)["status"])
    report("verdicts changed", f"{changed} of {len(edges):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--laps", type=int, default=900)
    parser.add_argument("--pattern", choices=patrols.PATTERNS, default="random")
    options = parser.parse_args()
    keep_ros_local()
    with tempfile.TemporaryDirectory() as folder:
        settings = StreamConfig(database=f"{folder}/map.db")
        before = write_database(settings, options.pattern, options.laps)
        size = Path(settings.database).stat().st_size / 1e6
        print(f"Resuming {len(before.stamps):,} keyframes from {size:,.0f} MB", flush=True)
        resume(Path(folder), settings, before)


if __name__ == "__main__":
    main()
