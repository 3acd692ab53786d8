"""The first inputs of each fuzz target, made from the project's own recordings, models and simulator."""

import json
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import replay
from sandbox import ROOT

POOL = ROOT / "tests/fuzz/pool"
POOL_MODEL = ROOT / "configs/models/worker-pool.yaml"
PER_CHANNEL = ROOT / "tests/data/per-channel"
RECORDING = ROOT / "recordings/hackbench"
SEPARATOR = b"\n--8<--\n"
SIMULATED_HEADER = struct.Struct("<I6Q")


def metadata_text(trace: Path) -> bytes:
    data, text, at = (trace / "metadata").read_bytes(), b"", 0
    while at < len(data):
        content_bits, bits = struct.unpack_from("<2I", data, at + 24)
        text += data[at + 37 : at + content_bits // 8]
        at += bits // 8
    return text


def kernel_metadata(events: bytes) -> bytes:
    """The recording's metadata, with only the events whose names match."""
    head, *classes = metadata_text(RECORDING).split(b"\nevent {")
    return b"\nevent {".join([head, *(text for text in classes if re.match(rb'\s*name = "(%s)"' % events, text))])


def unindented(text: bytes) -> bytes:
    return re.sub(rb"\n *", b"", text)


def in_ctf2(build: Path, metadata: bytes) -> bytes:
    return unindented(subprocess.check_output([build / "tests/to-ctf2", "/dev/stdin"], input=metadata))


def simulated_trace(build: Path) -> list[bytes]:
    """The files of a small kernel trace. Each stream's one packet comes twice more, after losses of both kinds."""
    with tempfile.TemporaryDirectory() as work:
        subprocess.run([build / "tests/synthesize", f"{work}/trace", "2", "4", "60", "lossless"], check=True)
        files = [Path(work, "trace/metadata").read_bytes()]
        for data in map(Path.read_bytes, sorted(Path(work, "trace").glob("channel*"))):
            magic, begin, end, bits, *_ = SIMULATED_HEADER.unpack_from(data)
            files.append(
                b"".join(
                    SIMULATED_HEADER.pack(magic, begin + (n << 32), end + (n << 32), bits, bits, n, 3 * n)
                    + data[SIMULATED_HEADER.size : bits // 8]
                    for n in (0, 1, 3)
                )
            )
        return files


def tsdl(_: Path) -> list[bytes]:
    kernel = kernel_metadata(b"sched_switch|syscall_entry_connect")
    return [(POOL / "metadata").read_bytes(), metadata_text(POOL), kernel]


def ctf2(build: Path) -> list[bytes]:
    at_n = {"path": ["n"]}
    byte = {"type": "fixed-length-bit-array", "length": 8, "byte-order": "big-endian", "bit-order": "first-to-last"}
    classes = {
        "n": {"type": "variable-length-unsigned-integer", "mappings": {"all": [[0, 2**64 - 1]]}},
        "optional": {"type": "optional", "selector-field-location": at_n, "field-class": "byte"},
        "wide": {"type": "null-terminated-string", "encoding": "utf-16be"},
        "blob": {"type": "dynamic-length-blob", "length-field-location": ["event-record-payload", "n"]},
        "array": {"type": "dynamic-length-array", "length-field-location": at_n, "element-field-class": "byte"},
    }
    payload = {"type": "structure", "member-classes": [{"name": name, "field-class": c} for name, c in classes.items()]}
    unused_by_lttng: list[object] = [
        {"type": "preamble", "version": 2},
        {"type": "field-class-alias", "name": "byte", "field-class": byte},
        {"type": "data-stream-class"},
        {"type": "event-record-class", "payload-field-class": payload},
    ]
    return [
        *(in_ctf2(build, seed) for seed in tsdl(build)[1:]),
        unindented((PER_CHANNEL / "metadata").read_bytes()),
        "".join(f"\x1e{json.dumps(fragment)}\n" for fragment in unused_by_lttng).encode(),
    ]


def decoder(build: Path) -> list[bytes]:
    pool = [path.read_bytes() for path in sorted(POOL.glob("jobs_*"))]
    simulated = simulated_trace(build)
    traces = [[metadata_text(POOL), *pool], simulated, [in_ctf2(build, simulated[0]), *simulated[1:]]]
    traces.append([unindented((PER_CHANNEL / "metadata").read_bytes()), (PER_CHANNEL / "jobs_0_0").read_bytes()])
    return [SEPARATOR.join(files) for files in traces]


def pack_reply(command: int, reply: bytes) -> bytes:
    packed = reply.replace(b"\xfe", b"\xfd").replace(bytes(64), b"\xfe")
    return struct.pack("<BH", command, len(packed)) + packed


def live(build: Path) -> list[bytes]:
    """The replies to one viewer of the simulated trace, in the form that tests/fuzz/live.c describes."""
    metadata, stream, _ = simulated_trace(build)
    size = len(stream) // 3
    listed = b"".join(
        struct.pack(">2QI4096s255s", number, 1, name == b"metadata", b"kernel", name)
        for number, name in enumerate((b"metadata", b"channel0_0"), 1)
    )

    def index(status: int, offset: int = 0, flags: int = 0) -> tuple[int, bytes]:
        return replay.NEXT_INDEX, struct.pack(">7Q2I", offset, 8 * size, 8 * size, 0, 1 << 34, 0, 0, status, flags)

    replies = [
        (replay.CONNECT, struct.pack(">Q3I", 1, 2, 13, 1)),
        (replay.LIST, struct.pack(">IQ3I64s255s", 1, 1, 1000, 0, 2, b"host", b"session")),
        (replay.CREATE_VIEWER, struct.pack(">I", replay.OK)),
        (replay.ATTACH, struct.pack(">2I", replay.OK, 2) + listed),
        (replay.GET_METADATA, struct.pack(">QI", len(metadata), replay.OK) + metadata),
        *4 * [(replay.GET_METADATA, struct.pack(">QI", 0, replay.NO_NEW_METADATA))],
        *(index(replay.OK, n * size, n) for n in range(3)),
        *((replay.GET_PACKET, struct.pack(">3I", replay.OK, size, 0) + stream[n * size :][:size]) for n in range(3)),
        *map(index, (replay.RETRY, 5, replay.HUP)),
        *((replay.NEW_STREAMS, struct.pack(">2I", status, 0)) for status in 6 * [2] + 3 * [replay.NEW_STREAMS_HUP]),
    ]
    cut = replies.index(index(replay.OK, size, 1))
    broken = [*replies[: cut + 1], (replay.NEXT_INDEX, b""), replies[cut + 2], *replies]
    return [b"".join(pack_reply(*reply) for reply in series) for series in (replies, broken)]


def model(_: Path) -> list[bytes]:
    return [re.sub(rb"#.*", b"", path.read_bytes()) for path in sorted((ROOT / "configs/models").glob("*.yaml"))]


def store(build: Path) -> list[bytes]:
    batches: list[list[object]] = [[40], [300], [1500], [60, RECORDING], [100, POOL, POOL_MODEL]]
    return [subprocess.check_output([build / "tests/batch-of", *map(str, batch)]) for batch in batches]


TARGETS: dict[str, Callable[[Path], list[bytes]]] = {
    make.__name__: make for make in (tsdl, ctf2, decoder, live, model, store)
}


def write_seeds(target: str, build: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target](build)):
        (folder / f"seed-{number}").write_bytes(seed)
