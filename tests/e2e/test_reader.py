"""`analyze --reader babeltrace`, against the native reader."""

import os
import shutil
import struct
import unittest

from harness import RECORDING, analyze, gapwatch, needs_shared, scratch, unpack
from test_repair import IS_THOROUGH, PUBLIC, TWINS

SAME = ("source", "events", "events_lost", "packets_lost", "begin_ns", "end_ns", "complete")
PACKET_SIZE, SEQUENCE, DISCARDED = 56, 64, 72


def rewrite(change):
    """The recording, with the sequence number and the discard counter of CPU 0's packets changed."""
    trace = shutil.copytree(RECORDING, scratch() / "trace")
    data, offsets = bytearray((trace / "channel0_0").read_bytes()), [0]
    while (end := offsets[-1] + struct.unpack_from("<Q", data, offsets[-1] + PACKET_SIZE)[0] // 8) < len(data):
        offsets.append(end)
    for index, offset in enumerate(offsets):
        struct.pack_into("<QQ", data, offset + SEQUENCE, *change(index))
    (trace / "channel0_0").write_bytes(data)
    return trace


COUNTERS = {
    "loss in the first packet": lambda i: (i, 7 if i < 3 else 12),
    "a baseline": lambda i: (i + 40, 500 if i < 3 else 509),
    "false zeros": lambda i: (i, (0, 10, 0, 0, 25)[min(i, 4)]),
    "a false zero after a baseline": lambda i: (i + 9, (100, 110, 0, 125)[min(i, 3)]),
    "missing packets": lambda i: (i if i < 3 else i + 4, 0),
}


class Reader(unittest.TestCase):
    def assert_agree(self, folder, records="source,gap,summary"):
        native, second = (analyze(folder, "--records", records, "--reader", name) for name in ("native", "babeltrace"))
        self.assertEqual((second.status, second.stderr), (native.status, native.stderr))
        self.assertEqual(second.of("source"), native.of("source"))
        self.assertEqual(*([[it[key] for key in SAME] for it in run.of("summary")] for run in (second, native)))
        wide = second.of("gap")
        for gap in native.of("gap"):
            place = [it for it in wide if all(it[key] == gap[key] for key in ("trace", "channel", "cpu", "cause"))]
            covers = [it for it in place if it["begin_ns"] <= gap["begin_ns"] and gap["end_ns"] <= it["end_ns"]]
            self.assertTrue(covers, gap)
        return native, second

    def test_totals_are_the_same_and_windows_no_narrower(self):
        native, second = self.assert_agree(RECORDING)
        self.assertGreater(second.summary["events_lost"], 0)
        self.assertEqual(second.summary["unexplained"], 0)
        self.assertTrue(0 < second.summary["certain_share"]["cpu"] <= native.summary["certain_share"]["cpu"])

    def test_counters_are_read_alike_and_survive_a_repair(self):
        for name, change in COUNTERS.items():
            with self.subTest(name):
                trace, copy = rewrite(change), scratch()
                native, _ = self.assert_agree(trace)
                self.assertEqual(gapwatch("repair", trace, "--output", copy).status, 0)
                for key in ("events_lost", "packets_lost"):
                    self.assertEqual(analyze(copy).summary[key], native.summary[key])

    def test_lttng_usts_stale_counter_is_allowed_for(self):
        counters = (0, 0, 0, 5, 5, 9, 9, 9, 14)
        trace = rewrite(lambda i: (i, counters[min(i, len(counters) - 1)]))
        believed, _ = self.assert_agree(trace)
        metadata = trace / "metadata"
        metadata.write_bytes(metadata.read_bytes().replace(b'"lttng-modules"', b'"lttng-ust"    '))
        doubted, second = self.assert_agree(trace)
        self.assertGreater(len(doubted.of("gap")), len(believed.of("gap")))
        self.assertEqual([gap["events_lost"] for gap in second.of("gap") if gap["cpu"] == 0], [5, 4, 5])

    def test_a_window_counts_the_same_events(self):
        counts = [
            analyze(RECORDING, "--from", "+100ms", "--to", "+250ms", "--reader", name).summary["events"]
            for name in ("native", "babeltrace")
        ]
        self.assertTrue(0 < counts[0] == counts[1] < analyze(RECORDING).summary["events"])

    def test_a_store_takes_the_trace_as_complete(self):
        store = scratch() / "store.db"
        summary = analyze(RECORDING, "--reader", "babeltrace", "--store", store).summary
        (totals,) = gapwatch("query", store, "--totals", "--json").of("totals")
        self.assertEqual((totals["complete"], totals["events"]), (True, summary["events"]))

    def test_what_the_library_cannot_read_is_an_error(self):
        trace = shutil.copytree(RECORDING, scratch() / "trace")
        data = bytearray((trace / "channel0_1").read_bytes())
        data[9000:9400] = b"\xee" * 400
        (trace / "channel0_1").write_bytes(data)
        output = analyze(trace, "--reader", "babeltrace")
        self.assertEqual((output.status, output.summary["complete"]), (2, False))
        self.assertIn("channel0_1", output.stderr)
        self.assertGreater(output.summary["events"], 0)
        (trace / "metadata").write_text("/* CTF 1.8 */ trace {")
        its_parser_leaks = os.environ | {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}
        self.assertIn("cannot open", gapwatch("analyze", trace, "--reader", "babeltrace", env=its_parser_leaks).stderr)
        self.assertIn("neither native nor babeltrace", analyze(trace, "--reader", "other").stderr)

    @needs_shared
    def test_recordings_agree(self):
        folders = [unpack("twins", name) / "lossy" for name in TWINS]
        folders += [unpack("public", name) for name in PUBLIC + ("hello-lost", "scp-src")[: 1 + IS_THOROUGH]]
        for folder in folders:
            with self.subTest(folder):
                self.assert_agree(folder)

    @needs_shared
    def test_without_loss_the_timeline_is_the_same(self):
        native, second = self.assert_agree(unpack("public", "wget"), "source,interval,thread,summary")
        self.assertGreater(len(native.lines), 1000)
        self.assertTrue(sorted(second.lines) == sorted(native.lines))

    @needs_shared
    def test_ctf_2_is_refused_by_name(self):
        output = analyze(unpack("public", "ctf2-trace-with-index"), "--reader", "babeltrace")
        self.assertEqual(output.status, 2)
        self.assertIn("CTF 2", output.stderr)
