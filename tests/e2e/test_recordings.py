"""Real recordings that are kept outside the project: published traces, and twins with their ground truth."""

import json
import unittest

from harness import TWINS, analyze, assert_decoders_agree, gapwatch, needs_shared, score, unpack
from replay import Replay
from sandbox import SHARED

MUST_BE_ZERO = ("miscounted", "uncovered", "unexplained", "certain_wrong_ns", "overlaps", "bounds_broken")


def public_traces(version):
    rows = json.loads((SHARED / "traces/public/index.json").read_text())
    return [(row, unpack("public", row["name"])) for row in rows if row["ctf_version"] == version]


@needs_shared
class Public(unittest.TestCase):
    def test_counts_match_and_nothing_lossless_is_incoherent(self):
        traces = public_traces("1.8")
        self.assertGreaterEqual(len(traces), 17)
        for row, folder in traces:
            with self.subTest(row["name"]):
                run = analyze(folder)
                found = [sum(summary[key] for summary in run.of("summary"))
                         for key in ("events", "events_lost", "packets_lost", "incoherences")]
                self.assertEqual(found, [row["events_expected"], row["discarded_events"], row["discarded_packets"] or 0,
                                         row["switch_chain_breaks"]])
                self.assertEqual(bool(run.gaps), bool(row["discarded_events"]))
                self.assertEqual((run.status, run.stderr), (int(any(found[1:])), ""))

    def test_the_decoder_agrees_with_libbabeltrace2(self):
        for row, folder in public_traces("1.8"):
            with self.subTest(row["name"]):
                assert_decoders_agree(self, folder)

    def test_the_deleted_switch_is_found_and_inferred(self):
        for strategy in ("best", "thesis"):
            run = analyze("--records", "all", "--strategy", strategy, unpack("public", "sched-switch-deleted"))
            (found,), (inferred,) = run.of("incoherence"), run.of("inferred")
            self.assertEqual((found["cpu"], found["gap"], run.of("alert")[0]["rule"]), (1, None, "incoherence"))
            self.assertEqual((inferred["name"], inferred["cpu"], inferred["fields"]["prev_tid"]),
                             ("sched_switch", 1, found["running_tid"]))

    def test_ctf_2_is_refused_by_name(self):
        for _, folder in public_traces("2"):
            run = analyze(folder)
            self.assertEqual(run.status, 2)
            self.assertIn("this is CTF 2", run.stderr)


@needs_shared
class Twins(unittest.TestCase):
    def assert_sound(self, run, twin):
        figures = score(run, twin / "truth.json")
        self.assertEqual({name: figures[name] for name in MUST_BE_ZERO}, dict.fromkeys(MUST_BE_ZERO, 0))
        self.assertGreaterEqual(figures["certain_share"], 0.99)
        self.assertLessEqual(figures["gap_width"], 1.2)

    def test_nothing_certain_is_wrong(self):
        for name in TWINS:
            for strategy in ("best", "thesis"):
                with self.subTest(twin=name, strategy=strategy):
                    twin = unpack("twins", name)
                    self.assert_sound(analyze("--records", "all", "--strategy", strategy, twin / "lossy"), twin)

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
