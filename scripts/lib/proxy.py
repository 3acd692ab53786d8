"""A proxy on loopback that cuts, stalls and fragments the connections to a relay's live port."""

import contextlib
import random
import select
import socket
import threading
import time
from collections.abc import Iterator


class Proxy:
    """With a seed, each connection meets random faults until `is_rough` is cleared."""

    def __init__(self, port: int, seed: int | None = None) -> None:
        self.port, self.random = port, random.Random(seed)
        self.is_rough, self.is_down = seed is not None, False
        self.cuts = 0
        self.sockets: set[socket.socket] = set()
        self.flowing = threading.Event()
        self.flowing.set()
        self.stalled: set[socket.socket] = set()
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"net://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self) -> None:
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()
        self.release()
        self.flowing.set()
        self.cut()

    def cut(self) -> None:
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        self.is_down = True
        self.cut()
        yield
        self.is_down = False

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Nothing passes and nothing is lost, as when the relay stands still."""
        self.flowing.clear()
        yield
        self.flowing.set()

    def stall(self) -> None:
        """The present connections carry nothing more, not even their end, until `release`. New ones work."""
        self.stalled = set(self.sockets)

    def release(self) -> None:
        self.stalled = set()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                arguments = (self.server.accept()[0], random.Random(self.random.random()))
                threading.Thread(target=self.serve, args=arguments, daemon=True).start()

    def serve(self, viewer: socket.socket, dice: random.Random) -> None:
        self.sockets.add(viewer)
        with contextlib.suppress(OSError), viewer, socket.create_connection(("127.0.0.1", self.port)) as relay:
            for end in (viewer, relay):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # From within the handshake to well into the packets.
            bytes_left = int(2 ** dice.uniform(4, 12) if dice.random() < 0.2 else 2 ** dice.uniform(13, 18))
            while not self.is_down:
                source = select.select([viewer, relay], [], [])[0][0]
                self.flowing.wait()
                while viewer in self.stalled:
                    time.sleep(0.02)
                data = source.recv(65536)
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                if not data or self.is_down:
                    break
                target = relay if source is viewer else viewer
                if not self.is_rough:
                    target.sendall(data)
                    continue
                self.send_roughly(target, data[:bytes_left], dice)
                bytes_left -= len(data)
                if bytes_left <= 0:
                    self.cuts += 1
                    break
        self.sockets.discard(viewer)

    @staticmethod
    def send_roughly(target: socket.socket, data: bytes, dice: random.Random) -> None:
        while data:
            length = dice.choice((1, 7, 100, 3000, 65536))
            target.sendall(data[:length])
            data = data[length:]
            if dice.random() < 0.004:
                time.sleep(dice.uniform(0, 0.15))
