"""A test with a private session daemon and relay."""

import re
import socket
import subprocess
import unittest

from harness import MODEL, Watch, gapwatch
from sandbox import Sandbox, finish_pool, wait_for

SMALL = "--subbuf-size=4k --num-subbuf=4"
LARGE = "--subbuf-size=1M --num-subbuf=8"
HOST = socket.gethostname()
LTTNG_MINOR = int(re.search(r" 2\.(\d+)\.", subprocess.getoutput("lttng --version"))[1])


def needs_lttng(minor):
    return unittest.skipIf(LTTNG_MINOR < minor, f"needs LTTng 2.{minor}")


class LiveTest(unittest.TestCase):
    def setUp(self):
        self.box = self.new_sandbox()

    def new_sandbox(self):
        box = Sandbox()
        self.addCleanup(box.__exit__)
        return box

    def start_daemons(self, box=None):
        relay = (box or self.box).start_relay()
        self.session_daemon = (box or self.box).start_session_daemon()
        return relay

    def watch(self, *arguments):
        return Watch(self, "--until-end", "--model", MODEL, *arguments)

    def burst(self, box=None):
        return finish_pool((box or self.box).start_pool(workers=4, bursts=3, jobs=4000, pause_ms=150))

    def trickle(self, box=None):
        return finish_pool((box or self.box).start_pool(workers=2, bursts=3, jobs=100, pause_ms=50))

    def await_viewers(self, count):
        def viewers():
            return sum(row["viewers"] for row in gapwatch("list", "--json", self.box.url).of("session"))

        wait_for(lambda: viewers() == count, f"{count} viewers")
