"""Write docs/parameters.md from the settings classes: `make parameters`."""

from __future__ import annotations

import json
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from robust_backend.ros.settings import ALL_SETTINGS
from robust_backend.settings import MAX_FILE_BYTES, field_types

PAGE = Path(__file__).parents[1] / "docs" / "parameters.md"
HEADINGS = {
    "Config": "Solver: Python, every command and the node",
    "StreamConfig": "Inputs: the node and `replay`",
    "NodeConfig": "The node alone",
}
TYPES = {
    bool: "true, false",
    int: "whole number",
    float: "number",
    str: "text",
    tuple[str, ...]: "list of text",
    tuple[float, ...]: "list of numbers",
}
INTRODUCTION = f"""\
<!-- Generated from the settings classes by `make parameters`. -->

# Parameters

The defaults are meant to need no tuning. A key has one name everywhere:

| Where | Example |
|---|---|
| Python (solver keys) | `Config(kernel="huber")` |
| Command line | `robust-backend solve graph.g2o --out result --set kernel=huber` |
| A file, for a command | `robust-backend replay bag --out result --config params.yaml` |
| A file, for the node | `ros2 launch robust_backend backend.launch.py params_file:=params.yaml` |
| The node | `ros2 run robust_backend backend_node --ros-args -p kernel:=huber` |

```yaml
robust_backend:
  ros__parameters:
    kernel: huber
    robots: [rover1, rover2]
```

`--set` overrides the file, and takes a list as `robots=rover1,rover2`. A misspelt key or a bad
value stops a command with the file, the line and the cause. A command ignores the keys that only
the node uses, and other nodes' sections, so one file serves both. It also takes a plain file of
`key: value` lines. A file may hold {MAX_FILE_BYTES:,} bytes.
"""


def render() -> str:
    lines = [INTRODUCTION]
    for cls in ALL_SETTINGS:
        lines += [f"## {HEADINGS[cls.__name__]}\n", "| Key | Default | Values | Meaning |"]
        lines.append("|---|---|---|---|")
        lines += [_row(field, field_types(cls)[field.name]) for field in fields(cls)]
        lines.append("")
    return "\n".join(lines)


def _row(field: Field[Any], kind: Any) -> str:
    default = field.default if kind is str and field.default else json.dumps(field.default)
    meaning = field.metadata["description"].replace("|", "\\|")
    return f"| `{field.name}` | `{default}` | {_values(field, kind)} | {meaning} |"


def _values(field: Field[Any], kind: Any) -> str:
    if choices := field.metadata["choices"]:
        return ", ".join(f"`{choice}`" if choice != "" else '`""`' for choice in choices)
    limits = {"from": field.metadata["minimum"], "up to": field.metadata["maximum"]}
    words = (f"{word} {limit:,.10g}" for word, limit in limits.items() if limit is not None)
    return " ".join([TYPES[kind], *words])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
