"""report.html in a real headless browser."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

webdriver = pytest.importorskip("selenium.webdriver")
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin  # noqa: E402
from selenium.webdriver.support.ui import Select, WebDriverWait  # noqa: E402

MARKUP = "</script></title><img src=x onerror=\"document.title='run'\"><b>$data</b><!--"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["headless", "disable-gpu", "disable-dev-shm-usage", "window-size=1500,1100"]
    flags += ["disable-background-networking", "host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


class Page:
    def __init__(self, browser, folder):
        self.browser = browser
        browser.get((folder / "report.html").as_uri())
        self.wait(lambda: self.all("body[data-ready]"))

    def wait(self, condition):
        WebDriverWait(self.browser, 60, poll_frequency=0.05).until(lambda _: condition())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return self.all(selector)[0]

    def value(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def column(self, number):
        return [cell.text for cell in self.all(f"#edges td:nth-child({number})")]

    def ranges(self):
        return np.array([self.value(f"element('map').layout.{a}axis.range") for a in "xy"])

    def actions(self):
        return webdriver.ActionChains(self.browser)


@pytest.fixture
def open_page(browser, write_folder):
    yield lambda *arguments, **more: Page(browser, write_folder(*arguments, **more))
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_the_page_shows_the_map_and_the_charts_and_loads_nothing(open_page, circle):
    page = open_page(*circle)
    assert page.value("performance.getEntriesByType('resource').length") == 0
    assert len(page.all("#map .js-line")) == 2
    strokes = [shape.value_of_css_property("stroke") for shape in page.all("#map .shapelayer path")]
    assert len(set(strokes)) == 4 and {"rgb(215, 48, 31)", "rgb(30, 120, 200)"} < set(strokes)
    assert "chi-square, 6 degrees of freedom" in page.one("#residuals").text
    assert page.value("element('updates').data[0].y.at(-1)") == 2
    assert "multiply those covariances by 16" in page.one("#noise").text

    page.one("#layers input[value=rejected]").click()
    assert len(page.all("#map .shapelayer path")) == 3
    Select(page.one("#view")).select_by_value("front")
    heights = page.value("element('map').data.find(t => t.name == 'optimised').y")
    np.testing.assert_allclose(heights, circle[1].poses[:, 2], atol=1e-4)


def test_the_map_pans_and_zooms(open_page, circle):
    page = open_page(*circle)
    whole, area = page.ranges(), page.one("#map .nsewdrag")
    page.actions().drag_and_drop_by_offset(area, 100, 0).perform()
    page.wait(lambda: page.ranges()[0, 0] < whole[0, 0] - 1)
    page.actions().scroll_from_origin(ScrollOrigin.from_element(area), 0, -200).perform()
    page.wait(lambda: np.ptp(page.ranges()[0]) < 0.95 * np.ptp(whole[0]))
    page.one("#whole-map").click()
    np.testing.assert_allclose(page.ranges(), whole, atol=0.1)


def test_the_table_sorts_filters_and_is_linked_to_the_map(open_page, circle):
    result = circle[1]
    page = open_page(*circle)
    assert page.column(4) == ["rejected", "rejected", "pending", "accepted", "invalid"]
    page.one("th:nth-child(6)").click()
    assert page.column(6) == ["", "60", "70", "800", "9000"]
    for order in ([1, 2, 5, 9, 10], [10, 9, 5, 2, 1]):
        page.one("th:nth-child(1)").click()
        assert page.column(1) == list(map(str, result.ids[order].tolist()))

    page.all("tbody tr")[3].click()
    chosen = page.value("element('map').data.find(t => t.name == 'selected')")
    np.testing.assert_allclose([chosen["x"], chosen["y"]], result.poses[[2, 12], :2].T, atol=1e-4)
    np.testing.assert_allclose(page.ranges().mean(1), result.poses[[2, 12], :2].mean(0), atol=0.1)

    page.one("#whole-map").click()
    page.one("#filter").send_keys("support")
    assert page.column(4) == ["pending"]
    page.actions().move_to_element(page.one("#map .point")).pause(0.3).click().perform()
    page.wait(lambda: page.all("tr.selected"))
    assert "waits for support" in page.one("tr.selected").text


def test_markup_stays_text(open_page, circle):
    graph, result = circle
    result = replace(result, reasons=[MARKUP] * len(result.pairs))
    page = open_page(graph, result, title=MARKUP, notes=[MARKUP])
    assert page.one("h1").text == page.one("#notes").text == page.column(7)[0] == MARKUP
    assert page.browser.title.startswith(MARKUP)
    assert not page.all("img, b")
