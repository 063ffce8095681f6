"""What browsers and a changing catalogue cost, on a site and on one ten times its size.

It times the public routes under wrk, a catalogue's reload with lookups going on, and the dashboard
in Chromium until its first answers are painted and until its chart is, live and as a report.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.catalogue import write_catalogue
from benchmarks.harness import print_table
from benchmarks.lookups import LIGHT_LOAD, Service, write_inputs
from tests.support.servers import wait_for
from visitprofiles.simulation import Site

SESSIONS, PAGES = 11_000, 2000
"""At the smaller size. The catalogue has five times as many pages."""

WATCH_PAINTS = """
window.painted = {};
const parts = { answers: "#audience > *", chart: "#trend-chart svg" };
new MutationObserver(() => {
  for (const [name, selector] of Object.entries(parts)) {
    if (name in painted || !document.querySelector(selector)) continue;
    painted[name] = 0;
    const note = () => (painted[name] = performance.now());
    requestAnimationFrame(() => scheduler.postTask(note, { priority: "user-blocking" }));
  }
}).observe(document, { childList: true, subtree: true });
"""


def public_routes(server, folder, pages, rounds):
    urls, rng = np.array(Site(profiles=12, pages=pages).urls), np.random.default_rng(0)
    sessions = urls[rng.integers(len(urls), size=(20_000, 3))].tolist()

    def route(**fields):
        return "/public/recommendations?" + urlencode(fields, doseq=True)

    loads = {
        "lists": ([route(vp="list", page=it) for it in sessions], '"title"'),
        "lists, each with a new prefix": (
            [route(vp="list", page=it, prefix=it[0][:-1]) for it in sessions],
            '"holdout"',
        ),
        "beacons": (["POST " + route(vp="view", of=it[0]) for it in sessions], ""),
        "widget.js": (["/public/widget.js"], "customElements"),
    }
    for title, (paths, expected) in loads.items():
        (file := folder / "public").write_text("\n".join(paths))
        runs = [server.load(file, 1, expected=expected) for _ in range(rounds)]
        yield f"{title}: requests/s", median(run["rate"] for run in runs)


def reloads(server, folder, pages, rounds):
    """The time to a reload's end includes half a second or more in which the file must be still."""
    runs, path = [], folder / "catalogue.csv"
    for turn in range(rounds):
        write_catalogue(folder / "next.csv", pages, price=f"{turn:02}")
        cpu, started = server.metric("process_cpu_seconds_total"), time.monotonic()
        (folder / "next.csv").rename(path)
        wait_until_priced(server, f".{turn:02} EUR")
        seconds, cpu = time.monotonic() - started, server.metric("process_cpu_seconds_total") - cpu

        write_catalogue(folder / "next.csv", pages)
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(server.load, folder / "ours", int(seconds) + 1, *LIGHT_LOAD)
            (folder / "next.csv").rename(path)
        wait_until_priced(server, ".99 EUR")
        runs.append((seconds, cpu, load.result()["p99_ms"], load.result()["max_ms"]))
    titles = "s until served", "CPU s", "lookups' p99 meanwhile, ms", "their longest, ms"
    for title, figure in zip(titles, np.median(runs, axis=0), strict=True):
        yield f"catalogue's reload: {title}", figure
    yield "peak MB", server.peak_mb()


def wait_until_priced(server, ending):
    while ending not in server.get("/v1/recommendations?limit=1").text:
        time.sleep(0.1)


def first_paints(browser, name, url, rounds):
    """Each round has an empty cache."""
    runs = []
    for _ in range(rounds):
        with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
            context.add_init_script(WATCH_PAINTS)
            page = context.new_page()
            page.goto(url)
            wait_for(lambda it=page: it.evaluate("painted.answers && painted.chart"), "the chart")
            runs.append(page.evaluate("painted"))
    for part in "answers", "chart":
        yield f"{name}: ms until the {part} painted", median(run[part] for run in runs)


def measure(scale, parts, rounds):
    with tempfile.TemporaryDirectory() as name:
        folder, pages = Path(name), PAGES * scale
        sessions, _ = write_inputs(folder, SESSIONS * scale, pages)
        write_catalogue(folder / "catalogue.csv", pages)
        log, catalogue = folder / "first.log", ("--catalogue", folder / "catalogue.csv")
        with Service("--file", log, "--recluster-every", 3600, "--widget", *catalogue) as server:
            wait_for(lambda: server.modelled_sessions() >= 0.95 * sessions, "a model", 300)
            if "public" in parts:
                yield from public_routes(server, folder, pages, rounds)
            if "reload" in parts:
                yield from reloads(server, folder, pages, rounds)
            if "dashboard" in parts:
                report = folder / "report.html"
                analyze = [sys.executable, "-m", "visitprofiles", "analyze", log, *catalogue]
                subprocess.run([*analyze, "--html", report], check=True, capture_output=True)
                with sync_playwright() as playwright:
                    program, options = shutil.which("chromium"), ["--disable-gpu"]
                    browser = playwright.chromium.launch(executable_path=program, args=options)
                    yield from first_paints(browser, "dashboard", server.url, rounds)
                    yield from first_paints(browser, "report", report.as_uri(), rounds)


def main():
    parts = ["public", "reload", "dashboard"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    columns = [dict(measure(scale, options.parts, options.rounds)) for scale in options.scales]
    header = [f"{SESSIONS * it:,} sessions, {5 * PAGES * it:,} listed" for it in options.scales]
    rows = [
        [title, *(f"{it[title]:,.{0 if it[title] >= 100 else 1}f}" for it in columns)]
        for title in columns[0]
    ]
    print_table("Medians of the rounds", ["", *header], rows)


if __name__ == "__main__":
    main()
