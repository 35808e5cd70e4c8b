"""The entry point: parse the command line, run one command, turn errors into one line."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from robust_backend.errors import BackendError

PROGRAM = "robust-backend"
COMMANDS = ("solve", "replay", "simulate", "play", "demo", "warmup")
BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    options = build_parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except BackendError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:  # rosdep cannot install every dependency
        return _fail(f"this needs the Python package {error.name}; see docs/install.md")
    except MemoryError:
        return _fail("out of memory")
    except KeyboardInterrupt:
        return INTERRUPTED


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="A pose-graph back-end that rejects false loop closures and says why.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        importlib.import_module(f"{__package__}.{command}").register(subparsers)
    return parser


def _fail(message: str) -> int:
    print(f"{PROGRAM}: error: {' '.join(message.splitlines())}", file=sys.stderr)
    return BAD_INPUT


if __name__ == "__main__":
    raise SystemExit(main())
