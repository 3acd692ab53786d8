"""Takes pictures of the web page: the overview, a repair on the timeline, and why a thread was late."""

import argparse
import sys
from pathlib import Path

from browser import Browser, fill_store, serve
from sandbox import ROOT, Sandbox


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/screenshot", description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, default=ROOT / "recordings/hackbench")
    parser.add_argument("--into", type=Path, default=ROOT / "docs/images")
    parser.add_argument("--theme", choices=("light", "dark"), default="light")
    parser.add_argument("--program", type=Path, default=ROOT / "build/gapwatch")
    options = parser.parse_args()
    options.into.mkdir(exist_ok=True)
    with Sandbox() as sandbox, Browser(sandbox, 1440, 870) as browser:
        fill_store(options.program, sandbox.folder / "store", options.trace)
        address = serve(sandbox, options.program, sandbox.folder / "store")
        browser.prefer(options.theme)
        browser.open(address)
        browser.await_text("#threads")
        browser.screenshot(options.into / "overview.png")

        browser.resize(1440, 600)
        browser.open(address + "#view=timeline")
        browser.await_drawing()
        browser.press("r")
        browser.await_text("#details", "Repair")
        browser.await_drawing()
        browser.screenshot(options.into / "timeline.png")

        fill_store(options.program, sandbox.folder / "late", ROOT / "recordings/late")
        browser.open(serve(sandbox, options.program, sandbox.folder / "late") + "#view=latency")
        browser.await_text("#figures")
        browser.click("#slowest tbody a")
        browser.await_text("#details", "Where the time went")
        browser.await_drawing()
        browser.screenshot(options.into / "why.png")
        if errors := browser.errors():
            sys.exit("\n".join(errors))


if __name__ == "__main__":
    main()
