"""How long large files take: reading a million edges, and the report of 100,000 poses.

    python -m benchmarks.files [--edges N] [--poses N]

The page is opened only where selenium, chromium and chromedriver are installed.
"""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from robust_backend import read_graph, solve
from robust_backend.cli.output import deliver
from robust_backend.geometry import arrays
from robust_backend.simulation import Scenario, scattered, simulate


@contextmanager
def timed(what: str) -> Iterator[None]:
    began, worked = time.perf_counter(), time.process_time()
    yield
    seconds, cpu = time.perf_counter() - began, time.process_time() - worked
    print(f"{what}: {seconds:.2f} s ({cpu:.2f} s of this process's CPU)")


def write_edges(path: Path, dimension: int, count: int, dense: bool) -> None:
    """Half odometry and half closures, with g2o's six digits, and a vertex for each pose."""
    random, poses = np.random.default_rng(0), count // 2 + 1
    tag, freedom = ("SE2", 3) if dimension == 2 else ("SE3:QUAT", 6)
    motions = arrays.exp(random.normal(size=(1000, freedom)))
    roots = random.normal(size=(1000, freedom, freedom))
    information = 100 * np.eye(freedom) + np.einsum("kij,klj->kil", roots, roots)
    if not dense:
        information *= np.eye(freedom)
    rows, columns = np.triu_indices(freedom)
    pose_texts, matrix_texts = (
        [" ".join(f"{number:g}" for number in row) for row in table]
        for table in (motions, information[:, rows, columns])
    )
    with path.open("w") as stream:
        stream.writelines(f"VERTEX_{tag} {k} {pose_texts[k % 1000]}\n" for k in range(poses))
        for k in range(count):
            pair = f"{k // 2} {k // 2 + 1}" if k % 2 else f"{k // 4} {k // 2 + 1}"
            stream.write(f"EDGE_{tag} {pair} {pose_texts[k % 1000]} {matrix_texts[k % 1000]}\n")


def time_reading(folder: Path, count: int) -> None:
    for dimension in (2, 3):
        for dense in (False, True):
            path = folder / "graph.g2o"
            write_edges(path, dimension, count, dense)
            what = f"{'full' if dense else 'diagonal'} matrices, {path.stat().st_size / 1e6:.0f} MB"
            with timed(f"read {count:,} edges in {dimension}D, {what}"):
                read_graph(path)


def time_report(folder: Path, poses: int) -> None:
    graph = scattered(simulate(Scenario(route="explore", poses=poses), 0), 0.1).graph
    result = solve(graph, online=True)
    options = argparse.Namespace(out=folder, truth=None)
    with timed(f"write the result folder of {poses:,} poses"), redirect_stdout(StringIO()):
        deliver(options, result, graph, title="benchmark")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if program and driver:
        time_opening(folder / "report.html", program, driver)


def time_opening(page: Path, program: str, driver: str) -> None:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "window-size=1500,1100", "host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.implicitly_wait(60)
        with timed(f"open and paint its report of {page.stat().st_size / 1e6:.0f} MB"):
            browser.get(page.as_uri())
            browser.find_element("css selector", "body[data-ready]")
            browser.get_screenshot_as_png()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=1_000_000, help="0 skips the reading")
    parser.add_argument("--poses", type=int, default=100_000, help="0 skips the report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.edges:
            time_reading(Path(folder), options.edges)
        if options.poses:
            time_report(Path(folder), options.poses)


if __name__ == "__main__":
    main()
