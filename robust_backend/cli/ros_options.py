"""Options of the commands that publish on ROS topics."""

from __future__ import annotations

import argparse
import math


def add_publishing_options(parser: argparse.ArgumentParser, rate: float) -> None:
    parser.add_argument(
        "--rate",
        type=positive_number,
        default=rate,
        help="times faster than real time (default: %(default)g)",
    )
    parser.add_argument(
        "--no-clock", dest="clock", action="store_false", help="do not publish /clock"
    )
    parser.add_argument("--namespace", default="", help="the back-end's namespace")
    parser.add_argument(
        "--remap",
        action="append",
        default=[],
        metavar="INPUT:=TOPIC",
        help="publish an input under another name; may be repeated",
    )


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above zero, not {text}")
    return float(text)
