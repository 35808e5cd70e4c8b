"""Writing serialised messages as a ROS 2 bag."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer

from robust_backend.errors import InputError
from robust_backend.formats.bags.message_types import known_types
from robust_backend.formats.text import scratch_folder
from robust_backend.stream.topics import Timed

_SINGLE_FILES = {".mcap": StoragePlugin.MCAP, ".db3": StoragePlugin.SQLITE3}
_NO_LIMIT = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _NO_LIMIT,
    _NO_LIMIT,
    interfaces.QosLiveliness.AUTOMATIC,
    _NO_LIMIT,
    False,
)


def check_new_bag(path: Path) -> None:
    """A recording is never overwritten."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path}: exists already; remove it or choose another name for the bag")
    if path.suffix == ".bag":
        raise InputError(f"{path}: only ROS 2 bags are written; name a folder or an .mcap file")


@contextmanager
def writing_bag(path: Path, latched: Collection[str] = ()) -> Iterator[Callable[[Timed], None]]:
    """Yield a function that writes a message. The bag appears only once it is complete.

    A path that ends in `.mcap` or `.db3` becomes that one file, and any other a folder.
    A folder holds sqlite3, the only storage that every ROS 2 distribution installs.
    """
    check_new_bag(path)
    path = path.resolve()
    connections: dict[str, interfaces.Connection] = {}

    def write(message: Timed) -> None:
        if message.topic not in connections:
            connections[message.topic] = writer.add_connection(
                "/" + message.topic.lstrip("/"),
                message.type,
                typestore=known_types(),
                offered_qos_profiles=[_LATCHED] if message.topic in latched else [],
            )
        writer.write(connections[message.topic], message.stamp, message.data)

    with scratch_folder(path.parent) as scratch:
        folder = scratch / path.name
        storage = _SINGLE_FILES.get(path.suffix, StoragePlugin.SQLITE3)
        with Writer(folder, version=8, storage_plugin=storage) as writer:
            yield write
        single = path.suffix in _SINGLE_FILES and not path.is_dir()
        (next(folder.glob(f"*{path.suffix}")) if single else folder).replace(path)
