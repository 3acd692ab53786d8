"""Private NATS servers on loopback, and as much of a client as it takes to look inside them."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
from typing import Any

from sandbox import Process, Sandbox, free_ports, is_listening, wait_for

SERVER = shutil.which("nats-server") or "/usr/sbin/nats-server"


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=10)
        self.file = self.socket.makefile("rb")
        self.socket.sendall(b'CONNECT {"verbose":false,"headers":true,"no_responders":true}\r\nSUB reply 1\r\n')

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
        self.socket.close()

    def send(self, subject: str, body: bytes, header: str = "") -> None:
        head = f"NATS/1.0\r\n{header}\r\n\r\n".encode() if header else b""
        line = f"HPUB {subject} reply {len(head)}" if header else f"PUB {subject} reply"
        self.socket.sendall(f"{line} {len(head + body)}\r\n".encode() + head + body + b"\r\n")

    def receive(self) -> Any:
        """The next reply, which is empty if nothing took the request."""
        while line := self.file.readline():
            if line.startswith(b"PING"):
                self.socket.sendall(b"PONG\r\n")
            elif line.startswith((b"MSG", b"HMSG")):
                body = self.file.read(int(line.split()[-1]) + 2)
                return json.loads(body) if line.startswith(b"MSG") else {}
        raise ConnectionError("the server hung up")

    def request(self, subject: str, body: bytes = b"") -> Any:
        self.send(subject, body)
        return self.receive()

    def messages(self) -> list[tuple[str, bytes]]:
        """The subject and body of all that the stream holds."""
        last = self.request("$JS.API.STREAM.INFO.GAPWATCH")["state"]["last_seq"]
        replies = [self.request("$JS.API.STREAM.MSG.GET.GAPWATCH", b'{"seq":%d}' % (n + 1)) for n in range(last)]
        held = [reply["message"] for reply in replies if "message" in reply]
        return [(message["subject"], base64.b64decode(message.get("data", ""))) for message in held]


class Cluster:
    """Its servers end with the sandbox. `settings` is added to the configuration of each."""

    def __init__(self, box: Sandbox, size: int, settings: str = "") -> None:
        self.box = box
        ports = free_ports(2 * size)
        self.ports, route_ports = ports[:size], ports[size:]
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in self.ports)
        self.servers: dict[int, Process] = {}
        self.folder = box.folder / f"nats-{ports[0]}"
        self.folder.mkdir()
        routes = json.dumps([f"nats://127.0.0.1:{port}" for port in route_ports])
        for node, port in enumerate(self.ports):
            peers = f'cluster {{ name: test, listen: "127.0.0.1:{route_ports[node]}", routes: {routes} }}'
            (self.folder / f"{node}.conf").write_text(
                f'server_name: "{node}"\nlisten: "127.0.0.1:{port}"\n'
                f'jetstream {{ store_dir: "{self.folder}/{node}" }}\n'
                f"{peers if size > 1 else ''}\n{settings}\n"
            )

    def start(self, *nodes: int) -> "Cluster":
        for node in nodes or range(len(self.ports)):
            command = [SERVER, "-c", f"{self.folder}/{node}.conf", "-l", f"{self.folder}/{node}.log"]
            self.servers[node] = self.box.start(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: all(is_listening(self.ports[node]) for node in self.servers), "nats-server")
        return self

    def kill(self, node: int) -> None:
        server = self.servers.pop(node)
        server.kill()
        server.wait()

    def connect(self) -> Client:
        return Client(self.ports[min(self.servers)])

    def stream(self) -> Any:
        """Waits until it exists and has a leader. During an election, requests get no reply."""
        info: dict[str, Any] = {}

        def is_led() -> bool:
            with contextlib.suppress(TimeoutError), self.connect() as client:
                info.update(client.request("$JS.API.STREAM.INFO.GAPWATCH"))
            return "leader" in info.get("cluster", {})

        wait_for(is_led, "the stream", 120)
        return info
