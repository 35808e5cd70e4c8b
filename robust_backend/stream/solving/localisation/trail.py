"""All that happened while robots were localised, as a result. Only a replay keeps that."""

from __future__ import annotations

import numpy as np

from robust_backend import embedding
from robust_backend.geometry import arrays, between, compose
from robust_backend.geometry.conventions import from_upper_triangle
from robust_backend.geometry.poses import Pose
from robust_backend.graph import Graph, Kind
from robust_backend.result import STATUS_NAMES, Doubt, Noise, Result
from robust_backend.stream.log import records
from robust_backend.stream.solving.localisation.tracker import Verdict
from robust_backend.stream.solving.mapper import Anchor

_LOST = (
    "The robot ended lost, at pose {0}: three matches that agree would place it, or initialpose."
)


class Trail:
    """Each keyframe has the last pose that it had as the newest. A match is a prior on it."""

    def __init__(self) -> None:
        self.anchors: dict[int, Anchor] = {}
        self._edges: list[tuple] = []

    def set_pose(self, anchor: Anchor) -> None:
        self.anchors[anchor.keyframe.id] = anchor

    def add_odometry(self, edge: records.Odometry) -> None:
        stated = edge.measurement, from_upper_triangle(edge.information)
        self._edges.append((edge[:2], Kind.ODOMETRY, *stated, "accepted", 0.0, "odometry"))

    def add_match(
        self, pose_id: int, pose: Pose, information: np.ndarray, verdict: Verdict
    ) -> None:
        self._edges.append(((pose_id, pose_id), Kind.PRIOR, pose, information, *verdict))

    def _placed_backwards(self) -> list[Anchor]:
        """By ascending id. Keyframes from before the robot was placed follow the first that was."""
        anchors, following = dict(self.anchors), dict[int, Anchor]()
        for pose_id, anchor in reversed(self.anchors.items()):
            keyframe, later = anchor.keyframe, following.get(anchor.keyframe.robot)
            if later and later.placed and not (anchor.placed or later.keyframe.starts):
                pose = compose(later.pose, between(later.keyframe.pose, keyframe.pose))
                anchors[pose_id] = anchor._replace(pose=pose, placed=True)
            following[keyframe.robot] = anchors[pose_id]
        return [anchors[pose_id] for pose_id in sorted(anchors)]

    def result(self, dimension: int) -> tuple[Result, Graph, list[records.Keyframe]]:
        keyframes, poses, _, placed = zip(*self._placed_backwards())
        edges = [edge for edge in self._edges if all(end in self.anchors for end in edge[0])]
        pairs, kinds, measurements, information, statuses, chi2, reasons = (
            [edge[column] for edge in edges] for column in range(7)
        )

        def in_dimension(values: object) -> np.ndarray:
            spatial = np.array(values, float).reshape(-1, 7)
            return arrays.to_2d(spatial) if dimension == 2 else spatial

        ids, matrices = (
            np.array([each.id for each in keyframes], np.uint64),
            np.reshape(information, (-1, 6, 6)),
        )
        graph = Graph(
            dimension,
            np.array(pairs, np.uint64).reshape(-1, 2),
            in_dimension(measurements),
            embedding.flatten_information(matrices) if dimension == 2 else matrices,
            np.array(kinds, np.uint8),
            ids,
            in_dimension(poses),
        )
        codes = np.array([STATUS_NAMES.index(status) for status in statuses], np.uint8)
        last = {each.keyframe.robot: each for each in self.anchors.values()}.values()
        result = Result(
            dimension=dimension,
            ids=ids,
            poses=graph.vertex_poses,
            dead_reckoning=in_dimension([each.pose for each in keyframes]),
            segments=np.cumsum([each.starts for each in keyframes]) - 1,
            placed=np.array(placed),
            pairs=graph.pairs,
            kinds=graph.kinds,
            status_codes=codes,
            weights=(codes == 0).astype(float),
            chi2=np.array(chi2, float),
            reasons=reasons,
            noise=Noise(),
            converged=True,
            doubt_details=tuple(
                Doubt(_LOST, (each.keyframe.id,), None, np.inf, np.pi, (each.keyframe.robot,))
                for each in last
                if not each.placed
            ),
        )
        return result, graph, list(keyframes)
