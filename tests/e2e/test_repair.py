"""`repair`, judged by what babeltrace2 reads from the copy."""

import itertools
import os
import re
import resource
import shutil
import struct
import subprocess
import unittest

from ctf2 import as_ctf2
from harness import RECORDING, ROOT, analyze, gapwatch, needs_shared, scratch, unpack

ALL_TWINS = ("forks", "database", "overwrite", "periodic", "pipes", "scheduler-only")
ALL_PUBLIC = ("multi-domains", "big-endian", "empty-sequence", "session-rotation", "tracefile-rotation", "wget")
ALL_PUBLIC += ("arm32", "apt", "cat-kernel-ust", "many-threads", "ros2", "sched-switch", "snapshot-cafe")
IS_THOROUGH = bool(os.environ.get("GAPWATCH_ALL_TRACES"))
TWINS = ALL_TWINS if IS_THOROUGH else ALL_TWINS[:1]
PUBLIC = ALL_PUBLIC if IS_THOROUGH else ALL_PUBLIC[:4]
MARK = "gapwatch_inferred = 1"


class Read:
    """A trace as babeltrace2 prints it."""

    def __init__(self, folder):
        command = ["babeltrace2", "--clock-seconds", "--no-delta", folder]
        done = subprocess.run(command, check=True, capture_output=True, encoding="latin-1")
        self.folder, self.lines = folder, done.stdout.splitlines()
        self.inferred = [line for line in self.lines if MARK in line]
        self.losses = sorted(re.findall(r"Tracer discarded (\d+ \w+)", done.stderr))

    def recorded(self):
        """In two forms: babeltrace2 2.0.4 prints stale text for an empty string, and print-events no array's items."""
        exact = subprocess.run(
            [ROOT / "build-test/tests/print-events", "native", self.folder], check=True, capture_output=True
        ).stdout.splitlines()
        return sorted(re.sub(r'"(\\.|[^"\\])*"', "", line) for line in self.lines if MARK not in line) + sorted(
            (line for line in exact if b" gapwatch_inferred=1" not in line), key=lambda line: line.split(None, 2)[1::-1]
        )

    def breaks(self):
        running, count = {}, 0
        for line in self.lines:
            if found := re.search(r" sched_switch: { cpu_id = (\d+).* prev_tid = (\d+).* next_tid = (\d+)", line):
                count += running.get(found[1], found[2]) != found[2]
                running[found[1]] = found[3]
        return count


def facts(line):
    found = re.match(r"\[(\d+)\.(\d+)\] \S+ (\S+): { cpu_id = (\d+).* gapwatch_confidence = ([\d.]+)", line)
    return int(found[1] + found[2]), found[3], int(found[4]), float(found[5])


def inferred_in(folder):
    records = analyze(folder, "--records", "inferred").of("inferred")
    return sorted((it["time_ns"], it["name"], it["cpu"], it["confidence"]) for it in records)


def add_empty_channel(trace):
    text = subprocess.check_output(["babeltrace2", "-o", "ctf-metadata", trace], text=True)
    stream = re.search(r"^stream {.*?^};", text, re.MULTILINE | re.DOTALL)[0]
    (trace / "metadata").write_text("/* CTF 1.8 */\n" + text + stream.replace("id = 0;", "id = 1;"))
    for path in trace.glob("channel0_*"):
        header = bytearray(path.read_bytes()[:84])
        struct.pack_into("<I", header, 20, 1)
        struct.pack_into("<4Q", header, 48, 8 * len(header), 8 * len(header), 0, 0)
        path.with_name(path.name.replace("channel0", "other")).write_bytes(header)


class Repair(unittest.TestCase):
    def repair(self, folder, *arguments):
        copy = scratch() / "copy"
        output = gapwatch("repair", folder, "--output", copy, *arguments)
        self.assertEqual((output.status, output.stderr), (0, ""))
        return copy, output

    def assert_same_events(self, before, after):
        pairs = itertools.zip_longest(before.recorded(), after.recorded())
        self.assertIsNone(next((pair for pair in pairs if pair[0] != pair[1]), None))

    def assert_repaired(self, folder):
        copy, output = self.repair(folder)
        before, after = Read(folder), Read(copy)
        self.assertGreater(before.breaks(), 0)
        self.assertEqual(after.breaks(), 0)
        self.assert_same_events(before, after)
        self.assertEqual(after.losses, before.losses)
        self.assertTrue(sorted(map(facts, after.inferred)) == inferred_in(folder))
        self.assertIn("other tools will take them for fact", output.text)
        return copy, after

    def test_the_copy_has_every_recorded_event_and_an_unbroken_schedule(self):
        copy, after = self.assert_repaired(RECORDING)
        switches = [line for line in after.inferred if " sched_switch:" in line]
        self.assertTrue(any('_comm = "hackbench"' in line and 'gapwatch_unknown = "-"' in line for line in switches))
        self.assertTrue(any(re.search(r'ret = 0.*gapwatch_unknown = "ret\b', line) for line in after.inferred))

        original, again = analyze(RECORDING).summary, analyze(copy)
        self.assertEqual(again.summary["events"], original["events"] + original["inferred"])
        self.assertEqual(again.summary["events_lost"], original["events_lost"])
        self.assertEqual(set(again.summary["certain_share"].values()), {0})
        self.assertIn("repair the original", gapwatch("repair", copy, "--output", scratch()).stderr)

    def test_ctf_2_gives_the_same_copy_as_ctf_1_8(self):
        (older, _), (newer, _) = self.repair(RECORDING), self.repair(as_ctf2(RECORDING))
        self.assertEqual(Read(newer).lines, Read(older).lines)

    @needs_shared
    def test_each_event_goes_to_its_own_cpu_and_channel(self):
        trace = shutil.copytree(unpack("twins", "forks") / "lossy", scratch() / "trace")
        add_empty_channel(trace)
        self.assert_repaired(trace)

    @needs_shared
    def test_twins_are_repaired(self):
        for name in TWINS:
            with self.subTest(name):
                self.assert_repaired(unpack("twins", name) / "lossy")

    @needs_shared
    def test_published_traces_are_copied_exactly(self):
        for name in PUBLIC:
            with self.subTest(name):
                folder = unpack("public", name)
                copy, _ = self.repair(folder)
                before, after = Read(folder), Read(copy)
                self.assert_same_events(before, after)
                self.assertEqual(after.losses, before.losses)

    def test_min_confidence_leaves_out_the_less_likely_and_says_what_that_breaks(self):
        copy, output = self.repair(RECORDING, "--min-confidence", "80%")
        after, every = Read(copy), inferred_in(RECORDING)
        wanted = [event for event in every if event[3] >= 0.8]
        self.assertTrue(0 < len(wanted) < len(every))
        self.assertEqual(sorted(map(facts, after.inferred)), wanted)
        self.assertIn(f"{len(every) - len(wanted):,} below --min-confidence", output.text)
        self.assertIn(f"{after.breaks():,} break", output.text)

    def test_nothing_is_overwritten(self):
        trace, full = shutil.copytree(RECORDING, scratch() / "trace"), scratch()
        (full / "notes").write_text("mine")
        (full / "link").symlink_to(trace)
        before = {path: path.read_bytes() for path in trace.iterdir()}
        for target, cause in (
            (trace, "is in the trace"),
            (trace / "new/folder", "is in the trace"),
            (full / "link/new", "is in the trace"),
            (full / "absent/../link/new", "absent"),
            (trace.parent, "is not empty"),
            (full, "is not empty"),
            (full / "notes", "Not a directory"),
        ):
            output = gapwatch("repair", trace, "--output", target)
            self.assertEqual(output.status, 2, target)
            self.assertIn(cause, output.stderr)
        self.assertEqual({path: path.read_bytes() for path in trace.iterdir()}, before)
        self.assertIn("--output DIR", gapwatch("repair", trace).stderr)

    def test_a_failure_leaves_no_half_of_a_trace(self):
        trace, copy = shutil.copytree(RECORDING, scratch() / "trace"), scratch()
        output = gapwatch(
            *("repair", trace, "--output", copy),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
        )
        self.assertEqual((output.status, list(copy.iterdir())), (2, []))
        self.assertIn("File too large", output.stderr)
        os.truncate(trace / "channel0_0", 10000)
        output = gapwatch("repair", trace, "--output", copy)
        self.assertEqual((output.status, list(copy.iterdir())), (2, []))
        self.assertIn("truncated", output.stderr)


@needs_shared
class Healing(unittest.TestCase):
    def heal(self, name):
        twin, copy = unpack("twins", name), scratch()
        output = gapwatch("repair", twin / "lossy", "--recorder", twin / "recorder", "--output", copy)
        self.assertEqual((output.status, output.stderr), (0, ""))
        return analyze(twin / "lossy", "--recorder", twin / "recorder").summary, copy

    def test_with_all_events_back_nothing_is_lost_or_inferred(self):
        summary, copy = self.heal("periodic-recorder")
        done = subprocess.run(["babeltrace2", copy], check=True, capture_output=True, encoding="latin-1")
        self.assertEqual((done.stderr, done.stdout.count("\n")), ("", summary["events"] + summary["events_lost"]))
        self.assertEqual((Read(copy).breaks(), MARK in done.stdout), (0, False))
        self.assertEqual(analyze(copy).summary["verdict"], "clean")

    def test_what_did_not_come_back_is_still_counted_and_inferred(self):
        summary, copy = self.heal("short-recorder")
        again, recovered = analyze(copy).summary, summary["events_recovered"]
        self.assertTrue(0 < recovered < summary["events_lost"])
        self.assertEqual(again["events_lost"], summary["events_lost"] - recovered)
        self.assertEqual(again["events"], summary["events"] + recovered + summary["inferred"])
        self.assertEqual((Read(copy).breaks(), set(again["certain_share"].values())), (0, {0}))
