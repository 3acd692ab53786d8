"""The far end of each kind of output. Each can become stuck, closed or full, and tells what it has received."""

import contextlib
import json
import os
import resource
import select
import signal
import socket
import sqlite3
import struct
import threading

from alerting import Receiver
from harness import Output, gapwatch
from nats import Cluster
from sandbox import free_ports


def lost_in(gaps):
    return sum(gap["events_lost"] or 0 for gap in gaps)


def lost_by(alerts):
    """Each record of an alert has its count so far."""
    return sum({alert["id"]: alert["events_lost"] for alert in alerts if alert["rule"] == "events_lost"}.values())


class Reader:
    """Reads a descriptor on a thread, except while it is told not to."""

    def __init__(self, test, fd):
        self.fd, self.data, self.is_reading = fd, bytearray(), True
        self.wake = os.pipe()
        self.thread = threading.Thread(target=self.read, daemon=True)
        self.thread.start()
        test.addCleanup(self.close)

    def read(self):
        while self.wake[0] not in select.select([self.fd, self.wake[0]], [], [])[0]:
            with contextlib.suppress(BlockingIOError):
                more = os.read(self.fd, 1 << 20)
                self.data += more
                if not more:
                    break

    def pause(self):
        if self.is_reading:
            os.write(self.wake[1], b".")
            self.thread.join()
            os.read(self.wake[0], 1)
        self.is_reading = False

    def resume(self):
        self.is_reading = True
        self.thread = threading.Thread(target=self.read, daemon=True)
        self.thread.start()

    def close(self):
        if self.fd is not None:
            self.pause()
            for fd in (self.fd, *self.wake):
                os.close(fd)
        self.fd = None

    @property
    def lines(self):
        return bytes(self.data).decode(errors="replace").split("\n")[:-1]


class Pipe(Reader):
    """A named pipe, for standard output, standard error or the log."""

    def __init__(self, test, path, fault=None):
        if not path.exists():
            os.mkfifo(path)
        self.path = "/dev/full" if fault == "full" else path
        super().__init__(test, os.open(path, os.O_RDWR | os.O_NONBLOCK))

    def stuck(self):
        self.pause()
        with contextlib.suppress(BlockingIOError):
            while os.write(self.fd, b"\n" * 4096):
                pass

    def drain(self):
        self.pause()
        with contextlib.suppress(BlockingIOError):
            self.data += os.read(self.fd, 1 << 20)

    def closed(self):
        self.close()

    def full(self):
        """It has been so from the start."""

    def of(self, kind):
        return Output(self.lines).of(kind)

    def lost(self):
        return lost_in(self.of("gap"))


class Store:
    def __init__(self, test, path):
        self.test, self.path, self.pid = test, path, None

    def stuck(self):
        self.holder = sqlite3.connect(self.path, isolation_level=None, timeout=60)
        self.test.addCleanup(self.holder.close)
        self.holder.execute("BEGIN IMMEDIATE")

    def closed(self):
        self.path.unlink()

    def full(self):
        """No other output is a plain file."""
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    def resume(self):
        self.holder.close()

    def lost(self):
        return lost_in(gapwatch("query", "--json", "--records=gap", self.path).of("gap"))


class Webhook(Receiver):
    def __init__(self, test, fault=None):
        self.gate = threading.Event()
        self.gate.set()
        test.addCleanup(self.gate.set)
        super().__init__(test)
        if fault == "closed":
            self.url = f"http://127.0.0.1:{free_ports(1)[0]}/"

    @property
    def status(self):
        self.gate.wait()
        return self.answer

    @status.setter
    def status(self, answer):
        self.answer = answer

    def stuck(self):
        self.gate.clear()

    def closed(self):
        """It has been so from the start."""

    def full(self):
        self.status = 507

    def resume(self):
        self.status = 200
        self.gate.set()

    @property
    def alerts(self):
        return self.bodies[:]

    def lost(self):
        return lost_by(self.alerts)


class Command:
    def __init__(self, path):
        self.path, self.received = path, path.with_suffix(".jsonl")
        self.received.touch()
        self.resume()

    def become(self, script):
        fresh = self.path.with_suffix(".new")
        fresh.write_text(f"#!/bin/sh\n{script}\n")
        fresh.chmod(0o755)
        fresh.rename(self.path)

    def stuck(self):
        self.become("exec sleep 600")

    def closed(self):
        self.path.unlink()

    def full(self):
        self.become("exec cat >/dev/full")

    def resume(self):
        """It speaks too, which must not tie it to gapwatch's standard error."""
        self.become(f"ulimit -S -f unlimited; echo notified && exec cat >>{self.received}")

    @property
    def alerts(self):
        return Output(self.received.read_text().split("\n")[:-1]).of("alert")

    def lost(self):
        return lost_by(self.alerts)


class Page(Reader):
    """A client of /api/events."""

    def __init__(self, test, port):
        self.test, self.port = test, port
        super().__init__(test, self.connect(b"GET /api/events HTTP/1.0\r\nHost: localhost\r\n\r\n").detach())

    def connect(self, requests):
        client = socket.socket()
        self.test.addCleanup(client.close)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.connect(("127.0.0.1", self.port))
        client.sendall(requests)
        return client

    def stuck(self):
        """The events alone would not fill the kernel's buffers."""
        self.pause()
        self.connect(b"GET /timeline.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 400)

    def closed(self):
        self.close()

    def full(self):
        while b" 200 " in self.connect(b"GET /api/events HTTP/1.0\r\nHost: localhost\r\n\r\n").recv(20):
            pass

    def of(self, kind):
        return Output([line.removeprefix("data: ") for line in self.lines]).of(kind)

    def lost(self):
        return lost_in(self.of("gap"))


class Bus(Cluster):
    def __init__(self, box):
        super().__init__(box, 1)
        self.start()

    def stuck(self):
        self.servers[0].send_signal(signal.SIGSTOP)

    def closed(self):
        self.kill(0)

    def full(self):
        with self.connect() as client:
            config = client.request("$JS.API.STREAM.INFO.GAPWATCH")["config"] | {"max_msgs": 1, "discard": "new"}
            assert "error" not in client.request("$JS.API.STREAM.UPDATE.GAPWATCH", json.dumps(config).encode())

    def resume(self):
        self.servers[0].send_signal(signal.SIGCONT)
