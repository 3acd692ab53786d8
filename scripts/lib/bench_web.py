"""How long the web page takes to show a large store, in a real browser and by the wall clock."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import inputs
from browser import DIRECT, Browser, fill_store, serve
from sandbox import ROOT, Sandbox

CPUS, THREADS, EVENTS = 8, 5000, 9_500_000

# Both resolve once the frame after the change has been drawn.
FIRST_VIEW = """
const [selector] = arguments;
return new Promise(function look(resolve) {
    const isThere = document.querySelector(selector);
    requestAnimationFrame(() => (isThere ? resolve(performance.now()) : look(resolve)));
});"""
AFTER_KEY = """
const [key] = arguments;
const began = performance.now();
return new Promise((resolve) => {
    const watcher = new MutationObserver(() => {
        watcher.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
    });
    watcher.observe(document.getElementById("plot"), { attributeFilter: ["data-range"] });
    document.dispatchEvent(new KeyboardEvent("keydown", { key }));
});"""
SERVER_TIMES = """
const calls = performance.getEntriesByType("resource").filter((entry) => entry.name.includes("api/timeline"));
performance.clearResourceTimings();
return calls.map((entry) => entry.duration);"""


def report(what: str, ms: list[float]) -> None:
    print(f"  {what:<46}median {statistics.median(ms):5.0f} ms   worst {max(ms):5.0f} ms   of {len(ms)}", flush=True)


def count_intervals(program: Path, store: Path) -> tuple[int, float]:
    """And the seconds that printing them all takes, which is what the page would cost without its summaries."""
    began = time.monotonic()
    script = '"$0" query "$1" --json --records interval | wc -l'
    return int(subprocess.check_output(["sh", "-c", script, program, store])), time.monotonic() - began


def measure(sandbox: Sandbox, program: Path, store: Path, runs: int) -> None:
    with Browser(sandbox, 1920, 1080) as browser:
        for name, fragment, selector in (
            ("overview", "", "#threads table"),
            ("timeline", "#view=timeline", "#plot[data-range]"),
        ):
            times = []
            for _ in range(runs):
                address = serve(sandbox, program, store)
                browser.open(address + fragment)
                times.append(browser.run(FIRST_VIEW, selector))
            report(f"first view of the {name}, from a new server", times)
        browser.run(SERVER_TIMES)
        begin, end = browser.await_drawing()
        zooms, pans = [], []
        # From the whole store down to a microsecond, with a pan each way at every scale, and back.
        for _ in range(((end - begin) // 1000).bit_length()):
            zooms.append(browser.run(AFTER_KEY, "+"))
            pans += [browser.run(AFTER_KEY, key) for key in "da"]
        for _ in range(runs):
            zooms.append(browser.run(AFTER_KEY, "0"))
            zooms.append(browser.run(AFTER_KEY, "+"))
        report("zoom, from the key to the frame", zooms)
        report("pan", pans)
        report("of which the request", browser.run(SERVER_TIMES))
        with DIRECT.open(address + "api/rows?limit=1&models=thread") as response:
            print(f"  {len(browser.texts('#names > div'))} rows in sight, of {json.load(response)['total']:,} threads")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench web", description=__doc__)
    parser.add_argument("--store", type=Path, help="measure this one instead of that of a simulated host")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--program", type=Path, default=ROOT / "build/gapwatch")
    options = parser.parse_args()
    with Sandbox() as sandbox:
        store = options.store or sandbox.folder / "store"
        if not options.store:
            fill_store(options.program, store, inputs.synthetic_trace(CPUS, THREADS, EVENTS))
        intervals, seconds = count_intervals(options.program, store)
        print(f"A store of {intervals:,} intervals, which query prints in {1000 * seconds:,.0f} ms", flush=True)
        measure(sandbox, options.program, store, options.runs)


if __name__ == "__main__":
    main()
