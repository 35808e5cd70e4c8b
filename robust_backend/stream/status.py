"""Diagnostics, free of ROS."""

from __future__ import annotations

from typing import NamedTuple

OK, WARN, ERROR = 0, 1, 2


class Diagnostic(NamedTuple):
    """The content of a `diagnostic_msgs/DiagnosticStatus`."""

    level: int
    name: str
    message: str
    values: dict[str, str]


Problem = tuple[int, str]  # a level and a sentence without its full stop


class Findings(NamedTuple):
    """What one check of the node found. `otherwise` is its message when nothing is wrong."""

    name: str
    problems: list[Problem]
    otherwise: str
    values: dict[str, str]

    def status(self) -> Diagnostic:
        """At the level of the worst problem, naming each once."""
        level = max((level for level, _ in self.problems), default=OK)
        message = ". ".join(dict.fromkeys(text for _, text in self.problems))
        return Diagnostic(level, self.name, message or self.otherwise, self.values)
