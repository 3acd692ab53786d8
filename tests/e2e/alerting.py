"""What the tests of alerts share: a live session to overflow, and receivers on loopback."""

import http.server
import json
import os
import shutil
import signal
import socket
import ssl
import threading
import unittest
import urllib.error
import urllib.request

from harness import Watch, scratch
from sandbox import Sandbox, children, finish_pool, free_ports, wait_for

# Runs the long forms of the tests, with the default rules.
IS_FULL = bool(os.environ.get("GAPWATCH_ALERTS_FULL"))
SMALL = "--subbuf-size=4k --num-subbuf=2"
SOURCE = f"{socket.gethostname()}/s"
ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
needs_prometheus = unittest.skipUnless(
    ALERTMANAGER and shutil.which("prometheus") and shutil.which("promtool"), "needs Prometheus and Alertmanager"
)
os.environ["no_proxy"] = "*"


def fetch(url):
    """Returns the status and the text. The status is 0 if nothing listens."""
    try:
        with urllib.request.urlopen(url, timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as reply:
        with reply:
            return reply.code, reply.read().decode()
    except OSError:
        return 0, ""


def total(metrics, name, labels=""):
    lines = (line for line in metrics.splitlines() if line.startswith(name + "{") and labels in line)
    return sum(float(line.split()[-1]) for line in lines)


class Receiver:
    """An HTTP server that keeps what it accepts. Set `status` to have it refuse."""

    def __init__(self, test, status=200, certificate=None):
        self.status, self.bodies, self.tokens, self.attempts = status, [], [], 0
        self.keys = []
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), receiver.status
                receiver.attempts += 1
                if status == 200:
                    receiver.tokens.append(self.headers["Authorization"])
                    receiver.keys.append(self.headers["Idempotency-Key"])
                    receiver.bodies.append(body)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        test.addCleanup(server.server_close)
        test.addCleanup(server.shutdown)

    @property
    def statuses(self):
        return [body["status"] for body in self.bodies]

    def await_count(self, count):
        wait_for(lambda: len(self.bodies) >= count, f"{count} notifications")
        return self.bodies


class AlertTest(unittest.TestCase):
    def setUp(self):
        self.box = Sandbox()
        self.addCleanup(self.box.__exit__)
        self.folder = scratch()
        self.config = self.folder / "gapwatch.yaml"

    def start_session(self, channel=SMALL):
        self.relay = self.box.start_relay()
        self.session_daemon = self.box.start_session_daemon()
        self.box.create_session("s", channel)

    def start_server(self, program, settings, *flags):
        (port,) = free_ports(1)
        path = self.folder / f"{port}.json"
        path.write_text(json.dumps(settings))
        with (self.folder / f"{port}.log").open("w") as log:
            command = [program, f"--config.file={path}", f"--web.listen-address=127.0.0.1:{port}", *flags]
            self.box.start(command, stdout=log, stderr=log, cwd=self.folder)
        wait_for(lambda: fetch(f"http://127.0.0.1:{port}/-/ready")[0] == 200, program)
        return f"127.0.0.1:{port}"

    def configure(self, **alerts):
        self.config.write_text(json.dumps({"alerts": alerts}, indent=1))

    def start_watch(self, *arguments, **alerts):
        self.configure(**alerts)
        self.watch = Watch(self, "--config", self.config, "--listen", 0, *arguments, self.box.url)
        self.address = self.watch.address
        return self.watch

    def follow(self, *arguments, channel=SMALL, **alerts):
        """Returns a watch that has read a session's backlog, so that what is lost next is news."""
        self.start_session(channel)
        self.emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=1, pause_ms=0))
        self.start_watch(*arguments, **alerts).await_notice("watching")
        self.await_metric("gapwatch_events_total", self.emitted)
        self.metrics()  # It is answered at the next tick.
        return self.watch

    def reload(self, **alerts):
        count = self.watch.stderr.count("reloaded")
        self.configure(**alerts)
        self.watch.process.send_signal(signal.SIGHUP)
        self.watch.await_notice("reloaded", count + 1)

    def consumer(self):
        for child in children(self.session_daemon):
            with open(f"/proc/{child}/comm") as name:
                if name.read().startswith("lttng-consumerd"):
                    return child
        self.fail("the session daemon has no consumer")

    def overflow(self):
        self.emitted += finish_pool(self.box.start_pool(workers=4, bursts=1, jobs=20000, pause_ms=0))

    def metrics(self):
        status, text = fetch(f"{self.address}/metrics")
        self.assertEqual(status, 200)
        return text

    def metric(self, name, labels=""):
        return total(self.metrics(), name, labels)

    def await_metric(self, name, value, labels=""):
        self.watch.wait_for(lambda: self.metric(name, labels) == value, f"{name} {labels} to be {value}")

    def await_alert(self, rule, status, count=1):
        def found():
            return [a for a in self.watch.of("alert") if (a["rule"], a["status"]) == (rule, status)]

        self.watch.wait_for(lambda: len(found()) >= count, f"{rule} to be {status}", 120)
        return found()[count - 1]
