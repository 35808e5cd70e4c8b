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

Look here to change a setting. The solver's defaults are meant to need no tuning, so most users set
only a few keys, which describe their robot:

| If you | Set |
|---|---|
| drive on a flat floor | `dimension: 2` |
| [pick the keyframes yourself](front-ends.md#odometry) | `keyframe_source: odometry_edge` |
| have [GNSS, an IMU or pose priors](references.md) | `use_fix`, `use_imu` or `use_pose_prior` |
| run [several robots](robots.md) | `robots` |
| use [RTAB-Map, slam_toolbox, Kimera or Hydra](front-ends.md#graph-messages) | `graph_type` |
| want to [resume a map, or localise in it](long-runs.md) | `database` and `localize` |

The tables further down list every key, and the [glossary](glossary.md) explains their terms. Only
the solver's keys, except `planar`, can be changed while the node runs.

## Setting a key

A key has the same name everywhere:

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
the node uses, and the sections of other nodes, so the node and the commands can share one file. A
command also takes a plain file of `key: value` lines. A file may hold up to
{MAX_FILE_BYTES:,} bytes.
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
