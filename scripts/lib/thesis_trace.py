"""The thesis's own evaluation: 63 events of three objects, with every run of a few events deleted in turn."""

import json
import struct
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

NAMES = "ABCD"
MODEL = """
name: object
key: obj_id
states: [s1, s2, s3, s4]
transitions:
  - {event: A, from: s1, to: s2}
  - {event: A, from: s2, to: s1}
  - {event: B, from: [s2, s4], to: s3}
  - {event: C, from: s3, to: s4}
  - {event: D, from: s4, to: s1}
"""
METADATA = """/* CTF 1.8 */
typealias integer { size = 64; } := u64;
trace { byte_order = le; };
env { domain = "ust"; };
stream {
    packet.context := struct { u64 timestamp_begin; u64 timestamp_end; u64 packet_size; u64 events_discarded; };
    event.header := struct { u64 id; u64 timestamp; };
};
""" + "".join(
    f"event {{ name = {name}; id = {at}; fields := struct {{ u64 obj_id; }}; }};\n" for at, name in enumerate(NAMES)
)

Event = tuple[int, str, int]  # time, name, object


def read_events(folder: Path) -> list[Event]:
    (path,) = folder.glob("*.xml")
    return [
        (1000 * int(event.attrib["timestamp"]), event.attrib["name"], int(event[0].attrib["value"]))
        for event in ElementTree.parse(path).getroot()
    ]


def packet(events: list[Event], end: int, discarded: int) -> bytes:
    body = b"".join(struct.pack("<3Q", NAMES.index(name), time, key) for time, name, key in events)
    return struct.pack("<4Q", events[0][0], end, 8 * (32 + len(body)), discarded) + body


def evaluate(gapwatch: Path, folder: Path, strategy: str, count: int) -> tuple[float, float]:
    """Returns precision and recall. An event is right if one of its name and object was deleted."""
    events = read_events(folder)
    right = inferred = deleted = 0
    with tempfile.TemporaryDirectory() as work:
        Path(work, "metadata").write_text(METADATA)
        Path(work, ".model").write_text(MODEL)
        for at in range(1, len(events) - count):
            before, gone, after = events[:at], events[at : at + count], events[at + count :]
            Path(work, "stream").write_bytes(packet(before, after[0][0], count) + packet(after, after[-1][0], count))
            lines = subprocess.run(
                [
                    gapwatch,
                    "analyze",
                    "--json",
                    "--records",
                    "inferred",
                    "--strategy",
                    strategy,
                    "--model",
                    Path(work, ".model"),
                    work,
                ],
                stdout=subprocess.PIPE,
            ).stdout.splitlines()
            found = Counter((row["name"], row["fields"]["obj_id"]) for row in map(json.loads, lines))
            right += (found & Counter(event[1:] for event in gone)).total()
            inferred += found.total()
            deleted += count
    return right / inferred, right / deleted
