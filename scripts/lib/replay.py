"""A scripted relay that serves a recorded kernel trace as if it were live: each packet appears when it closed.

Time moves on by one packet whenever the viewer has taken all that there is, so a replay is as fast as the viewer."""

import contextlib
import socket
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

CONNECT, LIST, ATTACH, NEXT_INDEX, GET_PACKET, GET_METADATA, NEW_STREAMS, CREATE_VIEWER = range(1, 9)
OK, RETRY, HUP, INDEX_ERROR = 1, 2, 3, 4
NO_NEW_METADATA, NEW_STREAMS_ERROR, NEW_STREAMS_HUP = 2, 3, 4
SESSION_ID = METADATA_ID = 1
STREAM = struct.Struct(">2QI4096s255s")
# Of lttng-modules 2.8 and later on a 64-bit machine: the packet's end, content bits and bits.
PACKET_CONTEXT = struct.Struct("<40x3Q")


class Packet(NamedTuple):
    end: int
    offset: int
    content_bits: int


def index_packets(data: bytes) -> list[Packet]:
    packets, offset = [], 0
    while offset < len(data):
        end, content_bits, bits = PACKET_CONTEXT.unpack_from(data, offset)
        packets.append(Packet(end, offset, content_bits))
        offset += bits // 8
    return packets


class Replay:
    """`edit` may change each reply, given its command, and `piece` is the most bytes that are sent at once."""

    def __init__(
        self, trace: Path, edit: Callable[[int, bytes], bytes] = lambda _, reply: reply, piece: int = 1 << 30
    ) -> None:
        self.edit, self.piece = edit, piece
        self.metadata = (trace / "metadata").read_bytes()
        self.files = dict(enumerate(sorted(trace.glob("channel*")), METADATA_ID + 1))
        self.data = {stream: path.read_bytes() for stream, path in self.files.items()}
        self.left = {stream: index_packets(data)[::-1] for stream, data in self.data.items()}
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"net://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self) -> None:
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=(self.server.accept()[0],), daemon=True).start()

    def serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests: BinaryIO
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as requests:
            while header := requests.read(16):
                size, command = struct.unpack(">QI4x", header)
                reply = self.edit(command, self.answer(command, requests.read(size)))
                for at in range(0, len(reply), self.piece):
                    connection.sendall(reply[at : at + self.piece])

    def next_index(self, stream: int) -> bytes:
        packet = Packet(0, 0, 0)
        status = RETRY if self.left[stream] else HUP
        if self.left[stream] and self.left[stream][-1].end == min(left[-1].end for left in self.left.values() if left):
            packet, status = self.left[stream].pop(), OK
        return struct.pack(
            ">7Q2I", packet.offset, 0, packet.content_bits, 0, packet.end, 0, 0, status, bool(self.metadata)
        )

    def answer(self, command: int, request: bytes) -> bytes:
        if command == CONNECT:
            return request
        if command == LIST:
            return struct.pack(">IQ3I64s255s", 1, SESSION_ID, 1000, 0, len(self.files), b"replayed", b"trace")
        if command == ATTACH:
            names = {METADATA_ID: "metadata"} | {stream: path.name for stream, path in self.files.items()}
            return struct.pack(">2I", OK, len(names)) + b"".join(
                STREAM.pack(stream, 1, stream == METADATA_ID, b"kernel", name.encode())
                for stream, name in names.items()
            )
        if command == NEXT_INDEX:
            return self.next_index(struct.unpack(">Q", request)[0])
        if command == GET_PACKET:
            stream, offset, size = struct.unpack(">2QI", request)
            return struct.pack(">3I", OK, size, 0) + self.data[stream][offset : offset + size]
        if command == GET_METADATA:
            part, self.metadata = self.metadata[:100_001], self.metadata[100_001:]
            return struct.pack(">QI", len(part), OK if part else NO_NEW_METADATA) + part
        if command == NEW_STREAMS and struct.unpack(">Q", request)[0] != SESSION_ID:
            return struct.pack(">2I", NEW_STREAMS_ERROR, 0)
        if command == NEW_STREAMS:
            return struct.pack(">2I", OK if any(self.left.values()) else NEW_STREAMS_HUP, 0)
        return struct.pack(">I", OK)
