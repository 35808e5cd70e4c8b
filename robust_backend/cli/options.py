"""Options that several commands share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any


def settings_of(options: argparse.Namespace) -> dict[str, Any]:
    """The values that --config and --set give. Every command accepts all of the node's keys."""
    from robust_backend.ros.settings import ALL_SETTINGS
    from robust_backend.settings import read_settings

    return read_settings(ALL_SETTINGS, options.config, options.set)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    parser.add_argument(
        "--truth",
        type=Path,
        metavar="FILE",
        help="the true trajectory in TUM format, to report ATE and RPE",
    )
