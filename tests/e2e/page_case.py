"""A test of the page, in a real Chromium. One browser serves all of a class's tests, because it is costly to start."""

import time
import urllib.parse

from browser import Browser
from live_case import LiveTest
from sandbox import Sandbox
from web_case import Server, stored_recording

ENTER, ESCAPE = "\ue007", "\ue00c"


def clock(time_ns):
    """In the zone of this machine, which is the server's."""
    return time.strftime("%H:%M:%S", time.localtime(time_ns // 10**9)) + f".{time_ns % 10**9:09}"


class PageTest(LiveTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(Browser(cls.enterClassContext(Sandbox()), 1280, 720))
        store, cls.printed = stored_recording()
        cls.recorded = Server(cls.addClassCleanup, store)

    def setUp(self):
        super().setUp()
        self.expected_errors = ()

    def tearDown(self):
        self.browser.call("/url", {"url": "about:blank"})
        errors = self.browser.errors()
        self.assertEqual([error for error in errors if not any(part in error for part in self.expected_errors)], [])

    def open_timeline(self, server=None, **place):
        address = (server or self.recorded).address
        self.browser.open(f"{address}#{urllib.parse.urlencode({'view': 'timeline', **place})}")
        return self.browser.await_drawing()

    def place(self):
        self.browser.await_drawing()
        return dict(urllib.parse.parse_qsl(self.browser.run("return location.hash.slice(1)")))

    def before_each_page(self, script):
        added = self.browser.devtools("Page.addScriptToEvaluateOnNewDocument", source=script)
        self.addCleanup(self.browser.devtools, "Page.removeScriptToEvaluateOnNewDocument", **added)
