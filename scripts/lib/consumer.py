"""Sends a simulated trace to a real lttng-relayd as a consumer daemon would, at the pace of the trace's own clock.

It speaks version 2.10 of the relay's protocol, the last that needs no trace chunks."""

import socket
import struct
import time
from pathlib import Path
from typing import NamedTuple

ADD_STREAM, CREATE_SESSION, VERSION, SEND_METADATA, CLOSE_STREAM, SEND_INDEX, STREAMS_SENT = 1, 2, 5, 6, 7, 13, 16
OK = 10
HOST = "simulated"
LIVE_TIMER_US = 100_000
PACKET_HEADER = struct.Struct("<4x6Q")  # As tests/support/tracer.c writes it.


class Packet(NamedTuple):
    end_ns: int
    cpu: int
    offset: int
    begin_ns: int
    content_bits: int
    bits: int
    sequence: int
    discarded: int


def list_packets(path: Path, cpu: int) -> list[Packet]:
    packets, offset = [], 0
    with path.open("rb") as file:
        while header := file.read(PACKET_HEADER.size):
            begin_ns, end_ns, *rest = PACKET_HEADER.unpack(header)
            packets.append(Packet(end_ns, cpu, offset, begin_ns, *rest))
            offset = file.seek(offset + packets[-1].bits // 8)
    return packets


class Consumer:
    """Makes a live session, which a viewer can attach to before `play`."""

    def __init__(self, control_port: int, data_port: int, name: str, trace: Path) -> None:
        self.paths = {int(path.name.split("_")[1]): path for path in trace.glob("channel0_*")}
        self.packets = sorted(packet for cpu, path in self.paths.items() for packet in list_packets(path, cpu))
        self.sent = dict.fromkeys(self.paths, 0)
        self.control = socket.create_connection(("127.0.0.1", control_port))
        self.control.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.data = socket.create_connection(("127.0.0.1", data_port))
        self.send(VERSION, struct.pack(">2I", 2, 10))
        self.control.recv(8, socket.MSG_WAITALL)
        self.ask(CREATE_SESSION, struct.pack(">255s64s2I", name.encode(), HOST.encode(), LIVE_TIMER_US, 0), 8)
        folder = f"{HOST}/{name}-20260101-000000/kernel"
        self.streams = {cpu: self.add_stream(folder, path.name) for cpu, path in self.paths.items()}
        self.metadata = self.add_stream(folder, "metadata")
        self.ask(STREAMS_SENT, b"")
        self.send(SEND_METADATA, struct.pack(">QI", self.metadata, 0) + (trace / "metadata").read_bytes())

    def send(self, command: int, body: bytes) -> None:
        self.control.sendall(struct.pack(">2Q2I", 0, len(body), command, 0) + body)

    def ask(self, command: int, body: bytes, answer_bytes: int = 0) -> int:
        self.send(command, body)
        reply = self.control.recv(answer_bytes + 4, socket.MSG_WAITALL)
        if int.from_bytes(reply[answer_bytes:], "big") != OK:
            raise RuntimeError(f"the relay refused the command {command}")
        return int.from_bytes(reply[:answer_bytes], "big")

    def add_stream(self, folder: str, name: str) -> int:
        return self.ask(ADD_STREAM, struct.pack(">264s4096s2Q", name.encode(), folder.encode(), 0, 0), 8)

    def play(self) -> None:
        """Sends each packet when it closed, or as soon after as it can."""
        files = {cpu: path.open("rb") for cpu, path in self.paths.items()}
        zero = time.monotonic() - min(packet.begin_ns for packet in self.packets) / 1e9
        for packet in self.packets:
            time.sleep(max(zero + packet.end_ns / 1e9 - time.monotonic(), 0))
            stream, number = self.streams[packet.cpu], self.sent[packet.cpu]
            self.data.sendall(struct.pack(">3Q2I", 0, stream, number, packet.bits // 8, 0))
            self.data.sendfile(files[packet.cpu], packet.offset, packet.bits // 8)
            index = (packet.bits, packet.content_bits, packet.begin_ns, packet.end_ns, packet.discarded)
            self.ask(SEND_INDEX, struct.pack(">10Q", stream, number, *index, 0, packet.cpu, packet.sequence))
            self.sent[packet.cpu] += 1
        for file in files.values():
            file.close()

    def close(self) -> None:
        """The relay then ends the session for its viewer at once, whatever that has yet to read."""
        for cpu, stream in self.streams.items():
            self.ask(CLOSE_STREAM, struct.pack(">Qq", stream, self.sent[cpu] - 1))
        self.ask(CLOSE_STREAM, struct.pack(">Qq", self.metadata, -1))
        self.data.close()
        self.control.close()
