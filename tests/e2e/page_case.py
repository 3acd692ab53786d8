"""A test of the page, in a real Chromium. One browser serves all of a class's tests, because it is costly to start.

The project's recording is always looked at through nginx."""

import re
import shutil
import time
import urllib.parse

from browser import Browser
from live_case import LiveTest
from sandbox import Sandbox, free_ports, is_listening
from web_case import Server, stored_recording

ENTER, ESCAPE = "\ue007", "\ue00c"

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {
        listen 127.0.0.1:%(port)d;
        location /ops/gapwatch/ { proxy_pass %(upstream)s; proxy_set_header X-Forwarded-For $remote_addr; }
        location /careless { proxy_pass %(upstream)s; }
        location = /favicon.ico { return 204; }
    }
}"""


def behind_nginx(add_cleanup, server):
    """The link to a Server's or a Watch's page through a real nginx, with its defaults, under a path prefix."""
    box, (port,) = Sandbox(), free_ports(1)
    add_cleanup(box.__exit__)
    upstream = server.address.removesuffix("/") + "/"
    (box.folder / "nginx.conf").write_text(NGINX % {"port": port, "upstream": upstream})
    box.environment["PATH"] += ":/usr/sbin"
    assert shutil.which("nginx", path=box.environment["PATH"]), "needs nginx (Debian: nginx-light)"
    box.start_daemon(["nginx", "-p", str(box.folder), "-c", "nginx.conf", "-e", "stderr"], lambda: is_listening(port))
    return f"http://127.0.0.1:{port}/ops/gapwatch/?" + re.search(r"token=\w+", server.stderr)[0]


def clock(time_ns):
    """In the zone of this machine, which is the server's."""
    return time.strftime("%H:%M:%S", time.localtime(time_ns // 10**9)) + f".{time_ns % 10**9:09}"


def by_id(records):
    return {record["id"]: record for record in records}


class PageTest(LiveTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(Browser(cls.enterClassContext(Sandbox()), 1280, 720))
        store, cls.printed = stored_recording()
        cls.recorded = Server(cls.addClassCleanup, store)
        cls.recorded.address = behind_nginx(cls.addClassCleanup, cls.recorded)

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

    def assert_panel(self, steps, found, records):
        """Holds the texts of a repair's steps to an incoherence, and to the gap and inferred events that it names."""
        before, gap_step, *middle, last = (step.replace("\n\n", "\n") for step in steps)
        inside = f"in {found['syscall']}" if found.get("syscall") else "in "
        state = {"none": "not in ", "busy": f"running thread {found.get('running_tid')}"}.get(found["state"])
        self.assertIn(state or (inside if found["state"] == found["model"] else found["state"]), before)
        self.assertIn(f"Incoherence at {clock(found['time_ns'])}\n{found['event']}", last)
        if gap := records.get(found["gap"]):
            begins = [at for at in (gap["begin_ns"], gap["outer_begin_ns"]) if at <= found["time_ns"]]
            self.assertIn(gap_step.split("\n")[0], [f"Gap on CPU {gap['cpu']} at {clock(at)}" for at in begins])
        else:
            self.assertIsNone(found["gap"])
            self.assertIn("No gap explains this", gap_step)
        if not found["inferred"]:
            return self.assertEqual(middle, ["No event was inferred"])
        for event, step in zip(map(records.get, found["inferred"]), middle, strict=True):
            self.assertIn(f"Inferred at {clock(event['time_ns'])}\n{event['name']}", step)
            fields = (f"{key}={value}" for key, value in event["fields"].items() if value is not None)
            self.assertIn(" ".join(fields), step)
            self.assertIn(f"Confidence {round(100 * event['confidence'], 1):g}%", step)
            self.assertIn(f"from {clock(event['earliest_ns'])} to {clock(event['latest_ns'])}", step)
            self.assertEqual(re.search("Evidence: (.+)", step)[1].count(";") + 1, len(event["evidence"]))

    def before_each_page(self, script):
        added = self.browser.devtools("Page.addScriptToEvaluateOnNewDocument", source=script)
        self.addCleanup(self.browser.devtools, "Page.removeScriptToEvaluateOnNewDocument", **added)
