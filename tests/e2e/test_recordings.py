"""Real recordings that are kept outside the project: published traces, and twins with their ground truth."""

import json
import re
import statistics
import subprocess
import unittest

import syscall_scores
import thesis_trace
from ctf2 import as_ctf2, printed_events
from harness import GAPWATCH, analyze, assert_decoders_agree, gapwatch, needs_shared, scratch, unpack
from replay import Replay
from sandbox import SHARED
from scores import OVERFLOW_FIGURES, TWINS, faults, measure


def public_traces(*versions):
    rows = json.loads((SHARED / "traces/public/index.json").read_text())
    return [(row, unpack("public", row["name"])) for row in rows if row["ctf_version"] in versions]


@needs_shared
class Public(unittest.TestCase):
    def test_counts_match_and_nothing_lossless_is_incoherent(self):
        traces = public_traces("1.8", "2")
        self.assertGreaterEqual(len(traces), 19)
        for row, folder in traces:
            with self.subTest(row["name"]):
                run = analyze(folder)
                found = [
                    sum(summary[key] for summary in run.of("summary"))
                    for key in ("events", "events_lost", "packets_lost", "incoherences")
                ]
                self.assertEqual(
                    found,
                    [
                        row["events_expected"],
                        row["discarded_events"],
                        row["discarded_packets"] or 0,
                        row["switch_chain_breaks"],
                    ],
                )
                self.assertEqual(bool(run.gaps), bool(row["discarded_events"]))
                self.assertEqual((run.status, bool(run.stderr)), (int(any(found[1:])), bool(found[3])))
                verdicts = {summary["verdict"] for summary in run.of("summary")} - {"clean"}
                self.assertEqual(verdicts, {"damaged"} if any(found[1:]) else set())

    def test_the_decoder_agrees_with_libbabeltrace2(self):
        for row, folder in public_traces("1.8"):
            with self.subTest(row["name"]):
                assert_decoders_agree(self, folder)

    def test_the_deleted_switch_is_found_and_inferred(self):
        for strategy in ("best", "thesis"):
            run = analyze("--records", "all", "--strategy", strategy, unpack("public", "sched-switch-deleted"))
            (found,), (inferred,) = run.of("incoherence"), run.of("inferred")
            self.assertEqual((found["cpu"], found["gap"], run.of("alert")[0]["rule"]), (1, None, "incoherence"))
            self.assertEqual(
                (inferred["name"], inferred["cpu"], inferred["fields"]["prev_tid"]),
                ("sched_switch", 1, found["running_tid"]),
            )

    def test_best_is_more_precise_on_the_thesis_s_own_trace(self):
        for count in (1, 2, 3):
            best, thesis = (
                thesis_trace.evaluate(GAPWATCH, unpack("public", "fsm-eval"), strategy, count)
                for strategy in ("best", "thesis")
            )
            self.assertGreaterEqual(best[0], 0.85)
            self.assertGreaterEqual(best[1], thesis[1])

    def test_ctf_2_decodes_as_the_same_streams_do_in_ctf_1_8(self):
        pairs = [(unpack("public", "ctf2-trace-with-index"), unpack("public", "trace-with-index"))]
        pairs += [(as_ctf2(path), path) for path in (unpack("public", name) for name in ("wget", "empty-sequence"))]
        for new, old in pairs:
            with self.subTest(old.name):
                self.assertTrue(printed_events(new) == printed_events(old) != b"")


@needs_shared
class Twins(unittest.TestCase):
    def assert_sound(self, run, twin, kind="overflow"):
        figures = measure(run.lines, twin)
        self.assertEqual(faults(figures, kind), {})
        self.assertGreaterEqual(figures["certain_share"], 0.99)
        self.assertLessEqual(figures["gap_width"], 1.2)
        return figures

    def test_nothing_certain_is_wrong_and_best_beats_the_thesis(self):
        means = {}
        for strategy in ("best", "thesis"):
            twins = [unpack("twins", name) for name in TWINS]
            rows = [
                self.assert_sound(analyze("--records", "all", "--strategy", strategy, twin / "lossy"), twin)
                for twin in twins
            ]
            means[strategy] = {name: statistics.mean(row[name] for row in rows) for name in OVERFLOW_FIGURES}
        self.assertGreater(means["best"]["who_ran"], means["thesis"]["who_ran"])
        self.assertLessEqual(means["best"]["cpu_time_error"], 0.12)
        self.assertLessEqual(means["best"]["interval_calibration"], 0.10)
        self.assertGreaterEqual(means["best"]["won_back"], 0.9)

    def test_the_default_output_fits_12_lines_of_100_columns(self):
        for name in TWINS:
            for kind in ("lossy", "full"):
                with self.subTest(name=name, kind=kind):
                    run = gapwatch("analyze", unpack("twins", name) / kind)
                    lines = (run.text + run.stderr).splitlines()
                    self.assertTrue(3 < len(lines) <= 12 and max(map(len, lines)) <= 100, run.text)

    def test_so_does_the_verdict_with_a_recorder(self):
        for name in ("periodic-recorder", "short-recorder"):
            twin = unpack("twins", name)
            text = gapwatch("analyze", "--recorder", twin / "recorder", twin / "lossy").text
            self.assertTrue(len(text.splitlines()) <= 12 and max(map(len, text.splitlines())) <= 100, text)
            self.assertRegex(text, r"(?s)events recovered.*(--subbuf-size|nice -20)")

    def test_the_verdict_says_what_is_still_missing(self):
        twin = unpack("twins", "short-recorder")
        arguments = ("--recorder", twin / "recorder", twin / "lossy")
        summary = analyze(*arguments).summary
        read, lost, back = summary["events"], summary["events_lost"], summary["events_recovered"]
        expected = f"{read:,} events read, {lost:,} lost .* {back:,} events recovered, {lost - back:,} still missing"
        self.assertRegex(" ".join(gapwatch("analyze", *arguments).text.split()), expected)

    def test_so_does_a_live_incident_with_its_verdict_and_nothing_is_said_twice(self):
        for name in TWINS:
            with self.subTest(name):
                relay = Replay(unpack("twins", name) / "lossy")
                self.addCleanup(relay.close)
                text = gapwatch("watch", "--until-end", relay.url).text
                lines = text.splitlines()
                self.assertTrue(len(lines) <= 12 and max(map(len, lines)) <= 100, text)
                self.assertRegex(text, r"(?s)ALERT .* was lost.*\nverdict .*events read, .* lost.*Time that is certain")
                for said in (lines, re.findall(r"[\d,]+ (?:events lost|packets lost|incoherences)", text)):
                    self.assertEqual(len(said), len(set(said)), text)

    def test_a_system_call_is_not_believed_to_last_far_longer_than_it_does(self):
        twin = unpack("twins", "periodic")
        lossy, full = (analyze("--records", "interval", twin / name) for name in ("lossy", "full"))
        guesses = [it for it in lossy.of("interval") if it.get("syscall") == "getpid" and it["certainty"] == "inferred"]
        long = [it["confidence"] for it in guesses if it["end_ns"] - it["begin_ns"] > 10_000_000]
        self.assertLess(max(long), 0.25)
        self.assertLessEqual(syscall_scores.measure(lossy.lines, full.lines)["syscall_calibration"], 0.25)

    def test_short_cuts_are_repaired_even_among_short_lived_processes(self):
        for count, floor in ((1, 0.98), (3, 0.93), (10, 0.8)):
            with self.subTest(count):
                cut = scratch() / "cut"
                subprocess.run(
                    [SHARED / "tools/cut-events", unpack("twins", "forks") / "full", cut, str(count)], check=True
                )
                figures = self.assert_sound(analyze("--records", "all", cut / "lossy"), cut, "cut")
                self.assertGreaterEqual(min(figures["precision"], figures["recall"]), floor)
                self.assertLessEqual(figures["event_calibration"], 0.1)

    def test_nor_when_packets_arrive_as_they_would_live(self):
        for name in TWINS:
            with self.subTest(name):
                twin = unpack("twins", name)
                relay = Replay(twin / "lossy")
                self.addCleanup(relay.close)
                self.assert_sound(gapwatch("watch", "--json", "--records", "all", "--until-end", relay.url), twin)

    def test_full_twins_are_quiet(self):
        for name in TWINS:
            with self.subTest(name):
                run = analyze(unpack("twins", name) / "full")
                self.assertEqual((run.status, run.summary["gaps"], run.summary["incoherences"]), (0, 0, 0))
