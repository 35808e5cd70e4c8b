"""The node as a child process. This module needs no ROS."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from robust_backend.errors import BackendError
from robust_backend.ros import IRON, is_at_least

_GRACE_SECONDS = 60.0


def keep_ros_local() -> None:
    """Keep the ROS traffic of this process and its children on this machine, and to itself."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if not is_at_least(IRON):  # Humble does not know the variable above
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    os.environ.setdefault("ROS_DOMAIN_ID", str(1 + os.getpid() % 100))


class NodeProcess:
    """Starts `backend_node` with its output in a file. As a context manager it also stops it."""

    def __init__(
        self, arguments: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        command = [sys.executable, "-m", "robust_backend.ros.main", *arguments]
        with log.open("wb") as output:
            self.child = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

    def __enter__(self) -> NodeProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        """Raise if the node has ended."""
        if (status := self.child.poll()) is not None:
            last_line = self.output().strip().rpartition("\n")[2]
            raise BackendError(f"the node ended with status {status}: {last_line}")

    def stop(self) -> int:
        """Interrupt the node as Ctrl-C does, and return its exit status."""
        self.child.send_signal(signal.SIGINT)
        try:
            return self.child.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.child.kill()
            return self.child.wait()
