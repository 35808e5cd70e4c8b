"""Verdicts in words, each with its numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from robust_backend.robust.store.tables import CLOSURE, GRAVITY, Reason

FIELDS = ("reason", "kind", "miss", "chi2", "log_odds", "rank", "other")

SLIPS = (Reason.SLIPPED, Reason.SHARES_SLIP)

_OFF = "off by {miss}, {sigmas} times the expected error"
TEMPLATES = {
    Reason.ODOMETRY: "odometry",
    Reason.STRAINED: f"odometry that the map bends: {_OFF}",
    Reason.VAGUE: "odometry that is good to only about {miss}, so it hardly holds the map",
    Reason.REPAIRED: "odometry with an unusable information matrix, replaced by a learned one",
    Reason.SLIPPED: (
        "this odometry slipped by {miss}: other edges agree against it, so it is weakened"
    ),
    Reason.SHARES_SLIP: (
        "the odometry slipped by {miss} somewhere on this stretch: other edges agree against it, "
        "so it is weakened"
    ),
    Reason.TAKEN: "taken at its word",
    Reason.FITS: f"fits the map: {_OFF} ({{odds}})",
    Reason.WITHIN_GATE: "inside the chi-square gate: off by {miss}, innovation chi-square {chi2}",
    Reason.SUPPORTED: (
        "off by {miss} at first, but the map that believes it and the edges that agree with it is "
        "the likelier one"
    ),
    Reason.JOINED: "joins two segments, and the map is likelier with it",
    Reason.ONLY_LINK: "places a pose that no odometry reaches, so it is used like odometry",
    Reason.CONFIRMED: "a short link that the odometry confirms: off by {miss}",
    Reason.COPY: "says exactly what the odometry and other edges already do, which counts once",
    Reason.EXACT: "matches the map exactly, so it says nothing about the noise",
    Reason.ALIGNED: "the map was aligned with this reference",
    Reason.TRUSTED: "trusted by an operator",
    Reason.NOT_JUDGED: "not judged yet: call update()",
    Reason.UNPLACED: "waiting for support: it links two segments, and too few closures agree yet",
    Reason.UNALIGNED: "waiting until the robot has moved far enough to give a heading",
    Reason.MISFIT: f"{_OFF}; {{against}}: {{advice}}",
    Reason.OUTSIDE_GATE: "outside the chi-square gate: off by {miss}, innovation chi-square {chi2}",
    Reason.REVOKED: f"revoked: {_OFF}; {{against}}: {{advice}}",
    Reason.VETOED: "vetoed by an operator",
    Reason.MUTED: "its error is so far beyond the kernel's scale that it gets no weight",
    Reason.NOT_FINITE: "its measurement or information holds NaN or infinity",
    Reason.TOO_LARGE: "its measurement exceeds 1e9, or its information 1e24",
    Reason.BAD_ROTATION: "its quaternion or direction has no length",
    Reason.ASYMMETRIC: "its information matrix is not symmetric",
    Reason.INDEFINITE: "its information matrix is not positive definite",
    Reason.UNKNOWN_POSE: "it names an unknown pose: add the odometry first",
    Reason.SAME_POSE: "both of its ends are the same pose",
    Reason.REPEAT: "an exact repeat of the edge {other}, which counts once",
    Reason.BROKE_SOLVER: "the solve failed with it, and was rolled back: check its information",
}


def _odds(log_odds: float) -> str:
    side = "for" if log_odds >= 0 else "against"
    power = abs(log_odds) / np.log(10)
    return (
        f"odds {10**power:.3g} to 1 {side}"
        if power < 3
        else f"odds over 1e{min(power, 99):.0f} to 1 {side}"
    )


def word(findings: Any, other: Sequence[int] | None) -> str:
    """One verdict as a sentence. `other` is the pair of ids of the edge that it mentions."""
    distance, degrees = round(findings["miss"][0], 6), round(np.degrees(findings["miss"][1]), 6)
    miss = f"{distance:.3g} m and {degrees:.3g} degrees"
    if findings["kind"] == GRAVITY:
        miss = f"{np.degrees(np.arcsin(min(distance, 1.0))):.3g} degrees of tilt"
    elif findings["kind"] > CLOSURE and not degrees:
        miss = f"{distance:.3g} m"
    template = TEMPLATES[Reason(findings["reason"])]
    if 0 < findings["weight"] < 0.5 and findings["reason"] not in SLIPS:
        if findings["reason"] != Reason.STRAINED:
            template = "kept, although it fits badly"
        template += f": the kernel gives it weight {findings['weight']:.2g}"
    return template.format(
        miss=miss,
        sigmas=f"{np.sqrt(findings['chi2'] / max(findings['rank'], 1)):.3g}",
        chi2=f"{findings['chi2']:.3g}",
        odds=_odds(findings["log_odds"]),
        against=f"{_odds(findings['log_odds'])} its being true"
        if findings["log_odds"] < 0 and findings["chi2"] > 4 * findings["rank"]
        else "the map is likelier without it and the edges that agree with it",
        other="another" if other is None else f"{other[0]} to {other[1]}",
        advice="probably a false match"
        if findings["kind"] == CLOSURE
        else "probably a bad reading",
    )


class Reasons(Sequence[str]):
    """The reasons of a result. A large graph has many, so each is worded when it is read."""

    def __init__(
        self, findings: dict[str, np.ndarray], pairs: np.ndarray, rows: np.ndarray
    ) -> None:
        self.findings, self._pairs, self._rows = findings, pairs, rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = self._rows[index]
        if self.findings["reason"][row] == Reason.ODOMETRY:
            return TEMPLATES[Reason.ODOMETRY]
        findings = {name: column[row].tolist() for name, column in self.findings.items()}
        return word(findings, self._pairs[findings["other"]] if findings["other"] >= 0 else None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 100 else f"<{len(self)} reasons>"
