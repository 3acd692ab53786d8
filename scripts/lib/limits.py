"""Inputs just past each stated limit, and what the refusal must say."""

import json
import os
import resource
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

CAP_BYTES = 256 << 20
TSDL = """typealias integer { size = 8; } := u8; typealias integer { size = 64; } := u64;
trace { byte_order = le; packet.header := struct { u64 stream_instance_id; }; };
stream { packet.context := struct { u64 packet_size; }; };
event { name = first; };
"""
CTF2 = '\x1e{"type": "preamble", "version": 2}\x1e{"type": "data-stream-class"}\x1e{"type": "event-record-class"}'
MODEL = "{name: worker, key: vtid, states: [a], transitions: [{event: first, from: a, to: a}]}"
WIDE = "typealias struct { u8 %s; } := wide;\n" % ", ".join(f"f{i}" for i in range(16000))


class Limit(NamedTuple):
    name: str
    message: str
    make: Callable[[Path], object]  # Fills a folder. Any YAML file in it is given as a model.
    is_large: bool = False


def metadata(head: str, parts: Callable[[], Iterable[str]]) -> Callable[[Path], object]:
    return lambda folder: (folder / "metadata").write_text(head + "".join(parts()))


def alias(cls: str) -> str:
    return f'\x1e{{"type": "field-class-alias", "name": "a", "field-class": {cls}}}'


def nested_json(depth: int) -> str:
    return depth * '{"type": "static-length-array", "length": 1, "element-field-class": ' + '"a"' + depth * "}"


def huge_metadata(folder: Path) -> None:
    (folder / "metadata").write_text(TSDL)
    os.truncate(folder / "metadata", (64 << 20) + 1)


def huge_packet(folder: Path) -> None:
    (folder / "metadata").write_text(TSDL)
    (folder / "chan_0").write_bytes(struct.pack("<2Q", 0, 8 * ((1 << 30) + 1)))
    os.truncate(folder / "chan_0", (1 << 30) + 1)


def many_streams(folder: Path) -> None:
    (folder / "metadata").write_text(TSDL)
    for number in range(65537):
        (folder / f"chan_{number}").write_bytes(struct.pack("<2Q", number, 128))


def many_models(folder: Path) -> None:
    for number in range(28):
        model(lambda: MODEL.replace("worker", f"m{number}"), f"model{number}.yaml")(folder)


def model(text: Callable[[], str], name: str = "model.yaml") -> Callable[[Path], object]:
    return lambda folder: ((folder / "metadata").write_text(TSDL), (folder / name).write_text(text()))


def events(count: int, fields: str) -> Iterable[str]:
    return (f"event {{ name = e; id = {i + 1}; fields := {fields}; }};" for i in range(count))


def high_ids() -> Iterable[str]:
    return (f"stream {{ id = {i}; }}; event {{ name = e; stream_id = {i}; id = 500000; }};" for i in range(99))


def many_labels() -> Iterable[str]:
    mappings = json.dumps({"a": 50000 * [[0, 0]]}, separators=(",", ":"))
    for i in range(60):
        yield alias(f'{{"type": "variable-length-signed-integer", "user": {i}, "mappings": {mappings}}}')


LIMITS = [
    Limit("metadata", "larger than the limit of 64 MiB", huge_metadata),
    Limit("one declaration", "a declaration has more than 8 MiB", metadata(TSDL, lambda: ["/*", (8 << 20) * "x"])),
    Limit("JSON values", "more than 4194304 JSON values", metadata(CTF2, many_labels), is_large=True),
    Limit("JSON values of a fragment", "262144 JSON values", metadata(CTF2, lambda: [alias("[" + 140000 * "{},")])),
    Limit(
        "declarations",
        "more than 262144 declarations",
        metadata(TSDL, lambda: (f"typealias u8 := t{i};" for i in range(1 << 18))),
        is_large=True,
    ),
    Limit(
        "memory of the declarations",
        "need more than 64 MiB",
        metadata(TSDL, lambda: (f"typealias struct {{ u8 a{40 * '[1]'}; }} := t{i};" for i in range(20000))),
    ),
    Limit("fields of all events", "too many fields", metadata(TSDL + WIDE, lambda: events(5000, "wide")), True),
    Limit("nesting", "nested more than 48 deep", metadata(TSDL, lambda: [10**5 * "struct { ", 10**5 * "}", ";"])),
    Limit("nesting, CTF 2", "nested more than 48 deep", metadata(CTF2, lambda: [alias(nested_json(49))])),
    Limit("nesting of JSON", "depth", metadata(CTF2, lambda: [alias(nested_json(50000))])),
    Limit("fields", "more than 16384 fields", metadata(TSDL + WIDE, lambda: events(1, "struct { wide a, b; }"))),
    Limit("name", "more than 512 bytes", metadata(TSDL, lambda: events(1, f"struct {{ u8 {513 * 'x'}; }}"))),
    Limit("event ids", "past the limit of 524288", metadata(TSDL, high_ids)),
    Limit("channels", "more than 4096 channels", metadata(TSDL, lambda: (f"stream {{id={i};}};" for i in range(4097)))),
    Limit("clocks", "more than 1024 clocks", metadata(TSDL, lambda: (f"clock {{name=c{i};}};" for i in range(1025)))),
    Limit("packet", "at most 1 GiB", huge_packet),
    Limit("streams", "at most 65536 streams", many_streams, is_large=True),
    Limit("models", "at most 27", many_models),
    Limit("model file", "larger than the limit of 1024 KiB", model(lambda: ((1 << 20) + 1) * "#")),
    Limit("nesting of a model", "nested", model(lambda: "name: " + 10**6 * "[")),
]


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))


def prepare(limit: Limit, folder: Path) -> list[str | Path]:
    """Returns gapwatch's arguments."""
    limit.make(folder)
    return ["analyze", folder, *(f"--model={path}" for path in folder.glob("*.yaml"))]
