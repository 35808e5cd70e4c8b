"""The memory of a process, as Linux reports it."""

from __future__ import annotations

import re
from pathlib import Path


def resident_megabytes(pid: int | str = "self", *, peak: bool = False) -> float:
    name, status = "VmHWM" if peak else "VmRSS", Path(f"/proc/{pid}/status").read_text()
    (kilobytes,) = re.findall(rf"{name}:\s*(\d+) kB", status)
    return int(kilobytes) * 1024 / 1e6
