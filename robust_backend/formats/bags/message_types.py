"""Message layouts for bags: those embedded in the bag, and ours for bags that embed none."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

ROS1_ENCODING = "ros1msg"
_MSG_ENCODINGS, _IDL_ENCODINGS = ("ros2msg", ROS1_ENCODING), ("ros2idl", "omgidl")
_HEADER = "std_msgs/Header header"
_POSE = "geometry_msgs/Pose"
FRONT_END_FIELDS = {
    "pose_graph_tools_msgs/msg/PoseGraphNode": (
        f"{_HEADER}; int32 robot_id; uint64 key; {_POSE} pose"
    ),
    "pose_graph_tools_msgs/msg/PoseGraphEdge": (
        f"{_HEADER}; uint64 key_from; uint64 key_to; int32 robot_from; int32 robot_to; "
        f"int32 type; {_POSE} pose; float64[36] covariance"
    ),
    "pose_graph_tools_msgs/msg/PoseGraph": (
        f"{_HEADER}; PoseGraphNode[] nodes; PoseGraphEdge[] edges"
    ),
    "rtabmap_msgs/msg/Link": (
        "int32 from_id; int32 to_id; int32 type; geometry_msgs/Transform transform; "
        "float64[36] information"
    ),
    "rtabmap_msgs/msg/MapGraph": (
        f"{_HEADER}; geometry_msgs/Transform map_to_odom; int32[] poses_id; {_POSE}[] poses; "
        "Link[] links"
    ),
    "slam_toolbox/msg/GraphNode": f"int32 node_id; {_POSE} pose",
    "slam_toolbox/msg/GraphEdge": (
        f"int32 source_id; int32 target_id; {_POSE} relative_pose; float64[9] covariance"
    ),
    "slam_toolbox/msg/PoseGraph": f"{_HEADER}; GraphNode[] nodes; GraphEdge[] edges",
    "slam_toolbox/msg/NewNodeEvent": (
        f"int32 new_node_id; builtin_interfaces/Time stamp; {_POSE} pose; GraphEdge edge"
    ),
}
_FORMER_NAMES = {
    "pose_graph_tools/msg/PoseGraph": "pose_graph_tools_msgs/msg/PoseGraph",
    "rtabmap_ros/msg/MapGraph": "rtabmap_msgs/msg/MapGraph",
}
_IDL_SEPARATOR = 80 * "=" + "\nIDL: "


class Connection(NamedTuple):
    """A topic in one file of a bag. `encoding` names the language of its type's `definition`."""

    topic: str
    msgtype: str
    msgcount: int
    encoding: str = ""
    definition: str = ""


def type_name(connection: Connection) -> str:
    """The type, under today's name of its package."""
    return _FORMER_NAMES.get(connection.msgtype, connection.msgtype)


@cache
def known_types() -> Typestore:
    """ROS 2's standard messages, and the front-ends' graphs."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in FRONT_END_FIELDS.items():
        store.register(get_types_from_msg(fields.replace("; ", "\n"), name))
    return store


def types_of(connection: Connection) -> Typestore:
    """The layouts with which to read one connection. Other topics' definitions do not matter."""
    if connection.encoding in _MSG_ENCODINGS + _IDL_ENCODINGS and connection.definition.strip():
        return _embedded(connection.msgtype, connection.encoding, connection.definition)
    return known_types()


@cache
def _embedded(name: str, encoding: str, text: str) -> Typestore:
    types: dict[str, Any] = {}
    if encoding in _MSG_ENCODINGS:
        types = get_types_from_msg(text, name)
    else:
        for section in text.split(_IDL_SEPARATOR)[1:] or [f"\n{text}"]:
            types |= get_types_from_idl(section.partition("\n")[2])
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store
