"""Whom the server answers, and what it does about clients that ask too much or read too little."""

import base64
import contextlib
import os
import select
import shutil
import socket
import unittest

from browser import served_address
from harness import RECORDING, analyze, gapwatch, scratch
from live_case import SMALL, LiveTest
from sandbox import wait_for
from web_case import Client, Server, next_event, stored_recording

TOKEN = "0123456789abcdef-token"
PATHS = ("/", "/main.js", "/metrics", "/healthz", "/api/sources", "/api/events", "/nothing")


def connect(test, port, request=b""):
    client = socket.socket()
    test.addCleanup(client.close)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    client.settimeout(60)
    client.connect(("127.0.0.1", port))
    client.sendall(request)
    return client


def is_answering(server):
    with contextlib.suppress(ConnectionError):
        return server.fetch("/")[0] == 200


class Access(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.store, _ = stored_recording()
        cls.server = Server(cls.addClassCleanup, cls.store, "--allow-host", "traces.example")

    def test_a_bare_port_is_on_loopback(self):
        with open("/proc/net/tcp") as table:
            listeners = [row.split()[1] for row in table if row.split()[3] == "0A"]
        port = f":{self.server.port:04X}"
        self.assertEqual([address for address in listeners if address.endswith(port)], ["0100007F" + port])

    def test_what_cannot_be_served_is_refused_with_its_cause(self):
        short, text = scratch() / "token", scratch() / "notes"
        short.write_text("short\n")
        text.write_text("This is no store.\n" * 100)
        for arguments, cause in (
            ([self.store, "--listen", "0.0.0.0:0"], "needs a token"),
            ([self.store, "--listen", "[::]:0"], "needs a token"),
            ([self.store, "--listen", "65536"], "is not a port"),
            ([self.store, "--listen", self.server.port], "Address already in use"),
            ([self.store, "--listen", 0, "--token-file", short], "16 to 256"),
            ([text, "--listen", 0], str(text)),
            ([text.with_name("absent"), "--listen", 0], "absent"),
        ):
            with self.subTest(arguments):
                done = gapwatch("serve", *arguments, env=os.environ | {"GAPWATCH_TOKEN": ""})
                self.assertEqual(done.status, 2)
                self.assertIn(cause, done.stderr)
        self.assertEqual(os.listdir(text.parent), ["notes"])

    def test_only_its_own_names_are_answered(self):
        for host in ("localhost", "LOCALHOST:8080", "127.0.0.1:1", "[::1]:9464", "traces.example:443"):
            self.assertEqual(self.server.fetch("/", {"Host": host})[0], 200, host)
        for host in ("other.example", "localhost.other.example", "127.0.0.1.example", "192.0.2.1", "", "[::1", ":80"):
            for path in PATHS:
                self.assertEqual(self.server.fetch(path, {"Host": host})[0], 403, (host, path))

    def test_with_a_token_every_path_needs_it(self):
        (file := scratch() / "token").write_bytes(TOKEN.encode() + b"\r\n")
        server = Server(self.addCleanup, self.store, "--token-file", file)
        for path in PATHS:
            self.assertEqual(server.fetch(path)[0], 401, path)

        def status(authorization):
            return server.fetch("/api/sources", {"Authorization": authorization})[0]

        for offered, expected in ((TOKEN, 200), (TOKEN[:-1], 401), (TOKEN + "x", 401), ("", 401), (TOKEN * 20, 401)):
            self.assertEqual(status(f"Bearer {offered}"), expected, offered)
            self.assertEqual(status("Basic " + base64.b64encode(f"anyone:{offered}".encode()).decode()), expected)

    def test_every_answer_has_the_content_security_policy(self):
        for path in PATHS:
            with self.server.open(path) as response:
                self.assertIn("default-src 'none'; script-src 'self';", response.headers["Content-Security-Policy"])
                self.assertEqual(response.headers["X-Content-Type-Options"], "nosniff")

    def test_it_only_reads(self):
        for method in ("POST", "PUT", "DELETE"):
            self.assertEqual(self.server.fetch("/api/sources", method=method)[0], 405)
        self.assertEqual(self.server.fetch("/", {"Content-Length": "1000000000"})[0], 413)
        self.assertEqual(self.server.fetch("/", method="HEAD"), (200, ""))
        self.assertEqual(self.server.fetch("/../meson.build")[0], 404)

    def test_a_long_request_is_refused(self):
        client = connect(self, self.server.port, b"GET /?" + b"x" * 20_000 + b" HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with contextlib.suppress(ConnectionResetError):
            self.assertRegex(client.recv(100), rb"^HTTP/1.1 4(13|14|31) |^$")
        self.assertTrue(is_answering(self.server))

    def test_clients_are_bounded(self):
        server = Server(self.addCleanup, self.store)
        streams = [server.open("/api/events") for _ in range(25)]
        self.assertEqual([stream.status for stream in streams], [200] * 24 + [503])
        self.assertEqual(server.fetch("/api/sources")[0], 200)
        idle = [connect(self, server.port) for _ in range(96)]
        wait_for(lambda: len(select.select(idle, [], [], 0)[0]) >= 24, "those past the limit to be dropped", 10)
        for client in idle + streams:
            client.close()
        wait_for(lambda: is_answering(server), "room for a client")


class Events(LiveTest):
    def test_serve_follows_a_store_that_is_being_written(self):
        store = scratch() / "store"
        analyze("--store", store, RECORDING)
        server = Server(self.addCleanup, store)
        stream = server.open("/api/events")
        self.addCleanup(stream.close)
        next_event(stream, "change")
        self.assertEqual(server.get("sources")["total"], 1)
        other = shutil.copytree(RECORDING, scratch() / "other")
        metadata = (other / "metadata").read_bytes()
        (other / "metadata").write_bytes(metadata.replace(b'hostname = "', b'hostname ="x'))
        analyze("--store", store, other)
        next_event(stream, "change")
        self.assertEqual(server.get("sources")["total"], 2)

    def test_clients_that_do_not_read_delay_nothing(self):
        self.start_daemons()
        watch = self.watch("--listen", 0, self.box.create_session("s", SMALL))
        client = Client(served_address(watch.await_notice("serving").stderr))
        self.await_viewers(1)
        for path in ("/api/events", "/api/rates?buckets=2000", "/metrics", "/timeline.js"):
            connect(self, client.port, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 100)
        connect(self, client.port, b"GET / HTTP/1.1\r\nHost: loc")
        with client.open("/api/events") as first, client.open("/api/events") as second:
            emitted = self.burst()
            gap, alert = next_event(first, "gap"), next_event(second, "alert")
        self.box.destroy("s")
        summary = watch.finish().summary
        self.assertEqual(summary["events"] + summary["events_lost"], emitted)
        self.assertIn(gap, watch.of("gap"))
        self.assertIn(alert, watch.of("alert"))
