"""report.html: one page that needs no other file and no network."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable
from importlib.resources import files
from string import Template

from plotly.offline import get_plotlyjs

from robust_backend.formats.text import PathLike, replacing
from robust_backend.report import wording
from robust_backend.report.accuracy import Accuracy
from robust_backend.report.charts import charts
from robust_backend.report.page_data import page_data
from robust_backend.report.scene import Scene
from robust_backend.result import Result

# They become one script, in this order.
_SCRIPTS = ("graph.js", "view.js", "map.js", "gestures.js", "search.js", "table.js", "page.js")


def write_page(
    path: PathLike,
    title: str,
    summary: wording.Summary,
    result: Result,
    scene: Scene,
    accuracy: Accuracy | None = None,
) -> None:
    """`summary` is what `write_results` returned."""
    data = {**page_data(result, scene), "charts": charts(result, accuracy)}
    verdict, *findings = wording.soundness_lines(summary)
    page = Template(_resource("page.html")).substitute(
        title=html.escape(title),
        soundness="sound" if summary["sound"] else "doubted",
        verdict=html.escape(verdict),
        findings=_items(findings),
        summary=_items(wording.summary_lines(summary)),
        notes=_items(summary["notes"]),
        noise=_items(wording.noise_advice(summary)),
        timing=html.escape(wording.timing_sentence(summary)),
        accuracy_hidden="hidden" if accuracy is None else "",
        # With no `<` left, no text in the data can end the script element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        style=_resource("page.css"),
        script="\n".join(map(_resource, _SCRIPTS)),
        plotly=get_plotlyjs(),
    )
    with replacing(path) as stream:
        stream.write(page)


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _items(sentences: Iterable[str]) -> str:
    return "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences)
