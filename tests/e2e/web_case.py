"""What the tests of the web server and its page share."""

import functools
import http.client
import json
import shutil
import urllib.parse

from browser import serve
from harness import GAPWATCH, RECORDING, analyze, scratch
from sandbox import Sandbox, stop

# Each is as long as the name that it replaces in the recording.
SCRIPT, GARBAGE = '<script>"', "</b>&lt\\\t\ufffd"


@functools.cache
def stored_recording():
    """A store of the project's recording with its threads renamed, and the records that were printed beside it."""
    folder = scratch()
    shutil.copytree(RECORDING, folder / "trace")
    for stream in (folder / "trace").rglob("channel*_[0-9]"):
        renamed = stream.read_bytes().replace(b"hackbench", SCRIPT.encode())
        stream.write_bytes(renamed.replace(b"cyclictest", GARBAGE[:-1].encode() + b"\xff"))
    return folder / "store", analyze("--records=all", "--store", folder / "store", folder / "trace")


class Client:
    def __init__(self, address):
        self.address, self.port = address, urllib.parse.urlsplit(address).port

    def open(self, path, headers=None, method="GET", body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def fetch(self, *request, **options):
        with self.open(*request, **options) as response:
            return response.status, response.read().decode()

    def get(self, name, **parameters):
        query = urllib.parse.urlencode({key.rstrip("_"): value for key, value in parameters.items()})
        status, text = self.fetch(f"/api/{name}?{query}")
        assert status == 200, text
        return json.loads(text)


class Server(Client):
    """A `gapwatch serve`, which has to end cleanly. `add_cleanup` is a test's, or its class's."""

    def __init__(self, add_cleanup, store, *options):
        self.box = Sandbox()
        add_cleanup(self.box.__exit__)
        super().__init__(serve(self.box, GAPWATCH, store, options))
        add_cleanup(self.close)

    @property
    def stderr(self):
        return next(self.box.folder.glob("*.log")).read_text()

    def close(self):
        (process,) = self.box.processes
        stop(process)
        assert process.returncode == 0, self.stderr


def next_event(stream, name):
    """Reads server-sent events up to the next of this name, and returns its data."""
    while (line := stream.readline()) != f"event: {name}\n".encode():
        assert line, f"the stream ended before any {name}"
    return json.loads(stream.readline().removeprefix(b"data: "))
