"""Long runs through the stream: replaying an hour, and the memory of eight.

    python -m benchmarks.stream_runs replay [--hours 1]
    python -m benchmarks.stream_runs memory [--hours 8]

Both use simulated 100 Hz odometry at 1 m/s, and closures of which a tenth are false. Linux only.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.memory import resident_megabytes
from benchmarks.table import row
from robust_backend import Config
from robust_backend.batch import warm_up
from robust_backend.drivers.playback import START, Timed, world_messages
from robust_backend.formats.bags.message_types import known_types
from robust_backend.formats.bags.writer import writing_bag
from robust_backend.formats.database.journals import open_journal, solve_database
from robust_backend.simulation import Scenario, scattered, simulate
from robust_backend.stream.fields import SECOND, read_pose
from robust_backend.stream.outputs.encode import odometry_message
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig

RATE = 100


def driving(hours: float) -> Iterator[Timed]:
    world = simulate(Scenario(route="explore", poses=round(3600 * hours)), 0)
    return world_messages(scattered(world, 0.1), RATE)


def time_replay(folder: Path, hours: float, spacing: float) -> None:
    """The whole command as a process, report included."""
    with writing_bag(folder / "bag") as write:
        for message in driving(hours):
            write(message)
    command = [sys.executable, "-m", "robust_backend.cli", "replay", str(folder / "bag")]
    command += ["--set", f"keyframe_distance={spacing}"]
    began, worked = time.perf_counter(), os.times().children_user
    subprocess.run([*command, "--out", str(folder / "out")], check=True)
    seconds, cpu = time.perf_counter() - began, os.times().children_user - worked
    summary = json.loads((folder / "out" / "summary.json").read_text())
    row("", "keyframes", "edges", "pipeline s", "process s", "user CPU s")
    row(f"replay {hours:g} h", summary["poses"], summary["edges"], summary["seconds"], seconds, cpu)


def then_parked(messages: Iterator[Timed], hours: float) -> Iterator[Timed]:
    """The run, and then a robot that stands where it ended, with a millimetre of jitter."""
    for message in messages:
        if message.topic == "odom":
            last = message
        yield message
    final: Any = known_types().deserialize_cdr(last.data, last.type)
    pose: np.ndarray = np.array(read_pose(final.pose.pose))
    for tick in range(1, round(3600 * hours * RATE) + 1):
        stamp, jitter = last.stamp + tick * SECOND // RATE, 1e-3 * np.sin(tick) * np.eye(7)[0]
        data = odometry_message(stamp, ("odom", "base_link"), pose + jitter, np.zeros(36))
        yield last._replace(stamp=stamp, data=data)


def measure_memory(folder: Path, hours: float, spacing: float) -> None:
    """Three quarters of the time driving and the rest parked, with the database on."""
    settings = StreamConfig(database=str(folder / "run.db"), keyframe_distance=spacing)
    pipeline = Pipeline(settings, Config(), open_journal(settings))
    messages, types = then_parked(driving(0.75 * hours), 0.25 * hours), known_types()
    period = due = round(hours * 3600 * SECOND / 8) - 2 * SECOND
    row("", "messages", "keyframes", "memory MB", "database MB")
    for count, message in enumerate(messages):
        pipeline.receive(message.topic, types.deserialize_cdr(message.data, message.type))
        if count % RATE == 0:
            pipeline.solver.work()
            pipeline.solver.events()
        if count == RATE or message.stamp - START >= due:
            due += period * (count != RATE)
            stored = sum(file.stat().st_size for file in folder.glob("run.db*"))
            figures = (resident_megabytes(), stored / 1e6)
            name = f"{(message.stamp - START) / SECOND / 3600:.2f} h"
            row(name, count, len(pipeline.intake.ledger.keyframes), *figures)
    pipeline.close()

    began = time.perf_counter()
    Pipeline(settings, Config(), open_journal(settings)).close()
    row("read it to resume, s", time.perf_counter() - began)
    began = time.perf_counter()
    solve_database(folder / "run.db", Config())
    row("solve it, s", time.perf_counter() - began)


def main() -> None:
    suites = {"replay": (time_replay, 1.0), "memory": (measure_memory, 8.0)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--hours", type=float)
    parser.add_argument("--keyframe-distance", type=float, default=StreamConfig.keyframe_distance)
    options = parser.parse_args()
    measure, hours = suites[options.suite]
    warm_up(3)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options.hours or hours, options.keyframe_distance)


if __name__ == "__main__":
    main()
