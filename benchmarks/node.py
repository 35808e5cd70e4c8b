"""The running node over DDS: delay, TF gaps, 1 kHz input, closure to path, and memory.

    make benchmark-node ARGS="--keyframes 1000 100000 --hours 8"

It needs ROS, and tf2_msgs for the transforms, which make generates. Times come from the stamps
that DDS puts on a message when it is written and when it is received, not from this script's loop.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage
from rclpy.serialization import deserialize_message

from benchmarks.memory import resident_megabytes
from benchmarks.table import row
from robust_backend import Config, simulation
from robust_backend.batch import warm_up
from robust_backend.drivers.playback import Timed, world_messages
from robust_backend.formats.database.journals import open_journal
from robust_backend.ros.clients.client import BackendClient, client_node
from robust_backend.ros.clients.player import Player
from robust_backend.ros.clients.process import NodeProcess, keep_ros_local
from robust_backend.ros.compatibility import message_class
from robust_backend.stream.fields import SECOND, read_pose
from robust_backend.stream.outputs.encode import odometry_message
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.topics import inputs

SAMPLES = 10  # of odometry in a metre, so 100 Hz is 10 m/s, and closures keep coming
SETTLING_SECONDS = 3.0
BATCH = 5000  # messages sent at once, well within the node's queue
CLOSURES_TIMED = 10, 60  # to the path, and to `~/odom`
STAMP = slice(4, 12)  # of a serialised message that starts with a header


class Bench(NamedTuple):
    process: NodeProcess
    client: BackendClient
    player: Player


class Tap:
    """A subscription that no executor serves: its queue is read after the measurement."""

    def __init__(self, node: Any, kind: Any, topic: str, depth: int = 100_000) -> None:
        self._kind = kind
        self._subscription = node.create_subscription(kind, topic, lambda _: None, depth, raw=True)

    def drain(self) -> Iterator[tuple[bytes, dict[str, int]]]:
        with self._subscription.handle:
            while taken := self._subscription.handle.take_message(self._kind, True):
                yield taken


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--keyframes", type=int, nargs="*", default=[1000, 100_000])
    parser.add_argument("--seconds", type=float, default=60.0, help="of odometry at 100 Hz")
    parser.add_argument("--hours", type=float, default=8.0, help="simulated, for memory; 0 skips")
    parser.add_argument("--dimension", type=int, default=3, choices=(2, 3))
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the node"
    )
    options = parser.parse_args()
    keep_ros_local()
    warm_up(options.dimension)
    for keyframes in options.keyframes:
        with tempfile.TemporaryDirectory() as folder:
            timing(Path(folder), keyframes, options)
    if options.hours:
        with tempfile.TemporaryDirectory() as folder:
            memory(Path(folder), options)


def exploring_world(poses: int) -> simulation.World:
    scenario = simulation.Scenario(route="explore", poses=poses)
    return simulation.scattered(simulation.simulate(scenario), 0.1)


def timing(folder: Path, keyframes: int, options: argparse.Namespace) -> None:
    """Resume a database of that many keyframes, and carry on driving."""
    counts = round(100 * options.seconds), round(1000 * options.seconds / 6)
    world = exploring_world(keyframes + sum(counts) // SAMPLES + 2)
    messages = world_messages(world, SAMPLES)
    settings = StreamConfig(dimension=options.dimension, database=str(folder / "map.db"))
    late = write_database(settings, take(messages, keyframes * SAMPLES + 1))
    steady, burst = (list(take(messages, count)) for count in counts)
    print(f"\nResuming {keyframes:,} keyframes", flush=True)
    began = time.monotonic()
    with running(folder, settings, options.set) as bench, client_node("viewer") as viewer:
        bench.client.path()
        report("start to the first path", f"{time.monotonic() - began:.1f} s")
        print(bench.client.trigger("optimize"))
        paths = Tap(viewer, PathMessage, "robust_backend/path", depth=1)
        measure_delay(bench, steady)
        measure_burst(bench, burst)
        measure_correction(bench, late[CLOSURES_TIMED[0] :], burst)
        measure_closures(bench, paths, late[: CLOSURES_TIMED[0]], rest=1 + keyframes / 5000)


def take(messages: Iterator[Timed], odometry: int) -> Iterator[Timed]:
    """The next messages, up to that many of `odom`."""
    while odometry:
        yield (message := next(messages))
        odometry -= message.topic == "odom"


def write_database(settings: StreamConfig, messages: Iterable[Timed]) -> list[Timed]:
    """Store a keyframe a metre, and all closures but the last few, which are returned."""
    wanted = [each for each in messages if each.stamp % SECOND == 0]
    late = [each for each in wanted if each.topic == "loop_closure"][-sum(CLOSURES_TIMED) :]
    pipeline = Pipeline(settings, Config(), open_journal(settings))
    for message in wanted:
        if message not in late:
            pipeline.receive(message.topic, deserialize_message(message.data, Odometry))
            pipeline.solver.work()
    pipeline.close()
    return late


@contextmanager
def running(folder: Path, settings: StreamConfig, more: list[str]) -> Iterator[Bench]:
    chosen = [*more, f"dimension={settings.dimension}", f"database={settings.database}"]
    arguments = [f"--set={each}" for each in chosen]
    with NodeProcess(arguments, folder / "node.log") as process, client_node("bench") as node:
        player = Player(node, inputs(settings))
        player.connect(600, process.check)
        yield Bench(process, BackendClient(node, process.check), player)


def measure_delay(bench: Bench, messages: list[Timed]) -> None:
    with client_node("taps") as node:
        sent, answered = (Tap(node, Odometry, name) for name in ("odom", "robust_backend/odom"))
        kind = message_class("tf2_msgs/msg/TFMessage")
        transforms = Tap(node, kind, "/tf") if kind else None
        time.sleep(SETTLING_SECONDS)
        bench.player.play(messages, 100 / SAMPLES)
        bench.client.wait_until_received(bench.player.sent)
        starts = {data[STAMP]: info["source_timestamp"] for data, info in sent.drain()}
        # DDS keeps only a few thousand messages for a tap, so the two may begin differently.
        delays = [
            info["received_timestamp"] - starts[data[STAMP]]
            for data, info in answered.drain()
            if data[STAMP] in starts
        ]
        report("odom to ~/odom at 100 Hz", f"{spread(delays)}; {len(delays)} of {len(starts)}")
        if transforms is not None:
            arrivals = [info["received_timestamp"] for _, info in transforms.drain()]
            report("between two transforms", spread(np.diff(arrivals)))
        else:
            report("between two transforms", "not measured: tf2_msgs is not installed")


def measure_burst(bench: Bench, messages: list[Timed]) -> None:
    began = time.monotonic()
    bench.player.play(messages, 1000 / SAMPLES)
    seconds, sent = time.monotonic() - began, bench.player.sent["/odom"]
    bench.player.flush()
    bench.client.trigger("optimize")
    deadline = time.monotonic() + SETTLING_SECONDS
    bench.client.wait(lambda: time.monotonic() > deadline, "fresh diagnostics")
    lost = sent - int(bench.client.values("connections")["/odom"])
    count = sum(message.topic == "odom" for message in messages)
    report("odom at 1 kHz", f"{count} in {seconds:.1f} s, {lost} lost")


def measure_correction(bench: Bench, closures: list[Timed], driven: list[Timed]) -> None:
    """The robot stands and sends `odom` at 200 Hz, so any change of `~/odom` is a closure's."""
    last = next(each for each in reversed(driven) if each.topic == "odom")
    pose, stamp = read_pose(deserialize_message(last.data, Odometry).pose.pose), last.stamp
    with client_node("taps") as node:
        answers = Tap(node, Odometry, "robust_backend/odom")

        def stand(seconds: float) -> Iterator[tuple[Any, int]]:
            nonlocal stamp
            for _ in range(round(200 * seconds)):
                stamp += SECOND // 200
                data = odometry_message(stamp, ("odom", "base_link"), pose, np.zeros(36))
                bench.player.publish("odom", data)
                time.sleep(1 / 200)
                for data, info in answers.drain():
                    yield deserialize_message(data, Odometry).pose.pose, info["received_timestamp"]

        list(stand(SETTLING_SECONDS))
        delays: list[int] = []
        for closure in closures:
            *_, (before, _) = stand(0.3)
            began = time.time_ns()
            bench.player.publish(closure.topic, closure.data)
            delays += islice((when - began for now, when in stand(3) if now != before), 1)
    report("closure to ~/odom", f"{spread(delays)}; {len(delays)} closures moved it")


def measure_closures(bench: Bench, paths: Tap, closures: list[Timed], rest: float) -> None:
    """With the robot at rest and the throttle open, the next path is the closure's doing."""
    delays: list[int] = []
    for closure in closures:
        time.sleep(rest)
        list(paths.drain())
        began = time.time_ns()
        bench.player.publish(closure.topic, closure.data)
        found = bench.client.wait(lambda: list(paths.drain()), "a path")
        delays.append(found[0][1]["source_timestamp"] - began)
    report("closure to path published", spread(delays))


def memory(folder: Path, options: argparse.Namespace) -> None:
    """Hours of odometry at 20 Hz from a robot that drives at 1 m/s, sent as fast as is taken."""
    rate, poses = 20, round(3600 * options.hours)
    messages = world_messages(exploring_world(poses + 2), rate)
    settings = StreamConfig(dimension=options.dimension, database=str(folder / "map.db"))
    print()
    row("simulated hours", "keyframes", "resident MB")
    with running(folder, settings, options.set) as bench:
        for eighth in range(1, 9):
            for batch in range(0, count := poses * rate // 8, BATCH):
                for message in take(messages, min(BATCH, count - batch)):
                    bench.player.publish(message.topic, message.data)
                bench.client.wait_until_received(bench.player.sent)
            bench.client.trigger("optimize")
            resident = resident_megabytes(bench.process.child.pid)
            keyframes = bench.client.values("input")["keyframes"]
            row(f"{options.hours * eighth / 8:g}", keyframes, resident)


def spread(nanoseconds: Any) -> str:
    median, high, most = np.percentile(nanoseconds, [50, 99, 100]) / 1e6
    return f"median {median:.1f} ms, p99 {high:.1f} ms, most {most:.1f} ms"


def report(name: str, text: str) -> None:
    print(f"  {name:28}{text}", flush=True)


if __name__ == "__main__":
    main()
