"""A ROS 2 bag's folder: the files that its metadata lists, and their compression."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

import yaml
import zstandard

from robust_backend.formats.bags.files import Part, Raw

METADATA = "metadata.yaml"


def open_folder(folder: Path, stack: ExitStack, open_file: Callable[[Path], Part]) -> Part:
    """The files one after another, as they were recorded."""
    metadata = yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"]
    files = [folder / Path(name).name for name in metadata["relative_file_paths"]]
    compression = str(metadata.get("compression_mode")).lower()
    if compression == "file":
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = [_unpacked(file, scratch / file.stem) for file in files]
    parts = [open_file(file) for file in files]

    def messages(topics: Collection[str]) -> Iterator[Raw]:
        unpacker = zstandard.ZstdDecompressor()
        for part in parts:
            if any(each.topic in topics for each in part.connections):
                for connection, stamp, data in part.messages(topics):
                    if compression == "message":
                        data = unpacker.decompressobj().decompress(data)
                    yield connection, stamp, data

    return Part(folder, [each for part in parts for each in part.connections], messages)


def _unpacked(file: Path, target: Path) -> Path:
    with file.open("rb") as packed, target.open("wb") as plain:
        zstandard.ZstdDecompressor().copy_stream(packed, plain)
    return target
