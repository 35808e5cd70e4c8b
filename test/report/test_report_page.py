"""report.html in a real headless browser: its table, search, legend and text."""

import re
from dataclasses import replace

import numpy as np
import pytest
from page_kit import DESKTOP, PHONE, Page

from robust_backend import Doubt
from robust_backend.report import page_data

MARKUP = "</script></title><img src=x onerror=\"document.title='run'\"><b>$data</b><!--"


def test_the_page_shows_the_map_and_the_charts_and_loads_nothing(open_page, circle):
    page, poses = open_page(*circle, charts=True), circle[1].poses[:, :3]
    assert page.value("performance.getEntriesByType('resource').length") == 0
    assert "chi-square, 6 degrees of freedom" in page.one("#residuals").text
    assert page.value("element('updates').data[0].y.at(-1)") == 2
    assert "multiply those covariances by 16" in page.one("#noise").text
    assert not page.one("#robots").is_displayed() and len(page.all("#scope option")) == 2
    for layer, point in {
        "rejected-closure": poses[[2, 12]].mean(0),
        "pending-closure": poses[[10, 25]].mean(0),
        "odometry": 1.1 * poses[20],
        "optimised": poses[20],
    }.items():
        assert not page.is_blank(point)
        page.one(f"#layers input[value={layer}]").click()
        assert page.is_blank(point)


def test_the_keyboard_reaches_every_control_and_keeps_its_place(open_page, fleet):
    page = open_page(*fleet)
    controls = [each for each in page.all("input, select, button, canvas") if each.is_displayed()]
    rows = page.all("tbody tr")
    for stop in [*controls, rows[0]]:
        page.press("TAB")
        assert page.focused() == stop

    page.press("DOWN", "ENTER")
    assert page.selected() == "closure a/20 to b/30: rejected"
    assert page.focused() == rows[1] and rows[1].get_attribute("aria-selected") == "true"
    page.press("DOWN", "SPACE")
    assert page.selected() == "gnss a/40: rejected" and page.focused() == rows[2]
    page.press("ESCAPE")
    assert page.selected() is None and page.focused() == rows[2]
    page.press("TAB", shift=True)
    assert page.focused() == controls[-1]
    page.press("TAB")
    assert page.focused() == rows[2]
    page.press("ENTER", "TAB")
    assert page.focused() not in rows

    page.one("#deselect").send_keys(" ")
    assert page.selected() is None and page.focused() == page.one("#map")


def test_the_keyboard_turns_pages(open_page, fleet):
    page = open_page(*fleet)
    page.choose("#scope", "All edges")
    page.one("#next").send_keys(" ", " ")
    assert page.one("#shown").text == "101 to 184 of 184." and page.focused() == page.one("#next")
    page.one("tbody tr").click()
    page.press("UP")
    assert page.one("#shown").text == "1 to 100 of 184."
    assert page.focused() == page.one("tbody tr:last-child") and page.in_view(page.focused())
    page.press("END", "ENTER")
    assert page.selected() == "gnss a/45: accepted"
    page.press("PAGE_UP", "PAGE_UP")
    assert page.in_view(page.focused())


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_reason_is_in_view_with_long_ids(open_page, circle, size):
    graph, result = circle
    shift = np.uint64(100 << 56)  # one robot that is no letter, so its poses have no short names
    reasons = ["off by 12 m, which is 40 times the expected error: probably a false match"] * 45
    long = replace(result, ids=result.ids + shift, pairs=result.pairs + shift, reasons=reasons)
    page = open_page(graph, long, size, charts=True)
    assert page.column(1)[0] == str(long.ids[9]) and len(page.column(1)[0]) == 20
    assert page.value("document.documentElement.scrollWidth") <= size[0]
    page.value("element('edge-list').scrollIntoView()")
    assert all(map(page.in_view, page.all("tbody tr:first-child td")))
    page.one("tbody tr").click()
    assert reasons[0] in page.one("#selection").text
    page.wait(lambda: page.in_view(page.one("#selection")))
    assert page.in_view(page.one("#map-frame"))


def test_a_search_finds_every_edge_of_a_pose(open_page, fleet):
    page = open_page(*fleet)
    doubtful = page.pairs()
    for name in ("b/5", "b5", "B/5", str(fleet[1].ids[65])):
        page.search(name)
        assert page.pairs() == ["b/4 b/5", "b/5 b/6", "a/5 b/5"]
    page.press("ENTER")
    assert page.texts("#pose-labels span") == ["b/5"] and not page.on_map([[30, 10]])
    for words, pairs in {
        "5 closure": ["a/5 b/5"],
        "c pending": ["b/40 c/40"],
        "weakened": ["a/50 a/51"],
        "Repeats": ["a/1 a/3"],
    }.items():
        page.search(words)
        assert page.pairs() == pairs
    assert page.column(7) == ["repeats a/1 to a/3"]
    for words, remark in {"b/60": "There is no pose b/60.", "kidnap": "No edge matches."}.items():
        page.search(words)
        assert page.one("#shown").text == remark
    page.search("")
    assert page.pairs() == doubtful


def test_the_table_sorts_and_has_the_scale_of_the_histogram(open_page, circle):
    page, poses = open_page(*circle, charts=True), circle[1].poses[:, :3]
    assert page.column(4) == ["rejected", "rejected", "pending", "accepted", "invalid"]
    bars = page.value("element('residuals').data.find((trace) => trace.name == 'rejected')")
    filled = np.array(bars["x"])[np.array(bars["y"]) > 0]
    np.testing.assert_allclose(np.log10(np.array(page.column(6)[1::-1], float)), filled, atol=0.1)
    page.one("th:nth-child(6)").click()
    assert page.column(6) == ["", "3.75", "4.38", "50", "562"]  # the stated ones over 4 squared
    for order in ([1, 2, 5, 9, 10], [10, 9, 5, 2, 1]):
        page.one("th:nth-child(1)").click()
        assert page.column(1) == [f"a/{number}" for number in order]

    page.all("tbody tr")[3].click()
    assert page.on_map(poses[[2, 12]]) and not page.on_map(poses)
    page.all("tbody tr")[2].click()
    assert page.selected() == "closure a/5 to a/777: invalid"


def test_the_legend_counts_as_the_header_does(open_page, fleet):
    page = open_page(*fleet)
    assert [text for text in page.texts("#layers label") if re.match(r"\d", text)] == [
        "3 accepted closures",
        "1 pending closure",
        "1 rejected closure",
        "1 accepted GNSS fix",
        "1 rejected GNSS fix",
        "1 weakened odometry edge",
    ]
    assert {
        "Closures: 3 accepted, 1 pending, 1 rejected, 0 invalid.",
        "GNSS fixes: 1 accepted, 0 pending, 1 rejected, 0 invalid.",
        "Odometry edges: 1 weakened.",
    } <= set(page.texts("#summary li"))


def test_a_page_that_is_full_keeps_the_doubtful_edges_and_says_so(open_page, fleet, monkeypatch):
    monkeypatch.setattr(page_data, "MOST_EDGES", 20)
    page = open_page(*fleet)
    assert page.pairs() == ["a/50 a/51", "a/20 b/30", "a/40 a/40", "b/40 c/40"]
    assert "holds 20 of the 184 edges" in page.one("#limit").text
    assert "3 accepted closures" in page.texts("#layers label")


def test_a_result_with_nothing_in_it_opens(open_page, circle):
    graph, result = circle
    columns = {k: v[:0] for k, v in vars(result).items() if isinstance(v, np.ndarray | list)}
    columns.pop("status", None)
    page = open_page(graph.take(np.arange(0)), replace(result, **columns), charts=True)
    page.click([0, 0])
    assert page.one("#shown").text == "There is no doubtful edge."


def test_markup_stays_text(browser, write_folder, fleet):
    graph, result = fleet
    shift = np.uint64(ord("a") << 56)
    reasons = [MARKUP] * len(result.pairs)
    result = replace(result, ids=result.ids - shift, pairs=result.pairs - shift, reasons=reasons)
    extra = {"robot_names": [MARKUP, "rover2", "rover3"]}
    graph = replace(graph, pairs=result.pairs)
    folder = write_folder(graph, result, title=MARKUP, notes=[MARKUP], extra=extra)
    page = Page(browser, folder / "report.html")
    assert page.one("h1").text == page.one("#notes").text == page.column(7)[0] == MARKUP
    assert page.texts("#robots label") == extra["robot_names"]
    page.all("tbody tr")[1].click()
    assert page.texts("#pose-labels span") == ["rover2/30", f"{MARKUP}/20"]
    assert MARKUP in page.selected() and browser.title.startswith(MARKUP)
    assert not page.all("img, b")


def test_doubts_head_the_page_with_short_pose_names(open_page, fleet):
    graph, result = fleet
    assert open_page(graph, result).one("#soundness").text.startswith("The map is sound")
    doubt = Doubt(f"Check pose {{0}}. {MARKUP}", (int(result.ids[-1]),), None, 1, 0, ())
    page = open_page(graph, replace(result, doubt_details=(doubt,)))
    name = page.value(f"splitId('{result.ids[-1]}').name")
    assert page.one("#soundness.doubted").text.splitlines() == [
        "The map may be wrong.",
        f"Doubt: Check pose {name}. {MARKUP}",
    ]
    assert page.one("#soundness").location["y"] < page.one("#summary").location["y"]
