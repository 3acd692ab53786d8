"""`gapwatch analyze` on the project's own recording, whole and damaged."""

import json
import os
import re
import pty
import shutil
import subprocess
import unittest
from collections import defaultdict

from ctf2 import as_ctf2
from harness import GAPWATCH, RECORDING, ROOT, analyze, assert_decoders_agree, gapwatch, scratch

PACKET_BYTES = 8192
EVENTS, LOST = 6786, 574  # As babeltrace2 counts them.


def copy_recording():
    return shutil.copytree(RECORDING, scratch() / "trace")


def on_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [GAPWATCH, *arguments],
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment,
    )
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 65536):
            shown += chunk
    except OSError:
        pass
    os.close(ours)
    process.wait()
    return shown.decode()


class Records(unittest.TestCase):
    def test_the_decoder_agrees_with_libbabeltrace2(self):
        assert_decoders_agree(self, RECORDING)

    def test_ctf_2_gives_the_same_records(self):
        new, old = (analyze("--records", "all", folder) for folder in (as_ctf2(RECORDING), RECORDING))
        self.assertEqual((new.status, new.stderr), (1, ""))
        for kind in ("source", "gap", "incoherence", "inferred", "interval", "thread"):
            self.assertTrue(new.of(kind) == old.of(kind) != [], kind)

    def test_records_add_up_to_the_summary(self):
        run = analyze("--records", "all", RECORDING)
        self.assertEqual((run.status, run.stderr), (1, ""))
        self.assertEqual(json.loads(run.lines[-1]), run.summary)
        self.assertEqual((run.summary["events"], run.summary["events_lost"]), (EVENTS, LOST))
        self.assertEqual(sum(gap["events_lost"] or 0 for gap in run.gaps), LOST)
        for kind, key in (("gap", "gaps"), ("incoherence", "incoherences"), ("inferred", "inferred")):
            self.assertEqual(len(run.of(kind)), run.summary[key])
            self.assertGreater(run.summary[key], 0)
        self.assertEqual(run.of("source")[0]["models"], ["thread", "cpu", "syscall", "irq", "softirq"])

    def test_every_repair_lies_in_the_gap_that_it_names(self):
        for strategy in ("best", "thesis"):
            run = analyze("--records", "all", "--strategy", strategy, RECORDING)
            gaps = {gap["id"]: gap for gap in run.gaps}
            self.assertLessEqual({found["gap"] for found in run.of("incoherence")}, set(gaps))
            for event in run.of("inferred"):
                gap = gaps[event["gap"]]
                times = [
                    gap["outer_begin_ns"],
                    event["earliest_ns"],
                    event["time_ns"],
                    event["latest_ns"],
                    gap["end_ns"],
                ]
                self.assertEqual(times, sorted(times))

    def test_inferred_switches_and_intervals_agree(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "3", "12", "300000"], check=True)
        for folder in (RECORDING, trace):
            run = analyze("--records", "inferred,interval", folder)
            runs = [row for row in run.of("interval") if row["state"] == "running"]
            starts, ends = ({(row["tid"], row["cpu"], row[edge]) for row in runs} for edge in ("begin_ns", "end_ns"))
            switches = [row for row in run.of("inferred") if row["name"] == "sched_switch"]
            self.assertTrue(switches)
            for row in switches:
                for field, edges in (("prev_tid", ends), ("next_tid", starts)):
                    if row["fields"][field]:
                        self.assertIn((row["fields"][field], row["cpu"], row["time_ns"]), edges)

    def test_a_thread_s_reports_add_up_whatever_the_period(self):
        def certain_cpu_ns(period):
            sums = defaultdict(int)
            for thread in analyze("--records", "thread", "--period", period, RECORDING).of("thread"):
                sums[thread["tid"]] += thread["cpu_ns"]["min"]
            return {tid: ns for tid, ns in sums.items() if ns}

        self.assertEqual(certain_cpu_ns("50ms"), certain_cpu_ns("60s"))

    def test_bulk_records_go_only_to_the_log_which_is_appended_to(self):
        log = scratch() / "log"
        log.write_text('{"torn":')
        run = analyze("--output", log, RECORDING)
        self.assertEqual(
            {json.loads(line)["type"] for line in run.lines}, {"source", "gap", "alert", "incoherence", "summary"}
        )
        torn, *lines = log.read_text().splitlines()
        self.assertEqual(torn, '{"torn":')
        self.assertEqual(len(lines), len(analyze("--records", "all", RECORDING).lines))

    def test_a_full_disk_is_an_error(self):
        run = analyze("--output", "/dev/full", RECORDING)
        self.assertEqual((run.status, run.summary["events"]), (2, EVENTS))
        self.assertEqual(run.stderr.count("No space left"), 1)

    def test_partial_calls_nothing_certain(self):
        intervals = analyze("--partial", "--records", "interval", RECORDING).of("interval")
        self.assertEqual({interval["certainty"] for interval in intervals} - {"unknown"}, {"inferred"})

    def test_a_hostile_thread_name_stays_text(self):
        trace = copy_recording()
        for stream in trace.glob("channel0_*"):
            stream.write_bytes(stream.read_bytes().replace(b"hackbench\0\0\0\0\0\0\0", b'\x1b[2J"\\\n\xff<b>%s%n\0'))
        self.assertIn(
            '\x1b[2J"\\\n\ufffd<b>%s%n', {thread["comm"] for thread in analyze("--records", "all", trace).of("thread")}
        )
        text = gapwatch("analyze", "--records", "all", trace).text
        self.assertIn("\\x1b[2J", text)
        self.assertNotIn("\x1b", text)

    def test_overlapping_copies_count_once(self):
        self.assertEqual(analyze(RECORDING, copy_recording()).totals, analyze(RECORDING).totals)


class ForAPerson(unittest.TestCase):
    def test_the_default_is_a_short_verdict_and_the_readme_shows_it(self):
        run = gapwatch("analyze", RECORDING, env=os.environ | {"TZ": "UTC"})
        self.assertIn(f"\n{run.text}```", (ROOT / "README.md").read_text())
        quiet = gapwatch("analyze", "--quiet", RECORDING, env=os.environ | {"TZ": "UTC"})
        self.assertEqual((quiet.status, quiet.text), (1, run.text.splitlines(keepends=True)[0]))

    def test_watch_is_as_short_and_has_the_same_two_options(self):
        quiet, usual, verbose = (
            gapwatch("watch", "--until-end", *option, RECORDING).text for option in (["--quiet"], [], ["--verbose"])
        )
        self.assertEqual(re.findall(r"(?m)^\w+|^  \w", quiet), ["ALERT", "ended", "verdict"])
        self.assertLessEqual(len(usual.splitlines()), 12, usual)
        parts = ("574 events lost", "read, 574 lost", "--subbuf-size", "7 incoherences")
        self.assertEqual([usual.count(part) for part in parts], [1, 1, 1, 1], usual)
        self.assertRegex(usual, r"\n  hackbench \(\d+\): its .* was lost\n")
        self.assertEqual(["Busiest around the loss" in text for text in (usual, verbose)], [False, True])

    def test_the_verdict_gives_loss_threads_and_certainty(self):
        text = gapwatch("analyze", "--verbose", RECORDING).text
        self.assertRegex(text, r"ALERT guest/lossy: 468 events lost on CPU 0 in 1 gap, [\d-]+ [\d:.]+ to [\d:.]+\n")
        self.assertIn("6,786 events read, 574 lost (7.8%) in 3 gaps", text)
        self.assertRegex(text, r"\d+ threads affected: .*hackbench")
        self.assertRegex(text, r"Time that is certain: thread [\d.]+%, cpu 99\.\d+%, syscall ")

    def test_tables_show_the_named_threads(self):
        tables = gapwatch("analyze", "--comm", "cyclictest", "--tid", "170", RECORDING).text.split("CPU time")[1]
        self.assertEqual({line.split()[0] for line in tables.splitlines()[1:-1]}, {"cyclictest", "hackbench", "Worst"})

    def test_a_name_that_matches_no_thread_is_an_error(self):
        for option, wrong in (("--comm", "cyclitest"), ("--tid", "99999")):
            for form in ([], ["--json"]):
                run = gapwatch("analyze", *form, "--comm", "hack*", option, wrong, RECORDING)
                self.assertEqual(run.status, 2)
                self.assertRegex(run.stderr, f"^gapwatch: {option}: no thread.*{wrong}.?\n$")
        self.assertEqual(gapwatch("analyze", "--json", "--comm", "hack*", "--tid", "170", RECORDING).status, 1)

    def test_colour_and_progress_are_for_a_terminal_only(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "20", "200000"], check=True)
        shown = on_terminal("analyze", "--verbose", trace)
        self.assertIn("\033[1;31mALERT", shown)
        self.assertRegex(shown, r"reading trace 1 of 1: \d+%\r\033\[K")
        self.assertNotIn("\033[1", on_terminal("analyze", trace, NO_COLOR="1"))
        piped = gapwatch("analyze", trace)
        self.assertEqual(("\033" in piped.text, piped.stderr), (False, ""))


class Windows(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.first_gap = min(analyze(RECORDING).gaps, key=lambda gap: gap["begin_ns"])

    def test_a_window_with_no_loss_can_be_trusted(self):
        run = gapwatch("analyze", "--from", "+10ms", "--to", self.first_gap["begin_ns"], RECORDING)
        self.assertEqual(run.status, 0)
        self.assertIn("This window can be trusted", run.text)

    def test_a_window_that_touches_a_gap_cannot(self):
        run = gapwatch("analyze", "--to", self.first_gap["begin_ns"] + 1, RECORDING)
        self.assertEqual(run.status, 1)
        self.assertIn("up to 468 lost", run.text)
        self.assertIn("This window cannot be trusted", run.text)

    def test_windows_split_the_events_between_them(self):
        split = self.first_gap["end_ns"]
        self.assertEqual(sum(analyze(edge, split, RECORDING).summary["events"] for edge in ("--from", "--to")), EVENTS)

    def test_max_loss_is_the_limit(self):
        self.assertEqual(
            [analyze("--max-loss", limit, RECORDING).status for limit in ("7.7%", "7.9%", "0.08")], [1, 0, 0]
        )

    def test_a_window_outside_the_trace_is_not_called_trusted(self):
        run = gapwatch("analyze", "--from", "+1h", RECORDING)
        self.assertEqual(run.status, 2)
        self.assertIn("the window lies outside the trace", run.stderr)
        self.assertNotIn("can be trusted", run.text)


class Eval(unittest.TestCase):
    def test_it_scores_both_strategies_on_a_lossless_trace(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "8", "30000", "lossless"], check=True)
        rows = {
            (row["events_per_cut"], row["strategy"]): row for row in gapwatch("eval", "--json", trace).of("evaluation")
        }
        self.assertEqual(set(rows), {(count, name) for count in (1, 3, 10) for name in ("best", "thesis")})
        self.assertGreater(rows[1, "best"]["precision"], 0.9)
        self.assertGreater(rows[10, "best"]["recall"], rows[10, "thesis"]["recall"])
        self.assertRegex(gapwatch("eval", trace).text, r"precision +recall.*\n1 +best +\d+ +[\d.]+%")

    def test_a_lossy_trace_is_refused(self):
        run = gapwatch("eval", RECORDING)
        self.assertEqual((run.status, run.text), (2, ""))
        self.assertIn("eval needs one that lost nothing", run.stderr)


class BadInput(unittest.TestCase):
    def assert_refused(self, message, *arguments):
        run = gapwatch(*arguments)
        self.assertEqual(run.status, 2)
        self.assertIn(message, run.stderr)
        return run

    def test_bad_usage_names_its_cause(self):
        self.assert_refused('no command "analyse"', "analyse")
        self.assert_refused("usage: gapwatch analyze", "analyze")
        self.assert_refused("no option --until-end", "analyze", "--until-end", RECORDING)
        self.assert_refused("--model needs a value", "analyze", RECORDING, "--model")
        self.assert_refused('"gaps" is not a type of record', "analyze", "--records=gaps", RECORDING)
        self.assert_refused("--from must be earlier", "analyze", "--from=+2s", "--to=+1s", RECORDING)
        self.assert_refused('use "gapwatch watch"', "analyze", "net://localhost")
        self.assert_refused("does not start with net://", "watch", "localhost:5344")
        self.assert_refused("cannot append to", "analyze", "--output", scratch() / "no/log", RECORDING)

    def test_a_path_with_no_trace_does_not_stop_the_others(self):
        for message, path in (
            ("no trace in", scratch()),
            ("No such file", scratch() / "gone"),
            ("is a file", ROOT / "LICENSE"),
        ):
            self.assertEqual(
                self.assert_refused(message, "analyze", "--json", path, RECORDING).summary["events"], EVENTS
            )

    def test_notes_and_link_loops_beside_a_trace_are_no_fault(self):
        trace = copy_recording()
        (trace / "notes.txt").write_text("recorded on Tuesday")
        (trace / "again").symlink_to(trace.parent)
        run = analyze(trace.parent)
        self.assertEqual((run.status, run.stderr, run.summary["events"]), (1, "", EVENTS))

    def test_a_truncated_stream_is_reported_as_far_as_it_goes(self):
        trace = copy_recording()
        counts = []
        for size in (4 * PACKET_BYTES + 5000, 4 * PACKET_BYTES + 20):
            os.truncate(trace / "channel0_1", size)
            run = self.assert_refused(
                'channel0_1" is truncated at byte 32768', "analyze", "--json", "--records", "all", trace
            )
            self.assertEqual(
                (run.summary["events_lost"], run.summary["complete"], run.summary["unexplained"]), (LOST, False, 0)
            )
            (gap,) = [gap for gap in run.gaps if gap["cause"] == "undecodable"]
            self.assertFalse(
                [
                    row
                    for row in run.of("interval")
                    if row["certainty"] == "certain" and row["cpu"] == 1 and row["end_ns"] > gap["begin_ns"]
                ]
            )
            counts.append(run.summary["events"])
        self.assertTrue(EVENTS > counts[0] > counts[1] > EVENTS / 2, counts)

    def test_reading_goes_on_after_a_damaged_packet(self):
        trace = copy_recording()
        with open(trace / "channel0_1", "r+b") as stream:
            stream.seek(2 * PACKET_BYTES)
            stream.write(b"oops")
        run = self.assert_refused("is damaged at byte 16384: the packet's magic number", "analyze", "--json", trace)
        self.assertEqual([gap["packets_lost"] for gap in run.gaps if gap["cause"] == "undecodable"], [1])
        self.assertEqual(run.summary["unexplained"], 0)
        self.assertGreater(run.summary["events"], EVENTS - 500)

    def test_cut_metadata_is_named(self):
        trace = copy_recording()
        os.truncate(trace / "metadata", 100_000)
        self.assert_refused("cannot load the metadata", "analyze", trace)
