"""A headless Chromium, driven through WebDriver, and a `gapwatch serve` for it to look at."""

import base64
import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sandbox import Sandbox, free_ports, is_listening, wait_for

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def served_address(log: str) -> str:
    """The address that gapwatch has said it serves, or nothing."""
    found = re.search(r"serving (http://\S+/)", log)
    return found[1] if found else ""


def serve(sandbox: Sandbox, program: Path, store: Path, options: Sequence[str | Path] = ()) -> str:
    """Serves a store on a free port until the sandbox is left, and returns the page's address."""
    log = sandbox.folder / f"serve-{len(sandbox.processes)}.log"
    with log.open("w") as output:
        process = sandbox.start([program, "serve", store, "--listen", "0", *options], stderr=output)
    wait_for(lambda: served_address(log.read_text()) or process.poll() is not None, "gapwatch serve")
    if process.returncode is not None:
        raise RuntimeError(log.read_text())
    return served_address(log.read_text())


def fill_store(program: Path, store: Path, *arguments: str | Path) -> None:
    done = subprocess.run([program, "analyze", "--store", store, *arguments], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)


class Browser:
    """Leave its `with` block before the sandbox's."""

    def __init__(self, sandbox: Sandbox, width: int = 1440, height: int = 900) -> None:
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not chromium or not driver:
            raise RuntimeError("chromium and chromedriver must be on the PATH (Debian: chromium chromium-driver)")
        (port,) = free_ports(1)
        home = str(sandbox.folder / f"browser-{port}")
        os.mkdir(home)
        environment = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, "TZ": "UTC"}
        sandbox.start([driver, f"--port={port}"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(port), "chromedriver")
        # Chromium refuses to start as root with its own sandbox.
        flags = [*FLAGS, f"--user-data-dir={home}/profile", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        wanted = {"goog:chromeOptions": {"binary": chromium, "args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}
        self.base = f"http://127.0.0.1:{port}/session"
        self.base += "/" + self.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        self.resize(width, height)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.call("", method="DELETE")

    def call(self, path: str, body: object = None, method: str | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        try:
            with DIRECT.open(urllib.request.Request(self.base + path, data, method=method), timeout=180) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise RuntimeError(json.load(error)["value"]["message"]) from None

    def devtools(self, command: str, **parameters: object) -> Any:
        return self.call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        self.devtools(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=False
        )

    def prefer(self, scheme: str) -> None:
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, address: str) -> None:
        self.call("/url", {"url": "about:blank"})
        self.call("/url", {"url": address})

    def run(self, script: str, *arguments: object) -> Any:
        """The script is a function's body. A promise that it returns is awaited."""
        return self.call("/execute/sync", {"script": script, "args": arguments})

    def texts(self, selector: str) -> list[str]:
        """Of the elements that can be seen."""
        script = "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
        return [text.replace("\xa0", " ") for text in self.run(script + ".map((e) => e.innerText)", selector)]

    def await_text(self, selector: str, part: str = "") -> str:
        found: list[str] = []

        def look() -> bool:
            found[:] = self.texts(selector)
            return any(text and part in text for text in found)

        try:
            wait_for(look, f"{part!r} in {selector}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}, which has {found}; the console has {self.errors()}") from None
        return next(text for text in found if text and part in text)

    def await_drawing(self) -> tuple[int, int]:
        """Waits until the timeline shows the range in the address, if that has one, and returns what it shows."""
        script = """return import("./place.js").then(({ place }) => {
            const range = document.getElementById("plot").dataset.range;
            const query = new URLSearchParams(location.hash.slice(1));
            const isInAddress = ["from", "to", "id", "at"].every((key) => place[key] === (query.get(key) || ""));
            return isInAddress && (place.from ? range === `${place.from} ${place.to}` : !place.pick && range); })"""
        wait_for(lambda: self.run(script), "the timeline")
        begin, end = self.run('return document.getElementById("plot").dataset.range').split()
        return int(begin), int(end)

    def act(self, device: str, *actions: Mapping[str, object]) -> None:
        self.call("/actions", {"actions": [{"type": device, "id": device, "actions": actions}]})

    def press(self, keys: str) -> None:
        self.act("key", *({"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")))

    def box(self, selector: str) -> dict[str, float]:
        script = "const e = document.querySelector(arguments[0]); e.scrollIntoView({ block: 'nearest' });"
        return dict(self.run(script + "return e.getBoundingClientRect().toJSON()", selector))

    def drag(self, *points: tuple[float, float]) -> None:
        """With one point, it is a click."""
        moves = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points]
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self.act("pointer", moves[0], down, *moves[1:], up)

    def click(self, selector: str) -> None:
        box = self.box(selector)
        self.drag((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def errors(self) -> list[str]:
        """The console's errors and warnings since the last call."""
        entries = self.call("/se/log", {"type": "browser"})
        return [entry["message"] for entry in entries if entry["level"] in ("SEVERE", "WARNING")]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("/screenshot")))
