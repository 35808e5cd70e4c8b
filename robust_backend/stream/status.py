"""A diagnostic, free of ROS."""

from __future__ import annotations

from typing import NamedTuple

OK, WARN, ERROR = 0, 1, 2


class Status(NamedTuple):
    """The content of a `diagnostic_msgs/DiagnosticStatus`."""

    level: int
    name: str
    message: str
    values: dict[str, str]
