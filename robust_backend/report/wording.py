"""A result's summary in plain words, for the terminal and the page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from robust_backend.formats.results import LOW_WEIGHT
from robust_backend.result import STATUS_NAMES

Summary = Mapping[str, Any]

_ABOUT_RIGHT = 1.5  # stated sigmas within this factor of the real ones need no change
_FEW_SAMPLES = 10
_HEADINGS = {"closure": "Closures", "prior": "Priors", "gnss": "GNSS fixes", "gravity": "Gravity"}


def soundness_lines(summary: Summary) -> list[str]:
    """The verdict on the whole map, then each doubt and each mistake of the front-end."""
    doubts = summary["doubts"]
    verdict = "The map is sound: no reason was found to doubt it."
    if doubts:
        verdict = "The map may be wrong."
    elif not any(summary["verdicts"][kind]["accepted"] for kind in _HEADINGS):
        verdict = "The map is the odometry alone: no closure or reference checks or corrects it."
    elif summary.get("mistakes"):
        verdict = "No doubt was found in the map, but it rests on data with a mistake."
    mistakes = (f"To mend: {mistake}" for mistake in summary.get("mistakes", ()))
    return [verdict, *(f"Doubt: {doubt}" for doubt in doubts), *mistakes]


def summary_lines(summary: Summary) -> list[str]:
    """A few lines that say how the solve went."""
    took = f", solved in {duration(summary['seconds'])}" if "seconds" in summary else ""
    size = f"{_count(summary['poses'], 'pose')} in {summary['dimension']}D"
    lines = [f"{size} and {_count(summary['edges'], 'edge')}{took}."]
    if summary["chi2"] is not None:
        lines[0] += f" Chi-square of the accepted edges: {round(summary['chi2'], 9):,.6g}."
    lines += _verdict_lines(summary["verdicts"])
    lines += _map_lines(summary)
    lines += _noise_lines(summary)
    if "accuracy" in summary:
        lines.append(accuracy_sentence(summary["accuracy"]))
    return lines


def _verdict_lines(verdicts: Summary) -> list[str]:
    lines = []
    for kind, heading in _HEADINGS.items():
        counts = verdicts[kind]
        if kind == "closure" or any(counts.values()):
            parts = [f"{counts[status]:,} {status}" for status in STATUS_NAMES]
            if counts["weakened"]:
                parts[0] += f" ({counts['weakened']:,} with a weight under {LOW_WEIGHT})"
            lines.append(f"{heading}: {', '.join(parts)}.")
    faults = [
        f"{n:,} {what}" for what, n in verdicts["odometry"].items() if n and what != "accepted"
    ]
    if faults:
        lines.append(f"Odometry edges: {', '.join(faults)}.")
    return lines


def _noise_lines(summary: Summary) -> list[str]:
    noise = summary["noise"]
    sources = {"odometry": "odometry", "closures": "closure"}
    if not noise["samples"]:
        sources = {} if noise["odometry"] == 1 else {"odometry": "odometry"}
    parts = []
    for source, kind in sources.items():
        if kind in summary.get("unstated", ()):
            parts.append(f"none stated for {source}")
        elif kind == "odometry" and _modelled(summary):
            parts.append(f"{_round(noise[source])} for odometry (over the motion model)")
        else:
            parts.append(f"{_round(noise[source])} for {source}")
    return [f"Real noise over stated: {', '.join(parts)}."] if parts else []


def _modelled(summary: Summary) -> bool:
    return bool(summary.get("odometry_noise") == "motion_model")


def _map_lines(summary: Summary) -> list[str]:
    lines = []
    if summary["segments"] > 1 or summary["unplaced_poses"]:
        robots = f" of {len(summary['robots'])} robots" if len(summary["robots"]) > 1 else ""
        state = "all joined into one map"
        if summary["unplaced_poses"]:
            poses = _count(summary["unplaced_poses"], "pose")
            state = f"{summary['unplaced_segments']:,} unplaced ({poses} not tied to the map)"
        lines.append(f"{_count(summary['segments'], 'segment')}{robots}: {state}.")
    if not summary["converged"]:
        lines.append("The solver did not converge: these poses are its last good estimate.")
    return lines


def accuracy_sentence(figures: Summary) -> str:
    return (
        f"Against the truth, over {_count(figures['poses'], 'pose')}: "
        f"ATE {figures['ate_rms']:.3f} m (odometry alone {figures['odometry_ate_rms']:.3f} m), "
        f"RPE {figures['rpe_rms']:.3f} m and {figures['rpe_degrees_rms']:.3f} degrees."
    )


def noise_advice(summary: Summary) -> list[str]:
    """What was learned about the front-end, and what to change in it."""
    noise = summary["noise"]
    if noise["samples"]:
        advice = _advice_on_sources(summary)
        caution = ", so take it as a hint" if noise["samples"] < _FEW_SAMPLES else ""
        advice.append(f"This was learned from {_count(noise['samples'], 'closure')}{caution}.")
    elif noise["odometry"] != 1:
        advice = [
            f"The odometry's sigmas were multiplied by {_round(noise['odometry'])} to fit the "
            "absolute references. Learning more than that needs accepted closures."
        ]
    else:
        advice = [
            "The noise was not learned, so the stated covariances were taken at their word. "
            "Learning needs accepted closures, a gate and learn_noise."
        ]
    return advice + _advice_on_verdicts(summary["verdicts"])


def _advice_on_sources(summary: Summary) -> list[str]:
    noise, advice = summary["noise"], {}
    for source, kind in (("odometry", "odometry"), ("closures", "closure")):
        if kind in summary.get("unstated", ()):
            advice[source] = (
                f"No noise was stated for most of the {source}, so it was learned from how the "
                "edges agree. Sending covariances would tell the good edges from the poor ones."
            )
    if _modelled(summary):
        advice["odometry"] = (
            f"The errors of the odometry are {_round(noise['odometry'])} times those of the motion "
            "model. This result allows for that. To start from the right figure, multiply the "
            "parameters translation_noise, rotation_noise and turn_noise by it."
        )
    if _round(noise["odometry"]) == _round(noise["closures"]):
        if not advice:
            return [_advice_on_factor("odometry and closures", noise["odometry"])]
        if _modelled(summary):  # a guess shares the factor, and may be all that is wrong
            advice.setdefault(
                "closures",
                "The closures were given the same factor, because these data do not tell their "
                "noise from the odometry's. It is no reason to change their covariances.",
            )
    sources = ("odometry", "closures")
    return [advice.get(source) or _advice_on_factor(source, noise[source]) for source in sources]


def _advice_on_factor(source: str, factor: float) -> str:
    if 1 / _ABOUT_RIGHT < factor < _ABOUT_RIGHT:
        return (
            f"The stated noise of {source} is about right: real errors are {_round(factor)} times "
            "the stated sigmas. Change nothing."
        )
    times = max(factor, 1 / factor)
    how, size = ("optimistic", "larger") if factor > 1 else ("pessimistic", "smaller")
    covariances, information = ("multiply", "divide") if factor > 1 else ("divide", "multiply")
    return (
        f"The stated noise of {source} is too {how}: real errors are {_round(times)} times {size} "
        f"than the stated sigmas. This result allows for that. In the front-end, {covariances} "
        f"those covariances by {_round(times**2)} (or {information} the information by it)."
    )


def _advice_on_verdicts(verdicts: Summary) -> list[str]:
    closures, advice = verdicts["closure"], []
    judged = closures["accepted"] + closures["pending"] + closures["rejected"]
    if closures["rejected"] > judged / 4:
        advice.append(
            f"{closures['rejected'] / judged:.0%} of the closures were rejected. If they join "
            "different places, tighten the place recogniser's threshold or its geometric check."
        )
    if closures["pending"]:
        advice.append(
            f"Closures still waiting for support: {closures['pending']:,}. More closures near "
            "them, or another pass through those places, would settle them."
        )
    if slipped := verdicts["odometry"]["weakened"] + verdicts["odometry"]["rejected"]:
        advice.append(
            f"Odometry edges that the closures overruled: {slipped:,}. Look there for wheel slip, "
            "lost tracking or dropped messages."
        )
    if invalid := sum(counts["invalid"] for counts in verdicts.values()):
        advice.append(
            f"Edges that could not be used: {invalid:,}. The table gives each one's cause."
        )
    return advice


def timing_sentence(summary: Summary) -> str:
    timing = summary.get("update_seconds")
    if timing is None:
        return "No update times were recorded. To see them for graph files, solve with --online."
    median, p99, longest = (duration(timing[key]) for key in ("median", "p99", "longest"))
    return f"{_count(timing['count'], 'update')}: median {median}, p99 {p99}, longest {longest}."


def duration(seconds: float) -> str:
    return f"{_round(seconds)} s" if seconds >= 1 else f"{_round(1000 * seconds)} ms"


def _round(number: float) -> str:
    """Two significant digits."""
    return f"{float(f'{number:.2g}'):,.10g}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
