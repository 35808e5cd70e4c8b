"""The wording of diagnostics and edge events."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from robust_backend.graph import Kind
from robust_backend.result import STATUS_NAMES, Doubt, Event, Health
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.names import format_name, name_of
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.status import ERROR, OK, WARN, Diagnostic

_LONG_BACKLOG = 1000
_NOTABLE_FACTOR = 3.0


def describe_event(event: Event, robots: tuple[str, ...]) -> Diagnostic:
    """A verdict that was made or changed."""
    parent, child = (format_name(name_of(end, robots), robots) for end in _ends(event))
    kind = event.kind.name.lower()
    change = "" if event.previous in (None, event.status) else f" (was {event.previous})"
    values = {
        "from": parent,
        "to": child,
        "kind": kind,
        "status": event.status,
        "previous": event.previous or "",
        "weight": f"{event.weight:.4g}",
        "chi2": f"{event.chi2:.4g}",
        "reason": event.reason,
    }
    name = f"{kind} {parent}" if parent == child else f"{kind} {parent} -> {child}"
    level = OK if event.status in ("accepted", "pending") else WARN
    return Diagnostic(level, name, f"{event.status}{change}: {event.reason}", values)


def _ends(event: Event) -> tuple[int, int]:
    return int(event.from_id), int(event.to_id)


def _describe_doubt(doubt: Doubt, robots: tuple[str, ...]) -> str:
    """Poses have the names that `trusted_closure` and `vetoed_closure` take."""
    return doubt.sentence(lambda pose_id: format_name(name_of(pose_id, robots), robots))


def describe_solution(solution: Solution) -> str:
    """The answer of `~/optimize`."""
    result, robots = solution.result, solution.settings.robots
    assert result is not None
    codes = result.status_codes[result.kinds == Kind.CLOSURE]
    counts = np.bincount(codes, minlength=len(STATUS_NAMES))
    verdicts = ", ".join(f"{count} {name}" for count, name in zip(counts, STATUS_NAMES))
    outcome = "Converged" if result.converged else "Did not converge"
    sentences = [
        f"{outcome} on {len(result.ids)} keyframes. Closures: {verdicts}.",
        "The map is sound." if result.sound else "The map may be wrong.",
        *(_describe_doubt(doubt, robots) for doubt in result.doubt_details),
        *solution.mistakes,
    ]
    return " ".join(sentences)


def input_status(ledger: Ledger, received: Mapping[str, int], waiting: int) -> Diagnostic:
    """What came, and what was dropped or repaired."""
    values = {f"received on {topic}": count for topic, count in received.items()}
    values |= {"keyframes": len(ledger.keyframes), "closures waiting for poses": waiting}
    values |= dict(ledger.tally.counts)
    trouble = ledger.tally.trouble()
    calm = f"{len(ledger.keyframes)} keyframes" if received else "waiting for the first input"
    return Diagnostic(WARN if trouble else OK, "input", trouble or calm, _texts(values))


def solver_status(
    health: Health | None, backlog: int, faults: int, recent: Sequence[float], failing: bool
) -> Diagnostic:
    """Verdicts, speed and failures."""
    values: dict[str, object] = {"backlog": backlog, "failures": faults}
    level, message = OK, "starting: the first start compiles the solver" if backlog else "idle"
    if health is not None:
        counts = ("poses", "edges", "accepted", "pending", "rejected", "invalid", "slipped")
        values |= {name: getattr(health, name) for name in counts}
        values["failures"] = faults + health.failures
        message = ", ".join(f"{getattr(health, name)} {name}" for name in counts[2:5])
        if backlog > _LONG_BACKLOG:
            level, message = WARN, f"{backlog} steps behind the input; poses use the last solution"
    if recent:
        values["longest recent update (ms)"] = f"{1e3 * max(recent):.3g}"
    if failing:
        level, message = ERROR, "a solve failed; the last good map stands"
    return Diagnostic(level, "solver", message, _texts(values))


def noise_status(health: Health | None) -> Diagnostic:
    """How far the stated sigmas are off. That is corrected for, so it is no warning."""
    if health is None or not health.noise.samples:
        return Diagnostic(OK, "noise", "as stated: no closures to learn from yet", {})
    noise = health.noise
    factors = {"odometry": noise.odometry, "closure": noise.closures}
    notable = [
        f"{name} errors are {factor:.3g} times their stated sigmas"
        for name, factor in factors.items()
        if not 1 / _NOTABLE_FACTOR < factor < _NOTABLE_FACTOR
    ]
    values = {f"{name} sigma factor": f"{factor:.4g}" for name, factor in factors.items()}
    message = " and ".join(notable) + "; allowed for" if notable else "close to what is stated"
    return Diagnostic(OK, "noise", message, _texts({**values, "closures used": noise.samples}))


def map_status(
    ledger: Ledger, health: Health | None, adrift: Sequence[str], doubts: Sequence[Doubt]
) -> Diagnostic:
    """Doubts, segments that nothing places yet, and the datum. `adrift` names their robots."""
    segments, unplaced = (health.segments, health.unplaced) if health else (0, 0)
    values: dict[str, object] = {"segments": segments, "unplaced segments": unplaced}
    if ledger.datum is not None:
        values |= {f"datum {name}": value for name, value in ledger.datum._asdict().items()}
    sentences = [_describe_doubt(doubt, ledger.settings.robots) for doubt in doubts]
    values["sound"] = str(not (doubts or unplaced)).lower()
    values |= {f"doubt {number}": each for number, each in enumerate(sentences, 1)}
    if doubts and not unplaced:
        return Diagnostic(WARN, "map", f"may be wrong: {sentences[0]}", _texts(values))
    if not unplaced:
        return Diagnostic(OK, "map", "sound, and every segment is placed", _texts(values))
    values["unplaced robots"] = ", ".join(adrift)
    message = f"{unplaced} of {segments} segments unplaced until closures or references agree"
    return Diagnostic(WARN, "map", message, _texts(values))


def localisation_status(robots: Sequence[str], troubles: Mapping[int, str | None]) -> Diagnostic:
    """In place of the map's status, while localising. `troubles` has each robot that has moved."""
    states = {
        name: troubles.get(robot, "lost: waiting for odometry") or "localized"
        for robot, name in enumerate(robots)
    }
    lost = [f"{name} {state}" for name, state in states.items() if state != "localized"]
    return Diagnostic(WARN if lost else OK, "map", "; ".join(lost) or "localized", states)


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items()}
